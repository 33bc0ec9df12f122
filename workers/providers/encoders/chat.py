"""OpenAI Chat Completions, kept to what compatible servers also accept."""

from sessions_app.vocabulary import PartType
from workers.providers import traits
from workers.providers.defaults import Default
from workers.providers.encoders import gemini
from workers.providers.history import Answer, History, Prompt, arguments_text, labelled_result
from workers.providers.request import Called, Target, ToolSpec
from workers.providers.wire_json import Json


def encode(history: History) -> Json:
    target = history.target
    body: Json = {"model": target.model, "stream": True}
    if history.defaults.allow(Default.STREAM_USAGE):
        body["stream_options"] = {"include_usage": True}
    body |= cache_key(history)
    if _claude_on_openrouter(target) and history.asks_for_caching(by_default=True):
        body["cache_control"] = {"type": "ephemeral"}
    if history.tools:
        body["tools"] = [{"type": "function", "function": function(t)} for t in history.tools]
    messages: list[Json] = [{"role": "system", "content": history.system}] if history.system else []
    for turn in history.turns:
        messages += [_answer(turn, history)] if isinstance(turn, Answer) else _prompt(turn)
    return {**body, "messages": messages}


def cache_key(history: History) -> Json:
    """Sent to OpenAI's models alone, since some servers reject a field that they do not know."""
    by_default = traits.is_openai(history.target)
    wanted = history.conversation and history.asks_for_caching(by_default=by_default)
    return {"prompt_cache_key": history.conversation} if wanted else {}


def function(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def words(prompt: Prompt, note_role: str) -> list[Json]:
    by_role = (("user", prompt.texts), (note_role, prompt.notes))
    return [{"role": role, "content": "\n\n".join(texts)} for role, texts in by_role if texts]


def _claude_on_openrouter(target: Target) -> bool:
    return traits.is_named(target, "claude") and "openrouter.ai" in target.provider.base_url


def _prompt(prompt: Prompt) -> list[Json]:
    results = [
        {"role": "tool", "tool_call_id": call.call_id, "content": labelled_result(call)}
        for call in prompt.results
    ]
    return [*results, *words(prompt, "system")]


def _answer(answer: Answer, history: History) -> Json:
    target = history.target
    texts = [part.text for part in answer.said if part.type is not PartType.REASONING]
    thoughts = [part for part in answer.said if part.type is PartType.REASONING]
    message: Json = {"role": "assistant", "content": "\n\n".join(texts) or None}
    if details := [each for part in thoughts for each in part.replay.get("details", ())]:
        message["reasoning_details"] = details
    plain = "".join(part.text for part in thoughts if part.replay.get("field"))
    returned = plain or _reasoning_stand_in(answer, history)
    if returned is not None and history.defaults.allow(Default.REASONING_CONTENT):
        message["reasoning_content"] = returned
    if not answer.calls:
        return message
    signatures = [call.replay.get("signature") for call in answer.calls]
    if target.model.startswith("gemini-") and gemini.demands_signatures(target):
        signatures[0] = signatures[0] or gemini.UNSIGNED
    return {**message, "tool_calls": list(map(_call, answer.calls, signatures))}


def _reasoning_stand_in(answer: Answer, history: History) -> str | None:
    """Some models want `reasoning_content` even in a message that another model wrote."""
    if traits.is_named(history.target, "deepseek") and history.tools:
        return ""
    return " " if answer.calls and traits.is_named(history.target, "kimi", "mimo") else None


def _call(call: Called, signature: str | None) -> Json:
    called = {"name": call.name, "arguments": arguments_text(call)}
    encoded: Json = {"id": call.call_id, "type": "function", "function": called}
    if signature:
        encoded["extra_content"] = {"google": {"thought_signature": signature}}
    return encoded
