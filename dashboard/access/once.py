"""A request that comes twice with one key is carried out once, and both get the same answer.

Most actions name what they act on, such as a call or a turn, and so cannot happen twice. This is
for those that make something new. Scripts and the pages' htmx send the key as `Idempotency-Key`;
a plain form has it as a hidden field.
"""

import secrets
import time
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from dashboard.access.models import Receipt, digest_of
from sessions_app.refusals import Conflict

FIELD = "once"
KEPT_FOR = timedelta(days=1)
# Longer than an action on a watched session may take.
PATIENCE_SECONDS = 40
_REPLAYED_HEADERS = ("Content-Type", "Location")

View = Callable[..., HttpResponse]


def new_key() -> str:
    return secrets.token_urlsafe(16)


def key_of(request: HttpRequest) -> str:
    """Empty if it has none. A form that was edited since it was last sent has another key."""
    key = request.headers.get("Idempotency-Key") or request.POST.get(FIELD, "")
    typed = sorted(item for item in request.POST.lists() if item[0] != "csrfmiddlewaretoken")
    return digest_of(ascii((request.user.pk, request.path, key, typed))) if key else ""


def once(view: View) -> View:
    """Only a success is remembered, so a request that was refused can be sent again."""

    @wraps(view)
    def guarded(request: HttpRequest, /, **arguments: Any) -> HttpResponse:
        if not (key := key_of(request)):
            return view(request, **arguments)
        is_form = request.content_type == "multipart/form-data" or request.POST
        body = "" if is_form else request.body.decode(errors="replace")
        receipt = _claim(key, digest_of(body))
        if receipt.status:
            return HttpResponse(receipt.content, status=receipt.status, headers=receipt.headers)
        try:
            response = view(request, **arguments)
        except Exception:
            receipt.delete()
            raise
        _keep(receipt, response)
        return response

    return guarded


def _claim(key: str, body_digest: str) -> Receipt:
    """A new receipt with no status, or the first request's once that has been answered."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        earlier = Receipt.objects.filter(key=key).first()
        if earlier is None:
            if receipt := _create(key, body_digest):
                return receipt
        elif earlier.body_digest != body_digest:
            raise Conflict("This Idempotency-Key was already used for a different request.")
        elif earlier.status:
            return earlier
        else:
            time.sleep(0.05)
    raise Conflict("This was sent before and never answered. Check whether it was done.")


def _create(key: str, body_digest: str) -> Receipt | None:
    try:
        with transaction.atomic():
            Receipt.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
            return Receipt.objects.create(key=key, body_digest=body_digest)
    except IntegrityError:
        return None


def _keep(receipt: Receipt, response: HttpResponse) -> None:
    if response.status_code >= 400:
        receipt.delete()
        return
    receipt.status, receipt.content = response.status_code, response.text
    receipt.headers = {name: response[name] for name in _REPLAYED_HEADERS if name in response}
    receipt.save()
