"""Rules that Claude keeps both at Anthropic and on Bedrock."""

from collections.abc import Sequence

from workers.lab.dialects.base import Json, is_signed, require, sign
from workers.lab.seen import Seen, SeenMessage

MOST_CACHE_MARKS = 4


def _prefix(seen: Seen, earlier: Sequence[SeenMessage]) -> object:
    if not seen.rules.prefix_binding:
        return None
    return seen.system, seen.tools, earlier


def signature(seen: Seen, thought: str) -> str:
    return sign(seen, thought, _prefix(seen, seen.messages))


def require_signature(seen: Seen, index: int, thought: str, given: str | None) -> None:
    options = seen.body.get("additionalModelRequestFields", seen.body)
    binding = options.get("thinking", {}).get("block_binding", {})
    droppable = binding.get("prefix_mismatch_behavior") == "drop_block"
    require(
        (given and droppable and seen.rules.prefix_binding)
        or is_signed(seen, given, thought, _prefix(seen, seen.messages[:index])),
        f"messages.{index}: Invalid `signature` in `thinking` block",
    )


def require_order(index: int, kinds: Sequence[str], call: str, result: str) -> None:
    """Results lead their message, and nothing follows the calls in theirs."""
    results, calls = kinds.count(result), kinds.count(call)
    require(
        all(kind == result for kind in kinds[:results]),
        f"messages.{index}: `{result}` blocks must come first",
    )
    require(
        all(kind == call for kind in kinds[len(kinds) - calls :]),
        f"messages.{index}: only `{call}` blocks may follow a `{call}` block",
    )


def require_turns(seen: Seen) -> None:
    roles = [message.role for message in seen.messages]
    require(roles[:1] == ["user"], "messages: the first message must have the role `user`")
    require(roles[-1] != "assistant", "messages: the conversation must end with a user message")
    for index, role in enumerate(roles[1:], 1):
        require(
            role != roles[index - 1] or role == "system",
            f"messages.{index}: roles must alternate between `user` and `assistant`",
        )
    ids = [call.id for call in seen.calls]
    require(len(set(ids)) == len(ids), "messages: tool use ids must be unique")
    for index, message in enumerate(seen.messages):
        require(
            all(text.strip() for text in message.texts),
            f"messages.{index}: text content blocks must contain non-whitespace text",
        )
        require(
            all(result.text or not result.is_error for result in message.results),
            f"messages.{index}: a tool result that is an error cannot be empty",
        )


def require_budget(thinking: Json, max_tokens: int | None) -> None:
    if thinking.get("type") == "enabled":
        budget = thinking["budget_tokens"]
        require(budget >= 1024, "thinking.budget_tokens: must be at least 1024")
        require(
            max_tokens is None or budget < max_tokens,
            "`max_tokens` must be greater than `thinking.budget_tokens`",
        )
