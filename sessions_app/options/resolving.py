"""From what people gave to a session's options, and from those to words."""

from collections.abc import Mapping
from typing import Any

import msgspec

from sessions_app.options.about import Option
from sessions_app.options.declared import OPTIONS, POLICIES, Options
from sessions_app.refusals import Invalid
from sessions_app.text import clip


def resolve(given: Mapping[str, object], profile: Mapping[str, object] | None = None) -> Options:
    """What is given wins over the profile, and the profile over the defaults.

    Leave out what nobody chose: None is a choice, such as no budget.
    """
    chosen, preset = checked(given), checked(profile or {})
    if "model" in chosen and _provider(chosen) != _provider(preset):
        preset.pop("variant", None)
    return Options(**preset | chosen)


def checked(given: Mapping[str, object]) -> dict[str, Any]:
    """Without the empty text that chooses nothing."""
    return {
        name: value
        for name, value in _checked(given, OPTIONS).items()
        if value != "" or OPTIONS[name].about.may_be_empty
    }


def checked_policies(given: Mapping[str, object]) -> dict[str, Any]:
    """Changes to a session that exists, as plain values."""
    return {name: msgspec.to_builtins(value) for name, value in _checked(given, POLICIES).items()}


def stated(view: object) -> list[tuple[str, str]]:
    """As the session's page lists them. Of those that are not a choice of words, only the set."""
    values = ((option, getattr(view, name)) for name, option in OPTIONS.items())
    return [
        (option.about.short_label, _words(option, value))
        for option, value in values
        if option.about.short_label and (option.about.choices or value)
    ]


def _words(option: Option, value: Any) -> str:
    if option.about.choices:
        return option.about.choices[value][1]
    if option.is_list:
        return ", ".join(value)
    return "Yes" if value is True else str(value)


def _provider(values: Mapping[str, Any]) -> str:
    return str(values.get("model", "")).partition("/")[0]


def _checked(given: Mapping[str, object], known: Mapping[str, Option]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - known.keys()):
        raise Invalid(f"A session has no setting named {clip(unknown[0], 80)!r}.")
    return {name: known[name].checked(value) for name, value in given.items()}
