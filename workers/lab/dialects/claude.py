"""Rules that Claude keeps both at Anthropic and on Bedrock."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from workers.lab.dialects.base import Encoder, Json, field_names, is_signed, require, sign
from workers.lab.script import Call, Content
from workers.lab.seen import Seen, SeenMessage

MOST_CACHE_MARKS = 4
EAGER_INPUT_BETA = "fine-grained-tool-streaming-2025-05-14"
_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3|(opus|sonnet|haiku)-4(?![-.][6-9](?!\d)))")
_SINCE_OPUS_4_7 = re.compile(r"claude-(opus-4-[78]|[a-z]+-[5-9])")
# The first pattern that matches a model gives its limit.
_OUTPUT_LIMITS = {
    r"claude-3-5": 8192,
    r"claude-3-(?!7)": 4096,
    r"claude-opus-4(-[01]\b|-2025|@)": 32_000,
    _BEFORE_ADAPTIVE_THINKING.pattern: 64_000,
    r"claude-": 128_000,
}


class ClaudeEncoder(Encoder):
    @property
    def hides_reasoning(self) -> bool:
        thinking = _options(self.seen).get("thinking", {})
        if _SINCE_OPUS_4_7.search(self.seen.model):
            return bool(thinking.get("display") != "summarized")
        return "claude-" in self.seen.model and not thinking

    def as_asked(self, part: Content) -> Content:
        """A call's input is held back until it is whole, unless the request says otherwise."""
        if isinstance(part, Call) and "claude-" in self.seen.model and not _is_eager(self.seen):
            return replace(part, chunks=("".join(part.chunks),))
        return super().as_asked(part)


def _options(seen: Seen) -> Json:
    options: Json = seen.body.get("additionalModelRequestFields", seen.body)
    return options


def _is_eager(seen: Seen) -> bool:
    by_beta = EAGER_INPUT_BETA in _options(seen).get("anthropic_beta", ())
    return by_beta or "eager_input_streaming" in field_names(seen.body.get("tools"))


def _prefix(seen: Seen, earlier: Sequence[SeenMessage]) -> object:
    if not seen.rules.prefix_binding:
        return None
    return seen.system, seen.body.get("tools") or seen.body.get("toolConfig"), earlier


def signature(seen: Seen, thought: str, calls_before: int = 0) -> str:
    """It holds only while the block keeps its place among the reply's calls."""
    return sign(seen, thought, calls_before, _prefix(seen, seen.messages))


def require_signature(
    seen: Seen, index: int, thought: str, given: str | None, calls_before: int = 0
) -> None:
    binding = _options(seen).get("thinking", {}).get("block_binding", {})
    droppable = binding.get("prefix_mismatch_behavior") == "drop_block"
    require(
        (given and droppable and seen.rules.prefix_binding)
        or is_signed(seen, given, thought, calls_before, _prefix(seen, seen.messages[:index])),
        f"messages.{index}: Invalid `signature` in `thinking` block",
    )


def require_order(index: int, kinds: Sequence[str], call: str, result: str) -> None:
    require(
        all(kind == result for kind in kinds[: kinds.count(result)]),
        f"messages.{index}: `{result}` blocks must come first",
    )
    require(
        call not in kinds or result not in kinds,
        f"messages.{index}: `{call}` and `{result}` blocks cannot share a message",
    )
    require(
        kinds[-1] not in ("thinking", "redacted_thinking", "reasoningContent"),
        f"messages.{index}: The final block in an assistant message cannot be `thinking`.",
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


def require_thinking_mode(seen: Seen) -> None:
    mode = _options(seen).get("thinking", {}).get("type")
    unknown = _BEFORE_ADAPTIVE_THINKING if mode == "adaptive" else _SINCE_OPUS_4_7
    require(
        mode not in ("adaptive", "enabled") or not unknown.search(seen.model),
        f"thinking.type.{mode} is not supported for this model.",
    )
    prompts = [i for i, m in enumerate(seen.messages) if m.role == "user" and not m.results]
    turn = [m for m in seen.body["messages"][max(prompts, default=0) :] if m["role"] == "assistant"]
    if mode == "enabled" and turn:
        require(
            {"thinking", "data", "reasoningContent"} & set(turn[0]["content"][0]),
            "messages.1.content.0: When `thinking` is enabled, a final `assistant` message must "
            "start with a thinking block.",
        )


def require_output_fits(seen: Seen, asked: int) -> None:
    listed = (limit for name, limit in _OUTPUT_LIMITS.items() if re.search(name, seen.model))
    most = seen.rules.output_limit or next(listed, asked)
    too_many = f"max_tokens: {asked} > {most}, which is the maximum allowed for {seen.model}"
    if seen.protocol == "bedrock":
        too_many = f"The maximum tokens you requested exceeds the model limit of {most}."
    require(asked <= most, too_many)
    window = seen.rules.context_window
    if window and seen.rules.reserves_output and seen.tokens <= window:
        require(
            seen.tokens + asked <= window,
            "input length and `max_tokens` exceed context limit: "
            f"{seen.tokens} + {asked} > {window}",
        )
