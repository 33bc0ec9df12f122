"""Which of Turnwatch's environment variables an agent's program may inherit."""

import os
from collections.abc import Collection

from sessions_app.config.vendors import SECRET_VARIABLES

_HIDDEN_PREFIXES = ("TURNWATCH_", "DJANGO_", "CELERY_", "AWS_CONTAINER_")
_HIDDEN = SECRET_VARIABLES | frozenset(
    {
        "DATABASE_URL",
        "PGPASSWORD",
        "REDIS_URL",
        "OPENCODE_PASSWORD",
        "OPENCODE_SERVER_PASSWORD",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AZURE_OPENAI_API_KEY",
        "GOOGLE_APPLICATION_CREDENTIALS",
    }
)
_GIVEN_ZONE = "TURNWATCH_GIVEN_TZ"


def note_time_zone() -> None:
    """Before Django sets TZ to UTC, which would then date the agents' commits and logs."""
    os.environ.setdefault(_GIVEN_ZONE, os.environ.get("TZ", ""))


def variables_named(names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in _as_given().items() if name in names}


def environment_without(hidden: Collection[str]) -> dict[str, str]:
    """Also without Turnwatch's own variables, and the usual ones for providers' keys."""
    return {
        name: value
        for name, value in _as_given().items()
        if name not in hidden and name not in _HIDDEN and not name.startswith(_HIDDEN_PREFIXES)
    }


def _as_given() -> dict[str, str]:
    given = dict(os.environ)
    own_zone = given.pop("TZ", "")
    zone = given.get(_GIVEN_ZONE, own_zone)
    return given | ({"TZ": zone} if zone else {})
