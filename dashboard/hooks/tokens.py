"""A hook's token. No other route knows it, and this one takes no user's token or login."""

import secrets
from pathlib import Path

from dashboard.access.models import digest_of
from sessions_app.models.mirror import HookToken


def new() -> str:
    return f"twhook_{secrets.token_urlsafe(32)}"


def accept(token: str, settings_file: Path) -> None:
    """In place of the one that this file had."""
    HookToken.objects.update_or_create({"digest": digest_of(token)}, settings_file=settings_file)


def revoke(settings_file: Path) -> None:
    HookToken.objects.filter(settings_file=settings_file).delete()


def is_valid(token: str) -> bool:
    return HookToken.objects.filter(digest=digest_of(token)).exists()
