"""Profiles: named sets of options from the settings, for a session or for a subagent."""

from typing import Any

from django.conf import settings
from msgspec.structs import replace

from sessions_app import catalog, options, rules, tool_names, toolsets
from sessions_app.config.schema import Profile
from sessions_app.models import Session, Turn
from sessions_app.options import INHERITED, Options
from sessions_app.refusals import Invalid
from sessions_app.tools import ask
from sessions_app.vocabulary import Approvals, Isolation, Sandbox

# What a subagent's profile sets as it likes, since none of it is a right.
_FREE = ("model", "variant", "fallback_models", "on_interrupt", "on_subagent_drop")


def require(name: str) -> Profile:
    known: dict[str, Profile] = settings.TURNWATCH.profiles
    if name not in known:
        raise Invalid(catalog.unknown("profile", name, list(known)))
    return known[name]


def options_of(name: str) -> dict[str, Any]:
    """Those that the profile sets. No name sets none."""
    return require(name).options() if name else {}


def default_model(name: str) -> str:
    """For a `run` that names none: the profile's, or else the first that is set up."""
    if model := options_of(name).get("model") or next(iter(catalog.offered_models()), ""):
        return str(model)
    raise Invalid("No model is set up. Set a provider's key, or pass --model provider/name.")


def subagents() -> dict[str, str]:
    """The descriptions of those that `task` can name."""
    known: dict[str, Profile] = settings.TURNWATCH.profiles
    return {name: one.description.strip() for name, one in known.items() if one.description.strip()}


def for_subagent(parent: Session, turn: Turn, name: str = "") -> Options:
    """Its parent's options and the turn's model, then the profile's where they give no right."""
    above = Options.of(parent)
    taken = {key: getattr(above, key) for key in INHERITED}
    inherited = Options(model=turn.model, variant=turn.variant, **taken)
    if not name:
        return inherited
    if name not in subagents():
        raise Invalid(catalog.unknown("subagent profile", name, list(subagents())))
    profile = require(name)
    if profile.isolation == Isolation.BRANCH and parent.isolation != Isolation.BRANCH:
        raise Invalid(f"{name} works only on a branch of its own, and this session has none.")
    own = {key: value for key, value in profile.options().items() if key in _FREE}
    child = options.resolve(own, {key: getattr(inherited, key) for key in _FREE})
    catalog.require_provider(child.model, child.variant)
    chosen = {key: getattr(child, key) for key in _FREE}
    return replace(inherited, profile=name, **chosen, **_rights(inherited, profile))


def within_reach(allow: list[str], parent: Session | Options) -> list[str]:
    """Those of these rules whose commands the parent, too, would run without asking."""
    if parent.approvals == Approvals.AUTO:
        return allow
    return [rule for rule in allow if rules.allows(parent.allow, rule)]


def _rights(parent: Options, profile: Profile) -> dict[str, Any]:
    """For each right, the narrower of the two."""
    may_ask = profile.tools is None or ask.TOOL.name in profile.tools
    may_ask = may_ask if profile.questions is None else profile.questions
    rights: dict[str, Any] = {
        "approvals": Approvals.ASK if profile.approvals == Approvals.ASK else parent.approvals,
        "sandbox": Sandbox.ON if profile.sandbox == Sandbox.ON else parent.sandbox,
        "questions": parent.questions and may_ask,
        "allow": parent.allow if profile.allow is None else within_reach(profile.allow, parent),
        "deny": list(dict.fromkeys([*parent.deny, *(profile.deny or ())])),
        "instructions": "\n\n".join(filter(None, [parent.instructions, profile.instructions])),
    }
    if profile.tools is not None or profile.mcp is not None:
        above = toolsets.allowed(parent)
        own = toolsets.allowed(Options(tools=profile.tools, mcp=profile.mcp))
        both = [
            name
            for name in dict.fromkeys([*own, *above])
            if tool_names.is_among(name, own) and tool_names.is_among(name, above)
        ]
        rights |= {"tools": both, "mcp": sorted(set(map(tool_names.server_of, both)) - {""})}
    return rights
