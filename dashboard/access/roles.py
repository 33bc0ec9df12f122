"""The one rule set for pages, sockets, the API and the admin.

Roles rest on Django's own user: an admin is a superuser, an operator is in the operators' group,
and anyone else who is active is a viewer.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import cache, wraps
from typing import Concatenate, ParamSpec, TypeVar

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

OPERATORS_GROUP = "operators"

Person = AbstractBaseUser | AnonymousUser | None
Arguments = ParamSpec("Arguments")
Request = TypeVar("Request", bound=HttpRequest)
Result = TypeVar("Result")


class Role(StrEnum):
    """Each may do all that the ones before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


def role_of(user: Person) -> Role | None:
    """None for a stranger, and for a person who is disabled."""
    return assigned_role(user) if isinstance(user, User) and user.is_active else None


def assigned_role(user: User) -> Role:
    if user.is_superuser:
        return Role.ADMIN
    is_operator = any(group.name == OPERATORS_GROUP for group in user.groups.all())
    return Role.OPERATOR if is_operator else Role.VIEWER


def has_role(user: Person, needed: Role) -> bool:
    return _reaches(role_of(user), needed)


def can_read(user: Person) -> bool:
    return isinstance(user, User) and user.is_active


def can_operate(user: Person) -> bool:
    return has_role(user, Role.OPERATOR)


def can_inspect(user: Person) -> bool:
    return has_role(user, Role.ADMIN)


def require(user: Person, needed: Role) -> None:
    if not has_role(user, needed):
        raise PermissionDenied(f"This needs the {needed} role, and yours is {role_of(user)}.")


def requires(
    needed: Role,
) -> Callable[
    [Callable[Concatenate[Request, Arguments], Result]],
    Callable[Concatenate[Request, Arguments], Result],
]:
    """Decorates a view, which then answers 403 to anyone with a lesser role."""

    def decorate(
        view: Callable[Concatenate[Request, Arguments], Result],
    ) -> Callable[Concatenate[Request, Arguments], Result]:
        @wraps(view)
        def guarded(request: Request, /, *args: Arguments.args, **kw: Arguments.kwargs) -> Result:
            require(request.user, needed)
            return view(request, *args, **kw)

        return guarded

    return decorate


def actor_of(request: HttpRequest) -> str:
    """The name under which a request's actions are recorded."""
    return request.user.get_username()


def template_context(request: HttpRequest) -> dict[str, object]:
    """Templates call these only if they use them."""
    user: Person = getattr(request, "user", None)
    role = cache(lambda: role_of(user))
    return {
        "role": role,
        "can_operate": lambda: _reaches(role(), Role.OPERATOR),
        "can_inspect": lambda: _reaches(role(), Role.ADMIN),
    }


def _reaches(role: Role | None, needed: Role) -> bool:
    ranks = list(Role)
    return role is not None and ranks.index(role) >= ranks.index(needed)
