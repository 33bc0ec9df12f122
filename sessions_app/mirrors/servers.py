"""How each watched server is doing, in words for the page."""

from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from sessions_app.config.schema import Watch
from sessions_app.mirrors import sources
from sessions_app.models import Session, WatchedServer
from sessions_app.models.process import lease_length

State = WatchedServer.State

SILENT = "silent"
UNWATCHED = "unwatched"


@dataclass(frozen=True)
class ServerStatus:
    name: str
    # A `WatchedServer.State`, or SILENT or UNWATCHED.
    state: str
    sentence: str
    version: str = ""
    contact_at: datetime | None = None

    @property
    def is_live(self) -> bool:
        return self.state == State.LIVE


def configured(name: str) -> Watch | None:
    return sources.watch_named(name)


def statuses() -> list[ServerStatus]:
    """One for each `[[watch]]` entry. Makes no query when there is none."""
    watches = settings.TURNWATCH.watch
    stored = WatchedServer.objects.in_bulk([watch.name for watch in watches])
    return [_status(watch, stored.get(watch.name) or WatchedServer()) for watch in watches]


def status_of(session: Session) -> ServerStatus | None:
    """None unless the session came from a watched server."""
    if not session.watch:
        return None
    sentence = f"{session.watch} is no longer watched, so this may be out of date."
    unwatched = ServerStatus(session.watch, UNWATCHED, sentence)
    return next((each for each in statuses() if each.name == session.watch), unwatched)


def sentence_for(watch: Watch, state: str) -> str:
    server = f"{watch.kind} on {watch.name}"
    password = f"the password in {watch.password_env}" if watch.password_env else "the login"
    usual: dict[str, str] = {
        State.CONNECTING: f"Connecting to {server}.",
        State.LIVE: f"Watching {server}.",
        State.UNREACHABLE: f"{server} cannot be reached.",
        State.UNAUTHORIZED: f"{server} did not accept {password}.",
        State.UNRECOGNIZED: f"What answers on {watch.name} is not {watch.kind}.",
        SILENT: f"Nothing has been heard from {server} lately.",
    }
    return sources.registry()[watch.kind].explain(watch, state) or usual[state]


def _status(watch: Watch, row: WatchedServer) -> ServerStatus:
    """Judged by the clock, so it stays true when the watcher itself is gone."""
    is_recent = row.contact_at and row.contact_at >= timezone.now() - lease_length()
    state = SILENT if row.state == State.LIVE and not is_recent else row.state
    sentence = sentence_for(watch, state)
    if state == State.LIVE and row.unreadable_sessions:
        sentence += f" {row.unreadable_sessions} of its sessions could not be read; see the log."
    return ServerStatus(watch.name, state, sentence, row.version, row.contact_at)
