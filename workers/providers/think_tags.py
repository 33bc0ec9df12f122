"""Tells reasoning from the answer in text that opens with a tag such as `<think>`."""

from sessions_app.vocabulary import PartType

Piece = tuple[PartType, str]

_PAIRS = {
    **{
        f"<{name}>": f"</{name}>"
        for name in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
    },
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
# Each tag that may open a text, with the tag that closes it. The last two enclose nothing.
_OPENINGS = _PAIRS | {"</think>": "", "<|start|>assistant<|channel|>final<|message|>": ""}
# More blank space than this is text, so that what is held back stays small.
_LONGEST_WAIT = 200


class ThinkTags:
    """Follows one text as it streams, and holds back only what may be the start of a tag."""

    def __init__(self) -> None:
        self._held = ""
        self._closing = ""
        self._after_tag = False
        self.in_answer = False

    def feed(self, text: str) -> list[Piece]:
        """Not to be called once `in_answer` is true: from there on, everything is text."""
        pieces: list[Piece] = []
        self._held += text
        while self._held and (self._thought(pieces) if self._closing else self._opening(pieces)):
            pass
        return pieces

    def flush(self) -> Piece:
        """Give up waiting for the rest of a tag."""
        held, self._held = self._held, ""
        return PartType.REASONING if self._closing else PartType.TEXT, held

    def _opening(self, pieces: list[Piece]) -> bool:
        start = self._held.lstrip()
        if self._after_tag:
            self._held = start
        for opening, closing in _OPENINGS.items():
            if start.startswith(opening):
                self._held, self._closing, self._after_tag = start[len(opening) :], closing, True
                return True
        undecided = any(opening.startswith(start) for opening in _OPENINGS)
        if not undecided or len(self._held) > _LONGEST_WAIT:
            self.in_answer = True
            pieces.append(self.flush())
        return False

    def _thought(self, pieces: list[Piece]) -> bool:
        text = self._held.lstrip() if self._after_tag else self._held
        thought, closed, self._held = text.partition(self._closing)
        if closed:
            self._closing = ""
        elif (at := text.rfind(self._closing[0])) >= 0 and self._closing.startswith(text[at:]):
            thought, self._held = text[:at], text[at:]
        self._after_tag = bool(closed) or (self._after_tag and not thought)
        pieces.append((PartType.REASONING, thought))
        return bool(closed)
