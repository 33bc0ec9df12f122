"""What the tools that keep their sessions in a folder have in common, as sources."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from sessions_app.config.schema import Watch
from sessions_app.mirrors.sources import Ability, MirrorSource
from sessions_app.mirrors.transcripts import resuming
from sessions_app.mirrors.transcripts.reading import Format, Reader
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.mirrors.watching.claim import Claim, State
from sessions_app.models import Original, Session
from sessions_app.refusals import Conflict


class FolderSource(Format, MirrorSource):
    abilities = frozenset({Ability.IMPORT, Ability.WATCH, Ability.RESUME})
    restarts_through_root = True

    # As it stands in a sentence, and as it is typed in a terminal.
    title: ClassVar[str]
    program: ClassVar[str]
    # Where it keeps its files, and the folder in there that holds the transcripts.
    home_variable: ClassVar[str]
    usual_home: ClassVar[str]
    transcripts_folder: ClassVar[str]

    def living(self, home: Path, asked: Mapping[str, Path]) -> dict[str, Live]:
        """`asked` gives sessions' files by their ids. Those with no process are left out."""
        raise NotImplementedError

    def resume_arguments(self, external_id: str, text: str) -> list[str]:
        """What follows the watch's `command` to send `text` to a session, with no terminal."""
        raise NotImplementedError

    def options_to_keep(self, watch: Watch, session: Session, transcript: Path) -> list[str]:
        """They follow `command`, for what the tool's own resume would take from its settings."""
        return []

    def arguments_to_copy(self, external_id: str) -> list[str]:
        """What follows `program` to open a session in a person's terminal."""
        raise NotImplementedError

    def root_file(self, path: Path) -> Path:
        """The transcript at the top of this one's tree, where its path tells."""
        return path

    def remind(self, of: Reader, witnessed: set[str]) -> None:
        """Gives a reader a set in which to note what only a process shows. It is kept for it."""

    def home_of(self, watch: Watch) -> Path:
        given = watch.path or os.environ.get(self.home_variable) or self.usual_home
        return Path(given).expanduser().resolve()

    def abilities_on(self, watch: Watch | None) -> frozenset[Ability]:
        return self.abilities if watch and watch.command else self.abilities - {Ability.RESUME}

    async def follow(self, watch: Watch, claim: Claim, caught_up_to: int | None) -> None:
        from sessions_app.mirrors.transcripts import contact, following

        follower = following.Follower(self, watch, claim, caught_up_to)
        await contact.follow(follower, claim, self.home_of(watch))

    def explain(self, watch: Watch, state: str) -> str:
        home = self.home_of(watch)
        sentences: dict[str, str] = {
            State.CONNECTING: f"Opening {self.title}'s folder, {home}.",
            State.LIVE: f"Watching {self.title} in {home}.",
            State.UNREACHABLE: f"There is no folder {home}. {self.title} makes it when it runs.",
            State.UNAUTHORIZED: f"Turnwatch is not allowed to read {self.title}'s folder, {home}.",
        }
        return sentences.get(state, "")

    def resume(self, watch: Watch, session: Session, text: str) -> None:
        home = self.home_of(watch)
        seen = Original.objects.values_list("witnessed", flat=True).get(session=session)
        path = home / self.transcripts_folder / seen.get("file", "")
        if not path.is_file():
            raise Conflict(f"{self.title}'s transcript of this session is not on this machine.")
        if session.external_id.startswith("-"):
            raise Conflict(f"This session's id would be read by {self.title} as an option.")
        if self.living(home, {session.external_id: path}):
            raise Conflict(f"{self.title} still has this session open. Go on with it there.")
        kept = self.options_to_keep(watch, session, path)
        command = [*watch.command, *kept, *self.resume_arguments(session.external_id, text)]
        resuming.start(command, session, resuming.environment(watch.env) | self._variables(watch))

    def command_to_copy(self, watch: Watch | None, external_id: str, workspace: str) -> str:
        variables = self._variables(watch) if watch else {}
        words = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        words.append(shlex.join([self.program, *self.arguments_to_copy(external_id)]))
        return f"{f'cd {shlex.quote(workspace)} && ' if workspace else ''}{' '.join(words)}"

    def _variables(self, watch: Watch) -> dict[str, str]:
        """Naming the usual home could change where the tool looks for its login."""
        home = self.home_of(watch)
        is_usual = home == Path(self.usual_home).expanduser().resolve()
        is_named = not is_usual or os.environ.get(self.home_variable)
        return {self.home_variable: str(home)} if is_named else {}
