"""Claude's output limit and thinking, which are the same at Anthropic, on Bedrock and on Vertex."""

from workers.providers import traits
from workers.providers.defaults import Default
from workers.providers.encoders import blocks
from workers.providers.history import Answer, History, Prompt
from workers.providers.options import body_options
from workers.providers.wire_json import Json, count, dig

# Bedrock keeps the model's own fields under this key.
MODEL_FIELDS = "additionalModelRequestFields"
THINKING_BUDGET = 16_000
SMALLEST_BUDGET = 1024
# Claude rejects these beside thinking.
_NOT_WITH_THINKING = (
    "temperature",
    "top_k",
    "top_p",
    "topP",
    "tool_choice",
    "toolChoice",
    "reasoning_config",
)


def output_limit(history: History) -> int:
    options = body_options(history.target)
    if chosen := count(options, "max_tokens") or count(options, "inferenceConfig", "maxTokens"):
        return chosen
    budget = count(_model_fields(options), "thinking", "budget_tokens")
    own = traits.output_limit(history.target, budget)
    return max(history.defaults.output_limit(own), budget + 1)


def thinking(history: History, limit: int) -> Json:
    """The fields that make the model's reasoning visible."""
    target, defaults = history.target, history.defaults
    asked: Json = {}
    if traits.is_claude_since(target, (3, 7)) and not defaults.is_set(*_NOT_WITH_THINKING):
        budget = min(THINKING_BUDGET, limit // 2)
        if traits.is_claude_since(target, (4, 6)):
            asked = {"type": "adaptive"}
        elif budget >= SMALLEST_BUDGET:
            asked = {"type": "enabled", "budget_tokens": budget}
    if asked and not defaults.allow(Default.THINKING):
        asked = {}
    mode = asked.get("type") or dig(_model_fields(body_options(target)), "thinking", "type")
    # Earlier models summarize their thinking without being asked.
    is_hidden = mode in ("adaptive", "enabled") and traits.is_claude_since(target, (4, 7))
    if is_hidden and defaults.allow(Default.THINKING_DISPLAY):
        asked["display"] = "summarized"
    return {"thinking": asked} if asked else {}


def drop_unusable_budget(body: Json, history: History) -> None:
    """With a thinking budget, the calls since the last prompt must have begun with thinking.

    They have not if another model made them, or if their signatures were dropped.
    """
    fields = _model_fields(body)
    if dig(fields, "thinking", "type") != "enabled" or not traits.is_claude(history.target):
        return
    first = None
    for turn in history.turns:
        if isinstance(turn, Prompt) and not turn.results:
            first = None
        elif isinstance(turn, Answer):
            first = first or turn
    if first and not blocks.opens_with_thinking(first):
        history.fall_back("thinking_off_until_next_prompt")
        rest = {key: value for key, value in fields.items() if key != "thinking"}
        if MODEL_FIELDS in body:
            body[MODEL_FIELDS] = rest
        else:
            del body["thinking"]


def _model_fields(body: Json) -> Json:
    fields = body.get(MODEL_FIELDS)
    return fields if isinstance(fields, dict) else body
