"""The helper processes. Each starts when it is first needed, and ends with this process."""

import atexit
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from queue import LifoQueue
from typing import Any, NamedTuple

# One session can keep two busy: one with its stream, and one with its page.
HELPERS = 3
_PROGRAM = Path(__file__).with_name("program.py")


class Rendered(NamedTuple):
    # None if it took too long, or came out too large.
    html: str | None
    seconds: float


class _Helper:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._end)

    def ask(self, request: bytes) -> bytes:
        """Empty if the helper died of it."""
        if self._process is None or self._process.poll() is not None:
            self._end()
            self._process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the web process, which then closes stdin.
            )
        assert self._process.stdin
        assert self._process.stdout
        answer = b""
        try:
            self._process.stdin.write(request + b"\n")
            self._process.stdin.flush()
            answer = self._process.stdout.readline()
        finally:
            if not answer.endswith(b"\n"):
                answer = b""
                self._end()
        return answer

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()


# Last in, first out: a second process starts only while the first is busy.
_idle: LifoQueue[_Helper] = LifoQueue()
for _ in range(HELPERS):
    _idle.put(_Helper())


def render(text: str, colours: bool, seconds: float, most_characters: int) -> Rendered:
    """Blocks without holding the GIL. Raises `OSError` if no helper can be had."""
    return Rendered(*_ask("markdown", seconds, text, colours, most_characters))


def colour(path: str, lines: list[str], seconds: float) -> list[list[tuple[int, str]]] | None:
    """For each line of a file, where each colour begins and its class. It blocks like `render`.

    None if the file's language is not known, or it took too long.
    """
    found, _ = _ask("code", seconds, path, lines)
    return found and [[(start, name) for start, name in line] for line in found]


def _ask(job: str, seconds: float, *arguments: object) -> tuple[Any, float]:
    helper = _idle.get()
    try:
        answer = helper.ask(json.dumps([job, seconds, *arguments]).encode())
    finally:
        _idle.put(helper)
    result, spent = json.loads(answer) if answer else (None, seconds)
    return result, spent
