"""Sends an endpoint's stored messages in order.

Every process has a sender for each endpoint. Only the oldest pending message may be sent, and a
sender claims it by moving its next try into the future, so one process sends at a time and
another takes over if it dies.
"""

import asyncio
import base64
import logging
import os
import threading
import time
from datetime import timedelta
from typing import NamedTuple

import aiohttp
import standardwebhooks
from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.utils import timezone

from sessions_app import outbound
from sessions_app.backoff import backoff_seconds
from sessions_app.config.schema import Webhook
from sessions_app.models import WebhookMessage
from sessions_app.text import clip
from sessions_app.webhooks.messages import endpoint_of

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
TIMEOUT_SECONDS = 10
CLAIM = timedelta(seconds=TIMEOUT_SECONDS * 2)
RETRY_WINDOW = timedelta(days=1)
# An endpoint that rejects one message must not keep the later ones waiting for a day.
MAX_TRIES_WHEN_REJECTED = 3
MAX_RETRY_AFTER_SECONDS = 3600
MAX_RESULT_CHARACTERS = 200
KEEP = timedelta(days=7)
TIDY_EVERY_SECONDS = 3600

State = WebhookMessage.State


class Answer(NamedTuple):
    result: str
    status: int = 0
    retry_after: int = 0

    @property
    def is_rejection(self) -> bool:
        return 300 <= self.status < 500 and self.status not in (408, 429)


def run(hook: Webhook, stopping: threading.Event) -> None:
    if hook.secret_env and not os.environ.get(hook.secret_env):
        return  # Start-up has warned of it. The messages wait for a process that can sign them.
    tidy_at = 0.0
    while not stopping.is_set():
        try:
            if send_next(hook):
                continue
            if time.monotonic() >= tidy_at:
                WebhookMessage.objects.filter(created_at__lt=timezone.now() - KEEP).delete()
                tidy_at = time.monotonic() + TIDY_EVERY_SECONDS
        except (DatabaseError, InterfaceError) as error:
            logger.debug("Webhooks wait for the database: %s", error)
            connection.close()
        except Exception:
            logger.exception("A webhook could not be sent.")
        _release_connection()
        stopping.wait(POLL_SECONDS)


def send_next(hook: Webhook) -> bool:
    """Make one try. False if no message is due, or another process is sending it."""
    now = timezone.now()
    pending = WebhookMessage.objects.filter(endpoint=endpoint_of(hook), state=State.PENDING)
    message = pending.order_by("pk").first()
    if message is None or message.next_try_at > now:
        return False
    tries = message.tries + 1
    unclaimed = pending.filter(pk=message.pk, tries=message.tries)
    if not unclaimed.update(tries=tries, next_try_at=now + CLAIM):
        return False
    _release_connection()

    answer = asyncio.run(_post(hook, message))
    wait = max(backoff_seconds(settings.TURNWATCH.runner, tries), answer.retry_after)
    next_try_at = timezone.now() + timedelta(seconds=wait)
    state = State.DELIVERED if 200 <= answer.status < 300 else State.PENDING
    is_spent = answer.is_rejection and tries >= MAX_TRIES_WHEN_REJECTED
    if state == State.PENDING and (is_spent or next_try_at > message.created_at + RETRY_WINDOW):
        state = State.FAILED
        logger.warning("Gave up on webhook %s after %d tries: %s", message, tries, answer.result)
    claimed = pending.filter(pk=message.pk, tries=tries)
    claimed.update(state=state, next_try_at=next_try_at, last_result=answer.result)
    return True


async def _post(hook: Webhook, message: WebhookMessage) -> Answer:
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
    try:
        async with (
            outbound.client_session(timeout=timeout) as client,
            client.post(
                hook.url,
                data=message.body.encode(),
                headers=_headers(hook, message),
                allow_redirects=False,
            ) as response,
        ):
            hint = response.headers.get("Retry-After", "")[:9]
            wait = min(int(hint), MAX_RETRY_AFTER_SECONDS) if hint.isdecimal() else 0
            return Answer(f"HTTP {response.status}", response.status, wait)
    except outbound.ProxyError as error:
        return Answer(clip(str(error), MAX_RESULT_CHARACTERS))
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Answer(type(error).__name__)  # Its text may quote the address.


def _headers(hook: Webhook, message: WebhookMessage) -> dict[str, str]:
    message_id, now = f"msg_{message.message_id.hex}", timezone.now()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Turnwatch",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
    }
    if hook.secret_env:
        signer = standardwebhooks.Webhook(_key(os.environ[hook.secret_env]))
        headers["webhook-signature"] = signer.sign(message_id, now, message.body)
    return headers


def _key(secret: str) -> bytes:
    """Standard Webhooks writes a secret in base64. Any other text is taken as it stands."""
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    return key or os.fsencode(secret)


def _release_connection() -> None:
    """A pooled connection goes back while we wait. SQLite's is only an open file."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()
