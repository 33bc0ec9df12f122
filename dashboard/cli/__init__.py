"""The `turnwatch` command. Each subcommand imports what it needs only when it runs."""

import os
import signal
import sys
from importlib import import_module

from sessions_app.config.errors import SetupError, suggest

COMMANDS = {
    "up": "Start everything on this machine, and print a sign-in link.",
    "run": "Start a session and follow it in the terminal.",
    "login-link": "Print a one-time sign-in link.",
    "token": "Print a new API token.",
    "user": "Add and manage people.",
    "export": "Write a session and its descendants as JSON.",
    "import": "Read Turnwatch's or other tools' files.",
    "hook": "Let people approve Claude Code's calls from here, or stop that.",
    "prune": "Delete old session trees.",
    "demo": "Play simulated sessions on the running workers.",
    "audit": "Check the stored record against the laws.",
    "check-config": "Check the settings file, and print the settings in force.",
    "doctor": "Try each part of the installation, and say how to mend each fault.",
    "prepare": "Migrate the database and create the first admin.",
    "web": "Run one web process.",
    "worker": "Run one worker.",
}
# These have a module here, since they start before Django or choose its settings. The others are
# management commands.
STARTERS = ("up", "check-config", "doctor", "prepare", "web", "worker")


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    try:
        _dispatch(name, arguments)
        sys.stdout.flush()
    except SetupError as error:
        sys.exit(f"turnwatch: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # As in `turnwatch export ID | head`. Python would otherwise complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)


def _dispatch(name: str, arguments: list[str]) -> None:
    if name == "help" and arguments and not arguments[0].startswith("-"):
        name, arguments = arguments[0], ["--help"]
    if name in ("-h", "--help") or (name == "help" and not arguments):
        print(_usage())
    elif name in ("--version", "version"):
        print(f"turnwatch {import_module('importlib.metadata').version('turnwatch')}")
    elif name.replace("_", "-") in STARTERS:
        import_module(f"dashboard.cli.{name.replace('-', '_')}").main(arguments)
    elif not import_module("dashboard.cli.management").run(name, arguments):
        raise SetupError(f'There is no command "{name}". {suggest(name, COMMANDS)}')


def _usage() -> str:
    commands = "\n".join(f"  {name:<14}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: turnwatch COMMAND [OPTIONS]\n\n"
        "Runs LLM agent sessions and shows them live.\n\n"
        f"{commands}\n\n"
        "`turnwatch COMMAND --help` explains one. Django's own commands work too, and\n"
        "`turnwatch help --commands` lists them."
    )
