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


def environment_without(hidden: Collection[str]) -> dict[str, str]:
    """Also without Turnwatch's own variables, and the usual ones for providers' keys."""
    return {
        name: value
        for name, value in os.environ.items()
        if name not in hidden and name not in _HIDDEN and not name.startswith(_HIDDEN_PREFIXES)
    }
