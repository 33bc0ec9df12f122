import time
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_safe

from dashboard.access import links, tokens
from dashboard.access.models import ApiToken, record
from dashboard.access.once import new_key, once

# A link is how a person who forgot their password gets to set a new one.
RESET_WINDOW_SECONDS = 15 * 60
_LINK_USED_AT = "link_used_at"
# A new token crosses the redirect in this cookie, so that the server never stores it.
_NEW_TOKEN = "turnwatch_new_token"
_NEW_TOKEN_SECONDS = 60


class TokenForm(forms.Form):
    name = forms.CharField(
        label="What a new token is for", max_length=tokens.MAX_NAME_LENGTH, required=False
    )
    once = forms.CharField(required=False, initial=new_key, widget=forms.HiddenInput)


def _account_form(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A browser that comes back to a form's address, by its history or a login, gets the page."""

    @wraps(view)
    def guarded(request: HttpRequest, /, **arguments: Any) -> HttpResponse:
        return view(request, **arguments) if request.method == "POST" else redirect("account")

    return guarded


@login_not_required
@never_cache
@require_GET  # Not HEAD, by which a link checker would use the link up.
def sign_in(request: HttpRequest, secret: str) -> HttpResponse:
    if user := links.redeem(secret):
        login(request, user, backend="django.contrib.auth.backends.ModelBackend")
        request.session[_LINK_USED_AT] = time.time()
    elif not request.user.is_authenticated:
        return render(request, "access/link_spent.html", status=403)
    return redirect(settings.LOGIN_REDIRECT_URL)


@require_safe
def account(request: HttpRequest) -> HttpResponse:
    secret = request.get_signed_cookie(
        _NEW_TOKEN, "", salt=str(request.user.pk), max_age=_NEW_TOKEN_SECONDS
    )
    response = _account_page(request, new_token=secret)
    if _NEW_TOKEN in request.COOKIES:
        response.delete_cookie(_NEW_TOKEN, path=reverse("account"))
    return response


@_account_form
@sensitive_post_parameters()
def set_password(request: HttpRequest) -> HttpResponse:
    form = _password_form(request, request.POST)
    if not form.is_valid():
        return _account_page(request, status=422, password_form=form)
    user = form.save()
    update_session_auth_hash(request, user)
    record("password.set", user.username, user.username)
    messages.success(request, "Your password is set, and your other browsers are signed out.")
    return redirect("account")


@_account_form
@once
def create_token(request: HttpRequest) -> HttpResponse:
    user = _user(request)
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _account_page(request, status=422, token_form=form)
    secret = tokens.create(user, user.username, form.cleaned_data["name"])
    response = redirect("account")
    response.set_signed_cookie(
        _NEW_TOKEN,
        secret,
        salt=str(user.pk),
        max_age=_NEW_TOKEN_SECONDS,
        path=reverse("account"),
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


@_account_form
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    user = _user(request)
    token = get_object_or_404(ApiToken, pk=token_id, user=user)
    tokens.revoke(token, user.username)
    messages.success(request, f"The token {token} is revoked.")
    return redirect("account")


def _account_page(request: HttpRequest, status: int = 200, **context: object) -> HttpResponse:
    context = {
        "password_form": _password_form(request),
        "token_form": TokenForm(),
        "tokens": tokens.unrevoked().filter(user=_user(request)),
        **context,
    }
    response = render(request, "access/account.html", context, status=status)
    response["Cache-Control"] = "no-store"
    return response


def _password_form(request: HttpRequest, data: QueryDict | None = None) -> "SetPasswordForm[User]":
    user = _user(request)
    came_by_link = time.time() - request.session.get(_LINK_USED_AT, 0) < RESET_WINDOW_SECONDS
    needs_old = user.has_usable_password() and not came_by_link
    form = PasswordChangeForm(user, data) if needs_old else SetPasswordForm(user, data)
    for field in form.fields.values():
        field.widget.attrs.pop("autofocus", None)
        field.help_text = ""
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
    return form


def _user(request: HttpRequest) -> User:
    return cast(User, request.user)
