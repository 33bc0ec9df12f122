"""Runs git with nobody's settings: not the system's, the user's or the environment's.

Git always obeys the config in its own git folder, so never give it one that a model can write.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict, Unpack

from sessions_app.text import clip, storable

SECONDS = 60.0
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
}
_CONFIG = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "gc.auto": "0",
    "maintenance.auto": "false",
}


class GitFailed(Exception):
    """Its message is a sentence that is fit to show."""

    def __init__(self, sentence: str, status: int | None = None, stderr: str = "") -> None:
        super().__init__(sentence)
        self.status, self.stderr = status, stderr


class TooSlow(GitFailed):
    @classmethod
    def after(cls, seconds: float) -> "TooSlow":
        return cls(f"git took more than {seconds:.0f} s.")


class Options(TypedDict, total=False):
    git_dir: Path | None
    work_tree: Path | None
    cwd: Path | None
    input: bytes
    # None takes a variable away.
    env: Mapping[str, str | None]
    config: Mapping[str, str]
    seconds: float
    # The exit codes that are no failure.
    ok: Collection[int]
    # A lock that is passed on stays held while git runs, even if this process is killed.
    pass_fds: Collection[int]


def environment() -> dict[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), **_ENVIRONMENT}


def run(*arguments: str | bytes, **options: Unpack[Options]) -> bytes:
    return call(*arguments, **options).stdout


def call(*arguments: str | bytes, **options: Unpack[Options]) -> subprocess.CompletedProcess[bytes]:
    seconds, input = options.get("seconds", SECONDS), options.get("input", b"")
    try:
        with _starting(arguments, options) as (command, how):
            ended = subprocess.run(
                command, input=input, capture_output=True, timeout=seconds, check=False, **how
            )
    except subprocess.TimeoutExpired:
        raise TooSlow.after(seconds) from None
    if ended.returncode not in options.get("ok", (0,)):
        raise failure(ended.returncode, ended.stderr)
    return ended


def start(arguments: Sequence[str], options: Options, channel: int) -> subprocess.Popen[bytes]:
    """`channel` is both its input and its output."""
    with _starting(arguments, options) as (command, how):
        return subprocess.Popen(
            command, stdin=channel, stdout=channel, stderr=subprocess.PIPE, **how
        )


@contextmanager
def _starting(
    arguments: Sequence[str | bytes], options: Options
) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """The command, and the keywords for `Popen`."""
    config = {**_CONFIG, **options.get("config", {})}
    places = {"GIT_DIR": options.get("git_dir"), "GIT_WORK_TREE": options.get("work_tree")}
    folder = options.get("cwd") or options.get("work_tree") or options.get("git_dir") or Path("/")
    env = {**environment(), **{k: str(v) for k, v in places.items() if v}, **options.get("env", {})}
    settings = (word for item in config.items() for word in ("-c", "=".join(item)))
    how = {
        "cwd": folder,
        "env": {name: value for name, value in env.items() if value is not None},
        # A signal to our process group must not leave git's own lock files behind.
        "start_new_session": True,
        "pass_fds": tuple(options.get("pass_fds", ())),
    }
    try:
        yield ["git", *settings, *map(os.fsdecode, arguments)], how
    except OSError as error:
        if error.filename == "git" and isinstance(error, FileNotFoundError):
            raise GitFailed("git is not installed on this machine.") from None
        raise GitFailed(f"git could not start in {folder}: {error.strerror}.") from None


def failure(status: int, stderr: bytes) -> GitFailed:
    text = storable(stderr.decode(errors="replace"))
    return GitFailed(_sentence_for(text, status), status, text)


def _sentence_for(stderr: str, status: int) -> str:
    if any(words in stderr for words in ("No space left", "Out of diskspace", "quota exceeded")):
        return "The disk is full."
    found = re.search(r"^(?:fatal|error): (.*)", stderr, re.MULTILINE)
    cause = found[1] if found else stderr.strip().partition("\n")[0]
    return f"git failed: {clip(cause.rstrip('.'), 300) or f'exit {status}'}."
