import argparse
import asyncio
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from dashboard.management.base import RecordCommand
from dashboard.terminal import ending, remote
from dashboard.terminal.following import Follower
from dashboard.terminal.screen import Screen
from sessions_app import actions, profiles, timeline
from sessions_app.doorbell import doorbell
from sessions_app.lifecycle.validation import MAX_PROMPT_BYTES
from sessions_app.options import OPTIONS, Option

INTERRUPTED_STATUS = 130


class Command(RecordCommand):
    help = (
        "Start a session and follow it in the terminal. "
        "Exits 0 only if it completed, and 3 if its check failed."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("prompt", metavar="PROMPT", help="or - to read it from standard input")
        parser.add_argument("--title", default="")
        parser.add_argument(
            "--json", action="store_true", help="Print the result as JSON, in place of the reply."
        )
        parser.add_argument(
            "--server",
            metavar="URL",
            help=f"Run it on that Turnwatch, with the API token in {remote.TOKEN_VARIABLE}.",
        )
        for name, option in OPTIONS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", **_flag_for(option))

    def handle(
        self, *, prompt: str, model: str | None, workspace: str | None, **given: Any
    ) -> None:
        chosen = {name: given[name] for name in OPTIONS if given.get(name) is not None}
        # `--deny ""` is how a profile's list is emptied.
        chosen |= {name: [] for name, value in chosen.items() if value == [""]}
        prompt = _read_input() if prompt == "-" else prompt
        screen, as_json = Screen(shows_reply=not given.get("json")), bool(given.get("json"))
        if given.get("server") is not None:
            named = {"model": model, "workspace": workspace, "title": given["title"]}
            fields = {"prompt": prompt, **chosen, **{k: v for k, v in named.items() if v}}
            run = remote.RemoteRun(remote.Server.at(given["server"]), screen, fields)
            _follow_remotely(run, as_json).report(screen)
            return
        session = actions.create_session(
            actor=self.actor,
            prompt=prompt,
            title=given["title"],
            model=model or profiles.default_model(chosen.get("profile", "")),
            workspace=_absolute(workspace) if workspace else "",
            **chosen,
        )
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for warning in timeline.SessionView.of(session).warnings:
                screen.remark(warning, "yellow")
            asyncio.run(Follower(session, screen, self.actor).run())
        except KeyboardInterrupt:
            actions.stop(session.pk, self.actor)
            raise CommandError("Stopped.", returncode=INTERRUPTED_STATUS) from None
        finally:
            doorbell().flush()
            if as_json:
                ending.print_json(ending.result_of(session.pk))
        ending.of(session.pk).report(screen)


def _follow_remotely(run: remote.RemoteRun, as_json: bool) -> ending.Ending:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return asyncio.run(run.follow())
    except KeyboardInterrupt:
        asyncio.run(run.stop())
        raise CommandError("Stopped.", returncode=INTERRUPTED_STATUS) from None
    finally:
        if as_json:
            ending.print_json(run.result)


def _flag_for(option: Option) -> dict[str, Any]:
    flag: dict[str, Any] = {"help": option.about.description}
    if option.name == "model":
        flag["help"] += ". By default, the first that is set up."
    if isinstance(option.default, StrEnum):
        flag["choices"] = [str(word) for word in option.type]
    elif option.type == float | None:
        flag["type"] = float
    elif option.type is int:
        flag["type"] = int
    elif option.type is bool:
        flag["action"] = argparse.BooleanOptionalAction
    elif option.is_list:
        flag |= {"action": "append", "help": f"{flag['help']} Repeat it for each."}
    return flag


def _read_input() -> str:
    return sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1).decode(errors="replace")


def _absolute(workspace: str) -> str:
    return workspace if workspace.startswith("~") else str(Path(workspace).absolute())
