"""Who is calling: a token's user, or the person signed in to this browser.

django-ninja's `auth=` would cover only its own operations, not /metrics, the docs or an unknown
route, and would answer a stranger's POST with 403 for CSRF where scripts expect 401.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth import get_user
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase
from django.utils.cache import patch_cache_control
from django.views.decorators.csrf import csrf_exempt
from ninja.errors import HttpError
from ninja.security import django_auth

from dashboard.access import roles, tokens
from dashboard.api.responses import NotSignedIn, error_response, explain

View = Callable[..., HttpResponseBase]

_READING = ("GET", "HEAD", "OPTIONS")


def guarded(view: View, for_people: bool = False) -> View:
    """Reading needs a viewer and all else an operator, so no route can forget to ask."""

    @login_not_required
    @csrf_exempt
    @wraps(view)
    def guard(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            _identify(request)
            if request.method not in _READING:
                roles.require(request.user, roles.Role.OPERATOR)
            response = view(request, **arguments)
        except Exception as error:
            if for_people and isinstance(error, NotSignedIn):
                return redirect_to_login(request.get_full_path())
            response = explain(request, error)
        if response.status_code == 405:
            allowed = response["Allow"]
            response = error_response(405, f"This route takes only {allowed}.")
            response["Allow"] = allowed
        patch_cache_control(response, no_store=True)
        return response

    return guard


def later_check(request: HttpRequest) -> Callable[[], bool]:
    """For a response that stays open: whether the same credentials are still good."""
    if authorization := _bearer(request):
        return lambda: tokens.from_header(authorization) is not None
    store, key = type(request.session), request.session.session_key

    def is_still_signed_in() -> bool:
        again = HttpRequest()
        again.session = store(key)
        return roles.can_read(get_user(again))

    return is_still_signed_in


def credentials_of(request: HttpRequest) -> tuple[str, str | None]:
    """All that `later_check` goes by."""
    return _bearer(request), request.session.session_key


def _bearer(request: HttpRequest) -> str:
    """Any other scheme may be meant for a proxy in front of us."""
    authorization = request.headers.get("Authorization", "")
    return authorization if authorization.lower().startswith("bearer") else ""


def _identify(request: HttpRequest) -> None:
    if authorization := _bearer(request):
        token = tokens.from_header(authorization)
        if token is None:
            raise NotSignedIn("This token is unknown or revoked, or its user is disabled.")
        request.user = token.user
    elif not roles.can_read(request.user):
        raise NotSignedIn("Send `Authorization: Bearer TOKEN`. `turnwatch token` makes one.")
    else:
        _require_csrf_token(request)


def _require_csrf_token(request: HttpRequest) -> None:
    try:
        django_auth(request)
    except HttpError:
        cause = "With a browser's login, a change needs the X-CSRFToken header."
        raise PermissionDenied(cause) from None
