from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from dashboard.access.models import digest_of
from dashboard.cli.arguments import positive
from dashboard.data_folder import DataFolder
from dashboard.hooks import tokens
from dashboard.management.base import RecordCommand
from sessions_app.config.rules import check_url
from sessions_app.config.schema import Watch
from sessions_app.mirrors.claude_code.hook_settings import ROUTE, SettingsFile
from sessions_app.mirrors.claude_code.source import ClaudeCode

DEFAULT_WAIT_SECONDS = 600
MAX_WAIT_SECONDS = 24 * 3600


class Command(RecordCommand):
    help = "Add the hook that lets people approve Claude Code's calls from here, or take it out."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["install", "remove"])
        parser.add_argument(
            "--path", metavar="FOLDER", help="Claude Code's folder; by default each watched one"
        )
        parser.add_argument("--url", help="where Claude Code reaches this Turnwatch")
        parser.add_argument(
            "--wait",
            type=positive,
            default=DEFAULT_WAIT_SECONDS,
            metavar="SECONDS",
            help="how long a call waits for an answer from here; default: %(default)s",
        )

    def handle(self, *, action: str, path: str | None, url: str | None, **options: Any) -> None:
        if options["wait"] > MAX_WAIT_SECONDS:
            raise CommandError(f"--wait: at most {MAX_WAIT_SECONDS:,} seconds, which is a day.")
        address = url or DataFolder.open().last_address() or settings.PUBLIC_URL
        check_url("--url", address)
        for home in _homes(path):
            try:
                file = _settings_in(home)
                if action == "install":
                    self._install(file, address, options["wait"])
                else:
                    self._remove(file)
            except OSError as error:
                raise CommandError(f"{error.filename or home}: {error.strerror}.") from None

    def _install(self, file: SettingsFile, address: str, wait: int) -> None:
        token, url = tokens.new(), f"{address.rstrip('/')}/{ROUTE}"
        headers = {"Authorization": f"Bearer {token}"}
        file.add({"type": "http", "url": url, "headers": headers, "timeout": wait})
        tokens.accept(token, file.path)
        self.stdout.write(f"Added the hook to {file.path}. It asks {url}")
        self.stdout.write("Calls can be answered there while that Turnwatch watches claude-code.")
        self.stdout.write(f"A subagent asks in the terminal only after waiting {wait} s for that.")
        if obstacle := file.obstacle_to(url):
            self.stdout.write(f"It does nothing while {obstacle}.")

    def _remove(self, file: SettingsFile) -> None:
        tokens.revoke(file.path)
        if file.has_hook:
            file.remove()
            self.stdout.write(f"Took the hook out of {file.path}, and revoked its token.")
        else:
            self.stdout.write(f"There is no hook of Turnwatch's in {file.path}.")


def _homes(path: str | None) -> list[Path]:
    source = ClaudeCode()
    watched = [watch for watch in settings.TURNWATCH.watch if watch.kind == source.name]
    watches = watched if watched and not path else [Watch(name="", path=path or "")]
    return list(dict.fromkeys(map(source.home_of, watches)))


def _settings_in(home: Path) -> SettingsFile:
    if not home.is_dir():
        raise CommandError(f"There is no folder {home}. Run Claude Code once, or give --path.")
    path = home / "settings.json"
    return SettingsFile(path, settings.DATA_DIR / "hooks" / f"{digest_of(str(path))[:16]}.json")
