"""Claude Code: where its files are, how its processes are found, and how it is resumed."""

import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePath

from sessions_app.config.schema import Watch
from sessions_app.mirrors.claude_code import approvals, modes, processes, reader, rows
from sessions_app.mirrors.sources import Ability, Decision
from sessions_app.mirrors.transcripts.inventory import stamp_of
from sessions_app.mirrors.transcripts.reading import Reader, Row
from sessions_app.mirrors.transcripts.source import FolderSource
from sessions_app.mirrors.transcripts.story import Asked, Live
from sessions_app.models import Session
from sessions_app.vocabulary import Source

# Claude Code says within this time whether it goes on after a reply that seemed to be the last.
AFTERTHOUGHT_SECONDS = 1.0


class ClaudeCode(FolderSource):
    name = Source.CLAUDE_CODE.value
    abilities = FolderSource.abilities | {Ability.APPROVE}
    file_kinds = "a transcript of Claude Code's"
    file_help = (
        "From Claude Code: transcripts from <code>~/.claude/projects</code>, "
        "or a zip of that folder."
    )
    title = rows.TITLE
    program = "claude"
    home_variable = "CLAUDE_CONFIG_DIR"
    usual_home = "~/.claude"
    transcripts_folder = "projects"

    def is_transcript(self, path: PurePath) -> bool:
        if path.suffix != ".jsonl":
            return False
        is_child = path.name.startswith("agent-") and "subagents" in path.parts[-4:]
        return is_child or path.match("projects/*/*")

    def is_home(self, names: set[str]) -> bool:
        others = {".credentials.json", "history.jsonl", "sessions", "settings.json", "todos"}
        if self.transcripts_folder in names:
            return not names.isdisjoint(others)
        # `projects` itself: each folder in it is named for a path, with "-" for "/".
        shown = [name for name in names if not name.startswith(".")]
        return bool(shown) and all(name.startswith("-") for name in shown)

    def opens(self, row: Row) -> bool:
        kind = rows.string(row, "type")
        is_ours = not row.keys().isdisjoint(("sessionId", "leafUuid", "snapshot"))
        return is_ours and (kind in reader.TELLING or kind in reader.BOOKKEEPING)

    def sidecar(self, path: PurePath) -> PurePath | None:
        return path.with_suffix(".meta.json") if path.name.startswith("agent-") else None

    def reader(self, path: PurePath, sidecar: Row | None) -> Reader:
        return reader.TranscriptReader(path, sidecar)

    def root_file(self, path: Path) -> Path:
        if "subagents" not in path.parts[-4:]:
            return path
        session = next(each for each in path.parents if each.name == "subagents").parent
        return session.with_name(f"{session.name}.jsonl")

    def remind(self, of: Reader, witnessed: set[str]) -> None:
        if isinstance(of, reader.TranscriptReader):
            of.witnessed = witnessed

    def living(self, home: Path, asked: Mapping[str, Path]) -> dict[str, Live]:
        at_work = Counter(map(rows.session_of, asked))
        notes = processes.living(home, at_work)
        requests = approvals.asked_in(asked) if notes else {}
        lives = {}
        for external_id, path in asked.items():
            if note := notes.get(session := rows.session_of(external_id)):
                own = requests.get(external_id, ())
                lives[external_id] = (
                    _of_root(note, path, own)
                    if external_id == session
                    else _of_subagent(note, path, own, is_alone=at_work[session] == 1)
                )
        return lives

    def resume_arguments(self, external_id: str, text: str) -> list[str]:
        # Some options take any number of values, so `command` is followed by another option.
        return ["-p", text, "--resume", external_id]

    def options_to_keep(self, watch: Watch, session: Session, transcript: Path) -> list[str]:
        return modes.options_to_keep(transcript, watch.command)

    def arguments_to_copy(self, external_id: str) -> list[str]:
        return ["--resume", external_id]

    def answer(
        self, watch: Watch, session: Session, request: str, decision: Decision, reason: str
    ) -> None:
        approvals.answer(request, decision, reason)


def _of_root(note: processes.Note, path: Path, requests: tuple[Asked, ...]) -> Live:
    # A request stays open though its dialog in the terminal has been answered.
    answered_until = 0 if note.status == "waiting" else note.status_updated_at
    return Live(
        since=note.started_at,
        idle_since=note.idle_since,
        busy_after=_quiet_since(path) if note.status == "busy" else None,
        is_asking=note.is_asking,
        asked=tuple(each for each in requests if each.at >= answered_until),
    )


def _of_subagent(
    note: processes.Note, path: Path, requests: tuple[Asked, ...], is_alone: bool
) -> Live:
    """The status is the whole tree's, and does not say who is asking."""
    return Live(
        since=note.started_at,
        busy_after=_quiet_since(path),
        is_asking=note.is_asking and is_alone,
        asked=requests,
    )


def _quiet_since(path: Path) -> int:
    """Zero while the file is growing. A file's time is coarser than a row's, hence the margin."""
    stamp = stamp_of(path)
    modified = stamp.modified_ns / 1e9 if stamp else 0
    is_quiet = time.time() - modified >= AFTERTHOUGHT_SECONDS
    return round((modified + AFTERTHOUGHT_SECONDS / 10) * 1000) if is_quiet else 0
