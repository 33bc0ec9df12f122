"""Profiles: named sets of options from the settings, for a session or for a subagent."""

from typing import Any

from django.conf import settings
from msgspec.structs import replace

from sessions_app import catalog
from sessions_app.config.schema import Profile
from sessions_app.models import Session, Turn
from sessions_app.options import OPTIONS, Options
from sessions_app.refusals import Invalid


def require(name: str) -> Profile:
    known: dict[str, Profile] = settings.TURNWATCH.profiles
    if name not in known:
        raise Invalid(catalog.unknown("profile", name, list(known)))
    return known[name]


def options_of(name: str) -> dict[str, Any]:
    """Those that the profile sets. No name sets none."""
    return require(name).options() if name else {}


def for_subagent(parent: Session, turn: Turn) -> Options:
    """Its parent's options, with the model of the turn that starts it."""
    unset = {name: option.default for name, option in OPTIONS.items() if option.about.only_for_root}
    return replace(Options.of(parent), model=turn.model, variant=turn.variant, **unset)
