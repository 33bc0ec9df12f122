"""Checks on what people send, made before anything is stored."""

from enum import StrEnum
from typing import Any

from django.db.models import QuerySet

from sessions_app import catalog
from sessions_app.models import Session, Turn
from sessions_app.options import require_budget as require_budget
from sessions_app.refusals import Conflict, Invalid, TooLarge
from sessions_app.text import clip, storable

MAX_PROMPT_BYTES = 1024 * 1024
MAX_TITLE_CHARACTERS = 200
# Of prompts, and of notes, that one session has yet to take up.
MAX_WAITING = 1000


def require_native(session: Session) -> None:
    if session.is_mirror:
        raise Conflict(
            f"This session is a mirror from {session.source}, so Turnwatch does not run it."
        )


def require_text(text: str, what: str = "prompt") -> str:
    if len(text.encode(errors="surrogatepass")) > MAX_PROMPT_BYTES:
        raise TooLarge(f"The {what} is over 1 MiB.")
    if not text.strip():
        raise Invalid(f"The {what} is blank.")
    return storable(text)


def require_title(title: str) -> str:
    title = " ".join(storable(title).split())
    if len(title) > MAX_TITLE_CHARACTERS:
        raise Invalid(f"The title is over {MAX_TITLE_CHARACTERS} characters.")
    return title


def title_from(prompt: str) -> str:
    return clip(" ".join(prompt.strip().partition("\n")[0].split()), 80)


def require_choice(name: str, value: object, words: type[StrEnum]) -> str:
    if value not in list(words):
        raise Invalid(f"{name} must be one of: {', '.join(words)}.")
    return str(value)


def require_room(waiting: QuerySet[Any], what: str) -> None:
    if waiting.count() >= MAX_WAITING:
        raise Conflict(f"{MAX_WAITING:,} {what} are waiting in this session already.")


def model_after(
    before: Session | Turn, model: str | None = None, variant: str | None = None
) -> tuple[str, str]:
    """None keeps what `before` has, except that a variant does not cross providers."""
    model = model or before.model
    if variant is None:
        same_provider = model.partition("/")[0] == before.model.partition("/")[0]
        variant = before.variant if same_provider else ""
    return model, variant


def require_model(
    before: Session | Turn, model: str | None = None, variant: str | None = None
) -> tuple[str, str]:
    model, variant = model_after(before, model, variant)
    catalog.require_provider(model, variant)
    return model, variant


def switch_model(session: Session, model: str | None, variant: str | None) -> None:
    session.model, session.variant = require_model(session, model, variant)
