from collections.abc import Sequence
from pathlib import Path


def unavailable(roots: Sequence[Path] = ()) -> str:
    return "The sandbox is not available."
