"""The scripts, the gates and the record of requests, shared by the lab's thread and its user."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence
from threading import Condition
from typing import TypeVar

from workers.lab.script import Answer, ScriptedReply, Stamps, reply
from workers.lab.seen import Seen

T = TypeVar("T")
# A function runs on the lab's loop, so it must not block.
Entry = Answer | Callable[[Seen], Answer]
WAIT_SECONDS = 30.0
_BENCH = re.compile(r"BENCH n=(\d{1,9}) rate=(\d{1,9})")
_UNSCRIPTED = "This reply is simulated. It comes from Turnwatch's lab, not from a model."


class Script:
    """Answers for the requests that hold a marker. Every list repeats its last entry."""

    def __init__(
        self,
        book: "Playbook",
        marker: str,
        steps: Sequence[Sequence[Entry]],
        summary: Entry | None = None,
        context_window: int | None = None,
    ) -> None:
        if not steps or not all(steps):
            raise ValueError("A script needs at least one answer for each step.")
        self.marker = marker
        self.context_window = context_window
        self._book = book
        self._steps = steps
        self._summary = summary
        self._arrivals: Counter[int] = Counter()
        # Earlier requests with this marker were those of a script that this one replaces.
        self._first = len(book.requests)

    def answer(self, seen: Seen) -> Answer:
        if self._summary and not seen.tools:
            entry = self._summary
        else:
            step = min(seen.step, len(self._steps) - 1)
            entry = self._steps[step][min(self._arrivals[step], len(self._steps[step]) - 1)]
            self._arrivals[step] += 1
        return entry(seen) if callable(entry) else entry

    @property
    def requests(self) -> list[Seen]:
        return [seen for seen in self._book.requests[self._first :] if seen.marker == self.marker]

    def wait_for(self, count: int = 1, timeout: float = WAIT_SECONDS) -> Seen:
        """The `count`th request, once it has arrived."""
        what = f"request {count} for {self.marker!r}"
        return self._book.wait(lambda: self.requests[count - 1 :], what, timeout)[0]

    def wait_for_end(self, count: int = 1, timeout: float = WAIT_SECONDS) -> Seen:
        """The `count`th request, once it is answered or its client has hung up."""
        seen = self.wait_for(count, timeout)
        self._book.wait(lambda: seen.finished, f"the end of {seen}", timeout)
        return seen


class Playbook:
    def __init__(self, record: bool) -> None:
        self.requests: list[Seen] = []
        self.held: Counter[str] = Counter()
        self._record = record
        self._changed = Condition()
        self._scripts: dict[str, Script] = {}
        self._counts: Counter[str] = Counter()
        self._gates: dict[str, asyncio.Event] = {}

    def add(self, script: Script) -> Script:
        with self._changed:
            self._scripts[script.marker] = script
            self._counts[script.marker] = 0
        return script

    def choose(self, seen: Seen) -> Script | None:
        """The script whose marker ends latest in the user's text, and of those the longest."""
        with self._changed:
            scripts = dict(self._scripts)
        for text in reversed(seen.user_texts):
            found = [(text.rfind(m) + len(m), len(m), m) for m in scripts if m and m in text]
            if found:
                return scripts[max(found)[2]]
        return None

    def answer(self, seen: Seen, script: Script | None) -> Answer:
        if script:
            return script.answer(seen)
        for text in reversed(seen.user_texts):
            if bench := _BENCH.search(text):
                return ScriptedReply((Stamps(int(bench[1])),), rate=int(bench[2]))
        fallback = self._scripts.get("")
        return fallback.answer(seen) if fallback else reply(_UNSCRIPTED)

    def arrived(self, seen: Seen) -> None:
        with self._changed:
            seen.number = self._counts[seen.marker]
            self._counts[seen.marker] += 1
            if self._record:
                self.requests.append(seen)
            self._changed.notify_all()

    def ended(self, seen: Seen) -> None:
        with self._changed:
            seen.finished = True
            self._changed.notify_all()

    def gate(self, name: str) -> asyncio.Event:
        """For the lab's loop only."""
        return self._gates.setdefault(name, asyncio.Event())

    async def hold(self, name: str) -> None:
        with self._changed:
            self.held[name] += 1
            self._changed.notify_all()
        await self.gate(name).wait()

    def wait(self, condition: Callable[[], T], what: str, timeout: float) -> T:
        with self._changed:
            if found := self._changed.wait_for(condition, timeout):
                return found
            raise TimeoutError(f"The lab waited in vain for {what}. Last: {self.requests[-5:]}")
