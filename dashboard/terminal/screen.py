"""The reply goes to stdout, so that it can be piped, and all else to stderr."""

import asyncio
import os
import re
import sys
import termios

from rich.console import Console
from rich.text import Text

# Control characters could rewrite the screen, and direction marks could disguise a command.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _HARMFUL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Screen:
    def __init__(self, shows_reply: bool = True) -> None:
        self._shows_reply = shows_reply
        self._console = Console(stderr=True, soft_wrap=True)
        self._is_mid_line = False
        self.is_asking = False
        self.can_ask = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()

    def reply(self, text: str) -> None:
        if self._shows_reply and (text := harmless(text.replace("\r", ""))):
            encoding = sys.stdout.encoding
            print(text.encode(encoding, "replace").decode(encoding), end="", flush=True)
            self._is_mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._is_mid_line:
            self.reply("\n")

    def remark(self, text: str, style: str = "dim", end: str = "\n") -> None:
        self.end_line()
        self._console.print(Text(harmless(text), style), end=end)

    async def ask(self, question: str) -> str | None:
        """None once the input is closed. It can be cancelled, which `input` cannot."""
        loop, terminal = asyncio.get_running_loop(), sys.stdin.fileno()
        termios.tcflush(terminal, termios.TCIFLUSH)  # What was typed earlier answers nothing.
        self.remark(question, "bold", end=" ")
        typed = asyncio.Event()
        loop.add_reader(terminal, typed.set)
        self.is_asking = True
        try:
            await typed.wait()
        finally:
            self.is_asking = False
            loop.remove_reader(terminal)
        line = os.read(terminal, 4096)
        self.can_ask = bool(line)
        return line.decode(errors="replace").strip() if line else None
