from collections.abc import Iterable
from difflib import get_close_matches


class SetupError(Exception):
    """Turnwatch cannot start. The message is one line that names the cause."""


class WrongValue(SetupError):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"{key}: {cause}")
        self.key = key


class BrokenFile(SetupError):
    def __init__(self, path: object, cause: str, line: int | None = None) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause, self.line = cause, line


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence with the nearest right name, or with all of them when none is near."""
    names = list(known)
    nearest = get_close_matches(wrong.lower(), names, n=1)
    nearest = nearest or [name for name in names if wrong and wrong.lower() in name]
    if nearest:
        return "Did you mean " + " or ".join(f'"{name}"' for name in nearest) + "?"
    return f"The choices are {', '.join(names)}."
