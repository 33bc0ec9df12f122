"""What a model takes, judged by the settings first and otherwise by its name."""

import re

from workers.providers.request import Target

_CLAUDE = re.compile(
    r"claude-(?:(?P<family>[a-z]+)-)?v?(?P<major>\d{1,2})(?!\d)(?:[-.](?P<minor>\d)(?!\d))?"
)
_OPENAI = re.compile(r"(gpt-(?!oss)|chatgpt-|codex-|o\d)")
_MISTRAL = re.compile(r"mistral|mixtral|ministral|magistral|codestral|devstral|pixtral")
# The first version of each family that takes a system message in mid-conversation.
_SYSTEM_MESSAGES_SINCE = {"opus": (4, 8), "fable": (5, 0), "mythos": (5, 0)}


def claude_version(target: Target) -> tuple[int, int] | None:
    found = _CLAUDE.search(target.model.lower())
    return (int(found["major"]), int(found["minor"] or 0)) if found else None


def is_named(target: Target, *names: str) -> bool:
    return any(name in target.model.lower() for name in names)


def is_openai(target: Target) -> bool:
    return _OPENAI.match(target.model.lower()) is not None


def takes_system_messages(target: Target) -> bool:
    provider = target.provider
    if provider.protocol == "gemini":
        return False
    if provider.system_messages is not None:
        return provider.system_messages
    if provider.protocol != "anthropic":
        return provider.protocol != "bedrock" and is_openai(target)
    since = (first for name, first in _SYSTEM_MESSAGES_SINCE.items() if is_named(target, name))
    return (claude_version(target) or (0, 0)) >= next(since, (5, 5))


def is_mistral(target: Target) -> bool:
    return _MISTRAL.search(target.model.lower()) is not None


def wants_results_alone(target: Target) -> bool:
    """These reject a person's words straight after a tool's result."""
    protocol = target.provider.protocol
    if protocol == "bedrock":
        return is_mistral(target) or is_named(target, "llama")
    return is_mistral(target) and protocol == "openai-chat"


def binds_signatures(target: Target) -> bool:
    """Whether a signature may also cover all that came before it. An unknown Claude's may."""
    if version := claude_version(target):
        return version >= (5, 1)
    return target.provider.protocol in ("anthropic", "bedrock")


def asks_for_caching(target: Target, *, by_default: bool) -> bool:
    chosen = target.provider.prompt_caching
    return by_default if chosen is None else chosen


def output_limit(target: Target, thinking_budget: int) -> int:
    """A token limit that the model accepts, and that leaves room to answer after thinking."""
    version = claude_version(target)
    limit = 32_000
    if version is None or version < (3, 7):
        limit = 4096 if version and version < (3, 5) else 8192
    return limit if limit > thinking_budget else thinking_budget + 8192
