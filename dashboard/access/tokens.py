"""API tokens. Only a digest is stored, so each is shown once."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from dashboard.access.models import ApiToken, digest_of, record
from sessions_app import sql
from sessions_app.refusals import Invalid
from sessions_app.text import storable

PREFIX = "tw_"
HINT_LENGTH = 9
MAX_NAME_LENGTH = 100
# Finer would turn every read of the API into a write.
LAST_USE_PRECISION = timedelta(minutes=5)


@transaction.atomic
def create(user: User, actor: str, name: str = "") -> str:
    name = " ".join(storable(name).split())
    if len(name) > MAX_NAME_LENGTH:
        raise Invalid(f"A token's name has at most {MAX_NAME_LENGTH} characters.")
    secret = PREFIX + secrets.token_hex(24)
    token = ApiToken.objects.create(
        user=user, digest=digest_of(secret), hint=secret[:HINT_LENGTH], name=name
    )
    record("token.created", user.username, actor, token)
    return secret


@transaction.atomic
def revoke(token: ApiToken, actor: str) -> None:
    if unrevoked().filter(pk=token.pk).update(revoked_at=timezone.now()):
        record("token.revoked", token.user.username, actor, token)


def unrevoked() -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(revoked_at=None).select_related("user").order_by("pk")


def usable() -> QuerySet[ApiToken]:
    return unrevoked().filter(user__is_active=True)


def from_header(authorization: str) -> ApiToken | None:
    """The token that an `Authorization` header carries, if it is good."""
    scheme, _, secret = authorization.strip().partition(" ")
    if scheme.lower() != "bearer":
        return None
    clause = "WHERE digest = %s AND revoked_at IS NULL"
    token = next(iter(sql.fetch(ApiToken, clause, digest_of(secret.strip()))), None)
    if token is None:
        return None
    token.user = sql.get(User, token.user_id)
    if not token.user.is_active:
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USE_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token
