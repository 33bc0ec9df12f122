"""Shares a worker among trees, so that no large one keeps the others waiting."""

import threading
from collections import Counter, deque
from collections.abc import Hashable
from typing import Generic, TypeVar
from uuid import UUID

T = TypeVar("T")

# A tree may hold this many slots for each that is free. Alone it gets three quarters of them.
SLOTS_PER_FREE_SLOT = 3
# Past this many turns on one worker, a tree writes in a lane of its own until it has none left.
CROWD = 3


class Slots:
    """Counts each tree's turns, and remembers those that were turned away. Lives on the loop."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._held: Counter[UUID] = Counter()
        self._crowded: set[UUID] = set()
        # Ordered sets, so that a turn which is rung for twice waits once.
        self._turned_away: dict[UUID, dict[UUID, None]] = {}

    def take(self, root_id: UUID, turn_id: UUID) -> bool:
        if not self._has_room(root_id):
            self._turned_away.setdefault(root_id, {})[turn_id] = None
            return False
        self._held[root_id] += 1
        if self._held[root_id] > CROWD:
            self._crowded.add(root_id)
        return True

    def release(self, root_id: UUID) -> None:
        self._held[root_id] -= 1
        if not self._held[root_id]:
            del self._held[root_id]
            self._crowded.discard(root_id)

    def lane_of(self, root_id: UUID) -> UUID | None:
        return root_id if root_id in self._crowded else None

    def next_to_ask_for(self) -> UUID | None:
        """A turn that was turned away and would now be let in, from the tree that holds least."""
        root_id = min(self._turned_away, key=self._held.__getitem__, default=None)
        if root_id is None or not self._has_room(root_id):
            return None
        turns = self._turned_away[root_id]
        del turns[turn_id := next(iter(turns))]
        if not turns:
            del self._turned_away[root_id]
        return turn_id

    def _has_room(self, root_id: UUID) -> bool:
        held, free = self._held[root_id], self._slots - self._held.total()
        return not held or held < free * SLOTS_PER_FREE_SLOT


class Lanes(Generic[T]):
    """A queue that keeps the order within each lane, and serves the lanes in turn."""

    def __init__(self) -> None:
        self._lanes: dict[Hashable, deque[T]] = {}
        self._filled = threading.Condition()

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def __contains__(self, lane: Hashable) -> bool:
        return lane in self._lanes

    def put(self, lane: Hashable, item: T) -> None:
        with self._filled:
            self._lanes.setdefault(lane, deque()).append(item)
            self._filled.notify()

    def put_back(self, lane: Hashable, item: T) -> None:
        with self._filled:
            self._lanes.setdefault(lane, deque()).appendleft(item)

    def get(self) -> T:
        with self._filled:
            self._filled.wait_for(self.__bool__)
            lane = next(iter(self._lanes))
            items = self._lanes.pop(lane)
            if len(items) > 1:
                self._lanes[lane] = items
            return items.popleft()

    def get_from(self, lane: Hashable, timeout: float) -> T | None:
        """Out of turn. None if nothing comes to that lane in time."""
        with self._filled:
            if not self._filled.wait_for(lambda: lane in self._lanes, timeout):
                return None
            items = self._lanes[lane]
            if len(items) == 1:
                del self._lanes[lane]
            return items.popleft()
