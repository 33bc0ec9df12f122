"""Checks on what people send, made before anything is stored."""

import math
from enum import StrEnum

from sessions_app import catalog
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Invalid, TooLarge
from sessions_app.text import clip, storable

MAX_PROMPT_BYTES = 1024 * 1024
MAX_TITLE_CHARACTERS = 200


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


def require_budget(budget: float | None) -> float | None:
    if budget is not None and not (math.isfinite(budget) and budget > 0):
        raise Invalid("budget_usd must be a number above zero.")
    return budget


def switch_model(session: Session, model: str | None, variant: str | None) -> None:
    """None keeps what the session has, except that a variant does not cross providers."""
    model = model or session.model
    if variant is None:
        same_provider = model.partition("/")[0] == session.model.partition("/")[0]
        variant = session.variant if same_provider else ""
    catalog.require_provider(model, variant)
    session.model, session.variant = model, variant
