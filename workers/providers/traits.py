"""What a model takes, judged by the settings first and otherwise by its name."""

import re

from workers.providers.request import Target

_CLAUDE = re.compile(
    r"claude-(?:(?P<family>[a-z]+)-)?v?(?P<major>\d{1,2})(?!\d)(?:[-.](?P<minor>\d)(?!\d))?"
)
_OPENAI = re.compile(r"(gpt-(?!oss)|chatgpt-|codex-|o\d)")
_MISTRAL = re.compile(r"mistral|mixtral|ministral|magistral|codestral|devstral|pixtral")
_FAMILIES = ("opus", "sonnet", "haiku", "fable", "mythos")
# The most that Claude writes in one reply, from each version on. Opus 4 and 4.1 write half of it.
_OUTPUT_LIMITS = {(4, 6): 128_000, (3, 7): 64_000, (3, 5): 8192, (0, 0): 4096}
# A server that allows less says so, and the limit is lowered.
_UNKNOWN_OUTPUT_LIMIT = 64_000
# The first version of each family that takes a system message in mid-conversation.
_SYSTEM_MESSAGES_SINCE = {"opus": (4, 8), "fable": (5, 0), "mythos": (5, 0)}


def claude_version(target: Target) -> tuple[int, int] | None:
    found = _CLAUDE.search(target.model.lower())
    return (int(found["major"]), int(found["minor"] or 0)) if found else None


def is_claude(target: Target) -> bool:
    """Bedrock's application profiles do not tell their model, and are most often Claude."""
    return is_named(target, "claude", "application-inference-profile") or target.model in _FAMILIES


def is_claude_since(target: Target, version: tuple[int, int]) -> bool:
    """A name with no version is taken for the latest."""
    return is_claude(target) and (claude_version(target) or version) >= version


def is_named(target: Target, *names: str) -> bool:
    return any(name in target.model.lower() for name in names)


def is_openai(target: Target) -> bool:
    return _OPENAI.match(target.model.lower()) is not None


def summarizes_reasoning(target: Target) -> bool:
    return is_openai(target) and not is_named(target, "gpt-3", "gpt-4", "chat")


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
    """The model's own token limit, or one that leaves room to answer after thinking."""
    listed = (most for since, most in _OUTPUT_LIMITS.items() if is_claude_since(target, since))
    limit = next(listed, _UNKNOWN_OUTPUT_LIMIT)
    if is_named(target, "opus") and claude_version(target) in ((4, 0), (4, 1)):
        limit //= 2
    return limit if limit > thinking_budget else thinking_budget + 8192
