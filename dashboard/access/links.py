"""One-time sign-in links."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from dashboard.access import users
from dashboard.access.models import SignInLink, digest_of, record

LIFETIME = timedelta(hours=1)
PREFIX = "sign-in/"


@transaction.atomic
def sign_in_path(username: str, actor: str = "") -> str:
    """Put `settings.PUBLIC_URL` before it."""
    user = users.find_active(username)
    secret = secrets.token_urlsafe(24)
    SignInLink.objects.filter(created_at__lt=timezone.now() - LIFETIME).delete()
    SignInLink.objects.create(user=user, digest=digest_of(secret))
    record("link.created", user.username, actor)
    return f"/{PREFIX}{secret}/"


def redeem(secret: str) -> User | None:
    fresh = SignInLink.objects.filter(created_at__gte=timezone.now() - LIFETIME)
    link = fresh.filter(digest=digest_of(secret), user__is_active=True).first()
    # Of two requests that race for one link, only one deletes its row.
    if link is None or not link.delete()[0]:
        return None
    record("link.used", link.user.username, link.user.username)
    return link.user
