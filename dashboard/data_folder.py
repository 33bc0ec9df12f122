"""The folder that holds one installation's state. Free of Django, so that `up` stays small."""

import fcntl
import hashlib
import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sessions_app.config.errors import SetupError

# A unix socket's path has about 100 bytes, and this one must also stand in a URL unquoted.
_FIT_FOR_A_SOCKET = re.compile(r"[\w./-]{1,100}", re.ASCII)


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "turnwatch.sqlite3"
        self.workspaces = path / "workspaces"
        # Where `up` last listened, for commands that print links.
        self.address = path / "address"

    @classmethod
    def open(cls) -> "DataFolder":
        """The folder that the environment names, made if need be and closed to other users."""
        path = Path(os.environ.get("TURNWATCH_DATA_DIR") or _usual_path()).expanduser().resolve()
        try:
            _make_private(path)
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            cause = "It is a file" if isinstance(error, FileExistsError) else error.strerror
            raise SetupError(
                f"The data folder {path} cannot be written: {cause}. "
                "Set TURNWATCH_DATA_DIR to another folder."
            ) from None
        return cls(path)

    @contextmanager
    def held_by_up(self) -> Iterator[None]:
        with (self.path / "up.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError(
                    f"`turnwatch up` is already running on {self.path}, at {self.last_address()}. "
                    "`turnwatch login-link` signs you in to it."
                ) from None
            yield

    def secret_key(self) -> str:
        return self._generated("secret_key")

    def identity(self) -> str:
        """Differs between two folders, also where one is a copy or has the same path elsewhere."""
        return _digest(f"{self._generated('identity')}{self.path}")

    def last_address(self) -> str:
        try:
            return self.address.read_text().strip()
        except FileNotFoundError:
            return ""

    def redis_socket(self) -> Path:
        inside = self.path / "redis.sock"
        if _FIT_FOR_A_SOCKET.fullmatch(str(inside)):
            return inside
        # Not $TMPDIR: every process must arrive at the same path.
        outside = Path(f"/tmp/turnwatch-{os.getuid()}")
        outside.mkdir(mode=0o700, exist_ok=True)
        found = outside.lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise SetupError(f"{outside} is not private to you. Remove it, or set REDIS_URL.")
        return outside / f"{_digest(str(self.path))}.sock"

    def _generated(self, name: str) -> str:
        path = self.path / name
        try:
            if not path.exists():
                # Linked into place when whole, so processes that start together agree on it.
                with tempfile.NamedTemporaryFile("w", dir=self.path) as draft:
                    print(secrets.token_urlsafe(48), file=draft, flush=True)
                    os.fsync(draft.fileno())
                    with suppress(FileExistsError):
                        os.link(draft.name, path)
            value = path.read_text().strip()
        except OSError as error:
            raise SetupError(f"{path} cannot be used: {error.strerror}.") from None
        if not value:
            raise SetupError(f"{path} is empty. Delete it, and a new one is made.")
        return value


def _usual_path() -> Path:
    import platformdirs

    return platformdirs.user_data_path("turnwatch")


def _make_private(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    mode = path.stat().st_mode
    if mode & stat.S_ISVTX:
        raise SetupError(
            f"{path} is shared by all users. Set TURNWATCH_DATA_DIR to a folder in it."
        )
    if mode & 0o077:
        path.chmod(stat.S_IMODE(mode) & 0o700)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]
