"""What a clone began from. It is stored beside the clone, where no sandbox reaches."""

import hashlib
import json
import os
from pathlib import Path
from typing import TypeVar
from uuid import UUID

import msgspec
from django.conf import settings

from sessions_app.refusals import Conflict
from sessions_app.review.source import NoRepository, Source

Value = TypeVar("Value")


class SourceGone(Conflict):
    pass


class Checkout(msgspec.Struct, frozen=True):
    """The clone itself, or one of its submodules."""

    # From the clone's top. Empty for the clone itself.
    path: str
    source_top: str
    objects: str
    commit: str

    def require_source(self) -> Source:
        top = Path(self.source_top)
        try:
            source = Source.around(top) if top.is_dir() else None
        except NoRepository:
            source = None
        if source and source.top == top and source.git.commit_at(self.commit):
            return source
        raise SourceGone(
            f"The repository {top} was moved, deleted or replaced. Put it back, or take the "
            "session's patch."
        )


class Origin(msgspec.Struct, frozen=True):
    # The clone first, and each submodule after the checkout that holds it.
    checkouts: list[Checkout]
    # Empty for a detached HEAD.
    base_branch: str
    branch: str
    # What `copy` brought in, and the blobs of those that are files. None of it is ever kept.
    copied: list[str]
    copied_blobs: list[str]
    report: str


def home() -> Path:
    return Path(settings.WORKSPACES_DIR).resolve() / ".review"


def unfinished() -> Path:
    """Each Keep and Discard has a file here while it is under way."""
    return home() / "unfinished"


def folder_of(root_id: UUID) -> Path:
    return home() / str(root_id)


def lock_of(root_id: UUID) -> Path:
    return folder_of(root_id) / "lock"


def lock_of_source(began: Origin) -> Path:
    name = hashlib.sha256(os.fsencode(began.checkouts[0].objects)).hexdigest()
    return home() / "sources" / name


def report_of(root_id: UUID) -> Path:
    """It is written once the workspace is ready."""
    return folder_of(root_id) / "ready.json"


def pin_of(root_id: UUID) -> str:
    """This ref keeps the source from collecting the commit that the clone borrows."""
    return f"refs/turnwatch/{root_id}"


def pinned_in(root_id: UUID) -> Path:
    """Lists the checkouts that may have that ref, until the origin is written."""
    return folder_of(root_id) / "pinned.json"


def benches_of(root_id: UUID) -> Path:
    return folder_of(root_id) / "benches"


def index_of(root_id: UUID, number: int) -> Path:
    """A checkout's index as it was cloned, which tells what need not be read again."""
    return folder_of(root_id) / f"index-{number}"


def of(root_id: UUID) -> Origin | None:
    return load(folder_of(root_id) / "origin.json", Origin)


def load(path: Path, shape: type[Value]) -> Value | None:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), shape)
    except FileNotFoundError:
        return None


def save(path: Path, value: object) -> None:
    """Whole or not at all. Unlike msgspec, `json` can write a name that is not UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".partial")
    with draft.open("w") as file:
        json.dump(msgspec.to_builtins(value), file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
