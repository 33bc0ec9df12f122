"""The items of a Responses reply, and how one is told from another."""

from typing import Any

from msgspec import Struct

from workers.providers import limits

MESSAGE, CALL, THOUGHT = "message", "function_call", "reasoning"


class Item(Struct):
    type: str = ""
    id: str | None = None
    status: str | None = None
    call_id: str | None = None
    name: str | None = None
    phase: str | None = None
    encrypted_content: str | None = None
    # Hosted items use these names for other shapes.
    arguments: Any = None
    content: Any = None
    summary: Any = None
    action: Any = None


class Slots:
    """Gives each item one number. Some servers rotate the ids, and others send no index."""

    def __init__(self) -> None:
        self._kinds: list[str] = []
        self._known: dict[tuple[str, int | str], int] = {}
        self._latest: dict[str, int] = {}

    def streamed(self, kind: str, index: int | None, *ids: str | None, new: bool = False) -> int:
        slot = None if index is None else self._known.get((kind, index))
        if slot is None and (index is None or not new):
            slot = self._find(kind, *ids)
        if slot is None and index is None and not new:
            slot = self._latest.get(kind)
        return self._remember(slot, kind, index, *ids)

    def listed(self, position: int, item: Item, taken: set[int]) -> int:
        """The slot of an item in the terminal's list, where a position may not be an index."""
        slot = self._find(item.type, item.id, item.call_id)
        if slot is None or slot in taken:
            slot = self._known.get((item.type, position))
        if slot is None and item.type != CALL:
            free = (n for n, kind in enumerate(self._kinds) if kind == item.type and n not in taken)
            slot = next(free, None)
        return self._remember(None if slot in taken else slot, item.type)

    def _find(self, kind: str, *ids: str | None) -> int | None:
        found = (self._known.get((kind, each)) for each in ids if each)
        return next((slot for slot in found if slot is not None), None)

    def _remember(self, slot: int | None, kind: str, *names: int | str | None) -> int:
        if slot is None:
            if len(self._kinds) >= limits.PARTS:
                raise limits.too_many_parts()
            slot = self._latest[kind] = len(self._kinds)
            self._kinds.append(kind)
        for name in names:
            if name is not None:
                self._known.setdefault((kind, name), slot)
        return slot
