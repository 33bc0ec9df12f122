"""Codex: where its files are, how its processes are found, and how it is resumed."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePath

from sessions_app.config.schema import Watch
from sessions_app.mirrors import family
from sessions_app.mirrors.codex import shapes
from sessions_app.mirrors.codex.lineage import thread_of
from sessions_app.mirrors.codex.processes import Writers
from sessions_app.mirrors.codex.reader import RolloutReader
from sessions_app.mirrors.transcripts.reading import Reader, Row
from sessions_app.mirrors.transcripts.source import FolderSource
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import Source


class Codex(FolderSource):
    name = Source.CODEX.value
    file_kinds = "a rollout of Codex's"
    file_help = "From Codex: rollouts from <code>~/.codex/sessions</code>, or a zip of that folder."
    title = shapes.TITLE
    program = "codex"
    home_variable = "CODEX_HOME"
    usual_home = "~/.codex"
    transcripts_folder = "sessions"

    def __init__(self) -> None:
        self._writers = Writers()

    def is_transcript(self, path: PurePath) -> bool:
        return path.name.startswith("rollout-") and path.suffix == ".jsonl"

    def is_home(self, names: set[str]) -> bool:
        others = {"auth.json", "config.toml", "history.jsonl", "installation_id", "version.json"}
        return len(names & {self.transcripts_folder, "archived_sessions", *others}) > 1

    def opens(self, row: Row) -> bool:
        kinds = ("session_meta", "response_item", "event_msg")
        return row.get("type") in kinds and isinstance(row.get("payload"), dict)

    def reader(self, path: PurePath, sidecar: Row | None) -> Reader:
        return RolloutReader(path)

    def living(self, home: Path, asked: Mapping[str, Path]) -> dict[str, Live]:
        return self._writers.of(asked)

    def resume(self, watch: Watch, session: Session, text: str) -> None:
        rewound = family.mirrors_from(self.name).filter(
            external_id__startswith=f"{thread_of(session.external_id)}_",
            created_at__gt=session.created_at,
        )
        if later := rewound.order_by("created_at").last():
            raise Conflict(f"This was rewound in Codex, and goes on as the session “{later}”.")
        super().resume(watch, session, text)

    def resume_arguments(self, external_id: str, text: str) -> list[str]:
        # The session has run in its folder before, whether or not that is a repository.
        return ["exec", "resume", "--skip-git-repo-check", "--", thread_of(external_id), text]

    def options_to_keep(self, watch: Watch, session: Session, transcript: Path) -> list[str]:
        provider, _, model = session.model.partition("/")
        kept = {"model_provider": provider, "model": model} if model else {}
        return [f"--config={key}={json.dumps(value)}" for key, value in kept.items()]

    def arguments_to_copy(self, external_id: str) -> list[str]:
        return ["resume", thread_of(external_id)]
