"""Notices a model that repeats one phrase without end, in time linear in what it wrote."""

from workers.providers import limits


class Repetition:
    """Only an exact repeat counts, so rows that differ in one figure are never taken for one."""

    __slots__ = ("_checked", "_fresh", "_fresh_length", "_limit")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._checked = ""
        self._fresh: list[str] = []
        self._fresh_length = 0

    def add(self, text: str) -> None:
        """Raises once the last `limit` characters are one phrase over and over."""
        self._fresh.append(text)
        self._fresh_length += len(text)
        if self._fresh_length < self._limit // 4:
            return
        recent = self._checked = "".join([self._checked, *self._fresh])[-self._limit :]
        self._fresh, self._fresh_length = [], 0
        if len(recent) < self._limit:
            return
        # If the text has a period, its opening comes again after exactly that many characters.
        longest = limits.REPEATED_PHRASE_LENGTH
        period = recent.find(recent[:longest], 1, 2 * longest)
        if period > 0 and recent[period:] == recent[:-period]:
            raise limits.endless_repetition(period, self._limit)
