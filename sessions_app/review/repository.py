"""Runs git on a person's repository, or on one that Turnwatch made. Never on a model's."""

import errno
import os
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from shutil import disk_usage
from typing import NamedTuple, Self

from sessions_app.files import git
from sessions_app.refusals import Conflict
from sessions_app.review import locking
from sessions_app.text import clip, storable

MAX_SECONDS = 600
MAX_FILES_NAMED = 20
SUBMODULE = "160000"

# Nothing reaches the network, and nothing is run or written that was not asked for.
_CONFIG = {
    "core.alternateRefsCommand": "true",
    "core.splitIndex": "false",
    "submodule.recurse": "false",
    "lfs.url": f"file://{os.devnull}",
    "lfs.skipDownloadErrors": "true",
}
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "file", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
_FINDS_A_PERSONS_CONFIG = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
_ANY_STATUS = range(256)
_NO_ROOM = 1024**2


# A mode and an object's name.
Entry = tuple[str, str]


class Difference(NamedTuple):
    path: str
    old: Entry
    new: Entry


@dataclass(frozen=True)
class Repository:
    folder: Path
    # A person's checkout needs their own config, for its filters and line endings. Its hooks stay
    # off, since `core.hooksPath` often names a folder that the model has edited.
    is_a_persons: bool = False
    env: Mapping[str, str] = field(default_factory=dict)

    def using(self, **env: str | Path) -> Self:
        return replace(self, env={**self.env, **{name: str(env[name]) for name in env}})

    def call(
        self, *words: str | Path, input: bytes = b"", ok: Collection[int] = _ANY_STATUS
    ) -> subprocess.CompletedProcess[bytes]:
        names = _FINDS_A_PERSONS_CONFIG if self.is_a_persons else ()
        return git.call(
            *map(str, words),
            cwd=self.folder,
            input=input,
            env={
                **{name: os.environ.get(name) for name in names},
                **_ENVIRONMENT,
                **self.env,
            },
            config=_CONFIG,
            seconds=MAX_SECONDS,
            ok=ok,
            pass_fds=locking.held(),
        )

    def run(self, *words: str | Path, input: bytes = b"") -> bytes:
        try:
            return self.call(*words, input=input, ok=[0]).stdout
        except git.GitFailed as error:
            # A checkout does not say why it could not write.
            if "unable to write" in error.stderr and disk_usage(self.folder).free < _NO_ROOM:
                raise git.GitFailed("The disk is full.") from error
            raise

    def line(self, *words: str | Path, input: bytes = b"") -> str:
        return os.fsdecode(self.run(*words, input=input)).removesuffix("\n")

    def fields(self, *words: str | Path, input: bytes = b"") -> list[str]:
        """For a command that is given `-z`."""
        return os.fsdecode(self.run(*words, input=input)).split("\0")[:-1]

    def answer(self, *words: str | Path) -> str:
        """Empty if git has none."""
        done = self.call(*words)
        return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def commit_at(self, name: str) -> str:
        return self.answer("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def contains(self, descendant: str, commit: str) -> bool:
        return not self.call("merge-base", "--is-ancestor", commit, descendant).returncode

    def entries(self, tree: str) -> dict[str, Entry]:
        rows = (row.split("\t", 1) for row in self.fields("ls-tree", "-rz", "--full-tree", tree))
        return {path: (facts.split()[0], facts.split()[2]) for facts, path in rows}

    def differences(self, *words: str, input: bytes = b"") -> list[Difference]:
        fields = self.fields("diff-tree", "-r", "-z", "--no-renames", *words, input=input)
        rows = zip((facts.lstrip(":").split() for facts in fields[::2]), fields[1::2], strict=True)
        return [Difference(path, (row[0], row[2]), (row[1], row[3])) for row, path in rows]

    def set_entries(self, entries: Mapping[str, Entry]) -> None:
        """In the index."""
        rows = (f"{mode} {name}\t{path}" for path, (mode, name) in entries.items())
        self.run("update-index", "-z", "--index-info", input=listed(rows))


def absent(like: str) -> Entry:
    """The entry that removes a path. `like` is any object's name, since their lengths differ."""
    return "0", "0" * len(like)


def listed(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def named(paths: Sequence[str]) -> str:
    rest = len(paths) - MAX_FILES_NAMED
    return storable(", ".join(paths[:MAX_FILES_NAMED]) + (f" and {rest:,} more" * (rest > 0)))


@contextmanager
def refusing(outcome: str) -> Iterator[None]:
    """Turns a failure of git or of the disk into a refusal that begins with `outcome`."""
    try:
        yield
    except git.GitFailed as error:
        raise Conflict(storable(f"{outcome}. {error}")) from error
    except OSError as error:
        is_full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
        cause = "The disk is full" if is_full else clip(str(error), 500)
        raise Conflict(storable(f"{outcome}. {cause}.")) from error
