"""Turns environment variables into settings, and refuses wrong ones by name."""

import os
from operator import methodcaller
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dashboard import redis_urls
from dashboard.data_folder import DataFolder
from sessions_app.config.errors import WrongValue, suggest
from sessions_app.config.rules import check_url

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
SQLITE_BUSY_SECONDS = 30
MIN_SECRET_KEY_LENGTH = 32

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def flag(name: str) -> bool:
    return _FLAGS[choice(name, list(_FLAGS), default="no")]


def choice(name: str, choices: list[str], default: str) -> str:
    value = text(name).lower() or default
    if value not in choices:
        raise WrongValue(name, f"{value!r} is not known. {suggest(value, choices)}")
    return value


def count(name: str, default: int) -> int:
    value = text(name) or str(default)
    if not value.isdecimal() or int(value) < 1:
        raise WrongValue(name, f"must be a whole number above 0, not {value!r}.")
    return int(value)


def secret_key(folder: DataFolder) -> str:
    given = text("TURNWATCH_SECRET_KEY")
    if given and len(given) < MIN_SECRET_KEY_LENGTH:
        raise WrongValue("TURNWATCH_SECRET_KEY", f"needs {MIN_SECRET_KEY_LENGTH} characters.")
    return given or folder.secret_key()


def workspaces_dir(folder: DataFolder) -> Path:
    return Path(text("TURNWATCH_WORKSPACES_DIR") or folder.workspaces).expanduser().resolve()


def public_url(folder: DataFolder) -> str:
    url = text("TURNWATCH_PUBLIC_URL").rstrip("/").lower()
    if not url:
        return folder.last_address() or f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"
    check_url("TURNWATCH_PUBLIC_URL", url)
    parts = urlsplit(url)
    if parts.path or parts.query or parts.fragment or parts.username:
        raise WrongValue("TURNWATCH_PUBLIC_URL", "takes a scheme, a host and a port, and no path.")
    # As a browser writes it in an Origin header.
    return url.removesuffix(":443" if parts.scheme == "https" else ":80")


def allowed_hosts(public_url: str) -> list[str]:
    name = urlsplit(public_url).hostname or ""
    public = f"[{name}]" if ":" in name else name
    return ["localhost", "127.0.0.1", "[::1]", public, *words("TURNWATCH_ALLOWED_HOSTS")]


def redis_url(folder: DataFolder) -> str:
    url = text("REDIS_URL")
    if url:
        redis_urls.check(url)
    return url or f"unix://{folder.redis_socket()}"


def broker_url(redis_url: str) -> str:
    """The same server, as Celery spells it."""
    return redis_urls.for_celery(redis_url)


def database(folder: DataFolder, lease_seconds: float) -> dict[str, Any]:
    url = text("DATABASE_URL")
    if not url:
        return _sqlite(str(folder.database))
    if not url.startswith(("postgres://", "postgresql://", "sqlite:///")):
        raise WrongValue("DATABASE_URL", "must start with postgresql:// or sqlite:///.")

    import dj_database_url

    try:
        parsed = dict(dj_database_url.parse(url))
    except ValueError:
        cause = "is not a valid URL. Percent-encode any special characters in the password."
        raise WrongValue("DATABASE_URL", cause) from None
    if parsed["NAME"] in ("", ":memory:"):
        raise WrongValue("DATABASE_URL", "must end with the database's name.")
    if url.startswith("sqlite"):
        return _sqlite(str(parsed["NAME"]))
    return _postgresql(parsed, lease_seconds)


def sqlite_path(folder: DataFolder) -> Path | None:
    chosen = database(folder, lease_seconds=0)
    return Path(chosen["NAME"]).resolve() if chosen["ENGINE"].endswith("sqlite3") else None


def _sqlite(path: str) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": path,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": SQLITE_BUSY_SECONDS,
            # The record that a tool has started must survive a power cut. On macOS only
            # `fullfsync` makes the drive write its cache out, and elsewhere it does nothing.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON",
        },
    }


def _postgresql(parsed: dict[str, Any], lease_seconds: float) -> dict[str, Any]:
    size = count("TURNWATCH_DATABASE_POOL", default=10)
    options = {
        "application_name": "turnwatch",
        "connect_timeout": 5,
        # A server that vanished without a word is noticed in seconds, not in TCP's two hours.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": 25_000,
        "pool": {
            "min_size": 1,
            "max_size": size,
            "timeout": 10,
            # In an outage, start over twice a second instead of backing off. A worker that came
            # back a lease later than a sweeper did would lose its turns.
            "reconnect_timeout": 0.5,
            "reconnect_failed": methodcaller("check"),
        },
    }
    return parsed | {
        "ENGINE": "dashboard.postgresql",
        "CONN_HEALTH_CHECKS": True,
        "IDLE_IN_TRANSACTION_MS": round(min(max(lease_seconds, 2), 3600) * 1000),
        "OPTIONS": options | parsed.get("OPTIONS", {}),
    }
