"""Works out what one call changed, from the files just before it and just after."""

import os
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from msgspec.structs import replace as with_fields

from sessions_app import tools
from sessions_app.files import disk, git, surveying, trees
from sessions_app.files.neighbours import at_work
from sessions_app.files.store import Store
from sessions_app.files.surveying import Known, Survey
from sessions_app.files.values import FileChange, Other, cause_of
from sessions_app.models import Part

MOST_NAMED = 5
ELSEWHERE = "Its file lies outside the folder that is followed."


@dataclass(frozen=True)
class Before:
    part_id: UUID
    survey: Survey
    # For a call that names the one file that it changes: its version, or None if that is unknown.
    file: bytes | None = None
    version: str | None = None


@dataclass(frozen=True)
class After:
    survey: Survey
    changes: list[FileChange] | None
    unknown: str = ""
    alongside: list[Other] = field(default_factory=list)


def file_of(name: str, input: dict[str, Any] | None, workspace: str, folder: Path) -> bytes | None:
    """From the top of `folder`, and empty if it lies outside. None if the call may change any."""
    tool = tools.REGISTRY.get(name)
    if tool is None or tool.always != "edits":
        return None
    try:
        found = Path(os.path.realpath(Path(workspace, tools.subject(name, input))))
        inside = found.relative_to(folder.resolve())
    except (OSError, ValueError):
        return b""
    return bytes(inside) if inside.parts else b""


def before(known: Known, part_id: UUID, file: bytes | None, just_taken: Survey | None) -> Before:
    """`just_taken` is a snapshot of every file, with nothing run since."""
    survey = just_taken or surveying.survey(known, file or b"")
    if not file:
        return Before(part_id, survey, file)
    try:
        version, content = disk.read(known.folder, file)
        _keep(Store(known.root_id), content)
    except (git.GitFailed, OSError):
        return Before(part_id, survey, file)
    return Before(part_id, survey, file, version)


def after(known: Known, before: Before, succeeded: bool) -> After:
    survey = surveying.survey(known, before.file or b"")
    found = between(before.survey.tree, survey, before.survey.failure)
    if before.file is None:
        return found
    if before.version is None:
        # Such a tool changes its file all at once, or fails.
        unknown = found.unknown or ("Its file could not be read." if before.file else ELSEWHERE)
        return After(survey, None, unknown) if succeeded else After(survey, [])
    if own := [change for change in found.changes or [] if change.name == before.file]:
        return After(survey, own)
    try:
        changes = _unfollowed_change(known, before.file, before.version)
    except (git.GitFailed, OSError) as error:
        return After(survey, None, cause_of(error))
    return After(survey, [with_fields(each, ignored=not found.unknown) for each in changes])


def between(tree: str, survey: Survey, failure_before: str = "") -> After:
    if failure := failure_before or survey.failure:
        return After(survey, None, failure)
    if survey.state.id != survey.known.store:
        return After(survey, None, "The snapshot from before it is gone.")
    if tree == survey.known.now:
        return After(survey, survey.moved)
    try:
        changes = Store(survey.known.root_id).diff(tree, survey.tree)
    except git.GitFailed as error:
        return After(survey, None, cause_of(error))
    return After(survey, surveying.on_disk(changes, survey.state))


def _unfollowed_change(known: Known, file: bytes, old: str) -> list[FileChange]:
    store = Store(known.root_id)
    new, content = disk.read(known.folder, file)
    if new == old:
        return []
    _keep(store, content)
    return trees.compared(store, {file: (old, new)})


def _keep(store: Store, content: bytes | None) -> None:
    if content is not None:
        with store.locked():
            store.add_blobs([content])


def with_others(found: After, call: Part, since: datetime) -> After:
    others = at_work(found.survey.known.folder, since, but=call.session_id)
    latest = list({other.session_id: other for other in others}.values())
    shown = [Other(each.session_id, each.title, each.described) for each in latest[:MOST_NAMED]]
    if len(latest) > MOST_NAMED:
        shown.append(Other(None, "other sessions"))
    return replace(found, alongside=[*shown, *found.alongside])
