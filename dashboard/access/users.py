"""Adding people, and changing what they may do."""

from contextlib import suppress

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session as Login
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from dashboard.access.models import SignInLink, record
from dashboard.access.roles import OPERATORS_GROUP, Role
from sessions_app.refusals import Conflict, Invalid, NotFound
from sessions_app.text import clip, storable

FIRST_ADMIN = "admin"


def ensure_admin() -> str | None:
    """Create the user `admin` if there is no admin yet. Returns an active admin's name."""
    if not User.objects.filter(is_superuser=True).exists():
        with suppress(Conflict):
            add(FIRST_ADMIN, Role.ADMIN, actor="")
    admins = User.objects.filter(is_superuser=True, is_active=True).order_by("pk")
    return admins.values_list("username", flat=True).first()


def find(username: str) -> User:
    user = User.objects.filter(username=User.normalize_username(storable(username))).first()
    if user is None:
        raise NotFound(f"There is no user named {clip(username, 80)!r}.")
    return user


def find_active(username: str) -> User:
    user = find(username)
    if not user.is_active:
        raise Conflict(f"The user {user.username} is disabled.")
    return user


def add(username: str, role: Role, actor: str) -> User:
    """The new person has no password, and first gets in by a sign-in link."""
    user = User(username=User.normalize_username(username))
    user.set_unusable_password()
    try:
        user.clean_fields()
    except ValidationError:
        raise Invalid("A name is 1 to 150 letters, digits and any of @ . + - _") from None
    try:
        with transaction.atomic():
            user.save()
            _assign(user, role)
            record("user.added", user.username, actor, role)
    except IntegrityError:
        raise Conflict(f"There is already a user named {user.username}.") from None
    return user


@transaction.atomic
def set_role(user: User, role: Role, actor: str) -> None:
    _assign(user, role)
    record("user.role_changed", user.username, actor, role)


@transaction.atomic
def set_active(user: User, active: bool, actor: str) -> None:
    """A disabled person's logins end for good, and their tokens rest. Their record stays."""
    # Also on enabling, for logins that outlived a disabling by other means.
    if not active or User.objects.filter(pk=user.pk, is_active=False).exists():
        _end_logins(user)
    user.is_active = active
    user.save(update_fields=["is_active"])
    if not active:
        SignInLink.objects.filter(user=user).delete()
    record("user.enabled" if active else "user.disabled", user.username, actor)


def _end_logins(user: User) -> None:
    for login in Login.objects.all():
        if login.get_decoded().get(SESSION_KEY) == str(user.pk):
            login.delete()


def _assign(user: User, role: Role) -> None:
    user.is_superuser = user.is_staff = role == Role.ADMIN
    user.save(update_fields=["is_superuser", "is_staff"])
    operators, _ = Group.objects.get_or_create(name=OPERATORS_GROUP)
    user.groups.set([operators] if role == Role.OPERATOR else [])
