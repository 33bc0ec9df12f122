from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from typing import NoReturn

from dashboard.cli import COMMANDS
from dashboard.environment import DEFAULT_HOST, DEFAULT_PORT


class Parser(ArgumentParser):
    def __init__(self, command: str) -> None:
        super().__init__(prog=f"turnwatch {command}", description=COMMANDS[command])

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")

    def add_address(self) -> None:
        self.add_argument("--host", default=DEFAULT_HOST, help="default: %(default)s")
        self.add_argument(
            "--port", type=port, default=DEFAULT_PORT, help="default: %(default)s; 0 picks one"
        )

    def add_from_up(self, name: str, kind: type = int) -> None:
        """An option that only `up` passes, to its children."""
        self.add_argument(name, type=kind, help=SUPPRESS)

    def add_concurrency(self) -> None:
        self.add_argument(
            "--concurrency", type=positive, metavar="N", help="turns that the worker runs at once"
        )


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"must be a number from 0 to 65535, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)
