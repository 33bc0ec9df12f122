"""Reads one reply through each vendor's own SDK, as (parts, the raw finish, usage).

The SDKs are slow to import, so each is imported where it is used.
"""

import json
from itertools import groupby

from sessions_app.values import Usage

KEY = "lab-key"
AWS_KEYS = ("AKIALAB", "lab-secret")
ASKED = [{"role": "user", "content": "go"}]


def joined(pieces):
    """Neighbouring pieces of one kind of text are one part."""
    parts = []
    for kind, group in groupby((piece for piece in pieces if piece[1]), lambda piece: piece[0]):
        alike = list(group)
        parts += alike if kind == "tool" else [(kind, "".join(piece[1] for piece in alike))]
    return parts


def anthropic(provider, model):
    from anthropic import Anthropic, AnthropicVertex

    if provider.project:
        place = {"project_id": provider.project, "region": provider.region}
        url = f"{provider.base_url}/v1"
        client = AnthropicVertex(base_url=url, access_token=KEY, max_retries=0, **place)
    else:
        client = Anthropic(base_url=provider.base_url, api_key=KEY, max_retries=0)
    with client, client.messages.stream(model=model, max_tokens=100, messages=ASKED) as stream:
        message = stream.get_final_message()
    parts = []
    for block in message.content:
        match block.type:
            case "tool_use":
                parts.append(("tool", block.name, block.input))
            case "thinking":
                parts.append(("reasoning", block.thinking))
            case "text":
                parts.append(("text", block.text))
    used = message.usage
    usage = Usage(
        used.input_tokens,
        used.cache_read_input_tokens,
        used.cache_creation_input_tokens,
        used.output_tokens,
        used.output_tokens_details.thinking_tokens,
    )
    return parts, message.stop_reason, usage


def bedrock(provider, model, keys=AWS_KEYS):
    import botocore.config
    import botocore.session

    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        region_name=provider.region,
        endpoint_url=provider.base_url,
        aws_access_key_id=keys[0],
        aws_secret_access_key=keys[1],
        config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    messages = [{"role": "user", "content": [{"text": "go"}]}]
    blocks, names = {}, {}
    try:
        events = list(client.converse_stream(modelId=model, messages=messages)["stream"])
    finally:
        client.close()
    for event in events:
        match event:
            case {"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": use}}}:
                names[index] = use["name"]
            case {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}:
                blocks.setdefault(index, []).append(delta)
    parts = []
    for index, deltas in blocks.items():
        if index in names:
            arguments = "".join(delta["toolUse"]["input"] for delta in deltas)
            parts.append(("tool", names[index], json.loads(arguments)))
        else:
            kind = "text" if "text" in deltas[0] else "reasoning"
            parts += joined((kind, d.get("reasoningContent", d).get("text")) for d in deltas)
    used = events[-1]["metadata"]["usage"]
    counters = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")
    return parts, events[-2]["messageStop"]["stopReason"], Usage(*(used[c] for c in counters))


def gemini(provider, model):
    from google.genai import Client
    from google.oauth2.credentials import Credentials

    access = {"api_key": KEY}
    if provider.project:
        access = {"vertexai": True, "project": provider.project, "location": provider.region}
        access["credentials"] = Credentials(KEY)
    with Client(http_options={"base_url": provider.base_url}, **access) as client:
        chunks = list(client.models.generate_content_stream(model=model, contents="go"))
    pieces = [
        ("tool", part.function_call.name, part.function_call.args or {})
        if part.function_call
        else ("reasoning" if part.thought else "text", part.text)
        for chunk in chunks
        for part in chunk.parts or []
    ]
    last, used = chunks[-1], chunks[-1].usage_metadata
    finish = (
        last.candidates[0].finish_reason if last.candidates else last.prompt_feedback.block_reason
    )
    usage = Usage(
        input=used.prompt_token_count - used.cached_content_token_count,
        cache_read=used.cached_content_token_count,
        output=used.candidates_token_count + used.thoughts_token_count,
        reasoning=used.thoughts_token_count,
    )
    return joined(pieces), finish.value, usage


def _openai(provider):
    from openai import OpenAI

    return OpenAI(base_url=provider.base_url, api_key=KEY, max_retries=0)


def _openai_usage(prompt, cache, output, details):
    cached = cache.cached_tokens, cache.cache_write_tokens
    return Usage(prompt - sum(cached), *cached, output, details.reasoning_tokens)


def chat(provider, model):
    from openai.lib.streaming.chat import ChatCompletionStreamState

    state = ChatCompletionStreamState()
    with _openai(provider) as client:
        for chunk in client.chat.completions.create(
            model=model, messages=ASKED, stream=True, stream_options={"include_usage": True}
        ):
            state.handle_chunk(chunk)
    completion = state.current_completion_snapshot
    message, used = completion.choices[0].message, completion.usage
    pieces = [
        ("reasoning", getattr(message, "reasoning_content", None)),
        ("text", message.content),
        ("refusal", message.refusal),
    ]
    for made in message.tool_calls or []:
        pieces.append(("tool", made.function.name, json.loads(made.function.arguments)))
    usage = _openai_usage(
        used.prompt_tokens,
        used.prompt_tokens_details,
        used.completion_tokens,
        used.completion_tokens_details,
    )
    return joined(pieces), completion.choices[0].finish_reason, usage


class InStreamError(Exception):
    """OpenAI's SDK hands a Responses error event over, and raises nothing."""


def _until_terminal(events):
    for event in events:
        if event.type == "error":
            raise InStreamError(event.to_json(warnings=False))
        if event.type in ("response.completed", "response.incomplete"):
            return event.response
    raise InStreamError("no terminal")


def responses(provider, model):
    with _openai(provider) as client:
        if provider.transport == "websocket":
            with client.responses.connect() as connection:
                connection.response.create(model=model, input=ASKED)
                response = _until_terminal(connection)
        else:
            with client.responses.stream(model=model, input=ASKED) as stream:
                response = _until_terminal(stream)
    pieces = []
    for item in response.output:
        match item.type:
            case "function_call":
                pieces.append(("tool", item.name, json.loads(item.arguments)))
            case "reasoning":
                pieces += [("reasoning", part.text) for part in item.summary]
            case "message":
                pieces += [
                    ("refusal", part.refusal) if part.type == "refusal" else ("text", part.text)
                    for part in item.content
                ]
    used, details = response.usage, response.incomplete_details
    usage = _openai_usage(
        used.input_tokens, used.input_tokens_details, used.output_tokens, used.output_tokens_details
    )
    return pieces, details.reason if details else response.status, usage


READERS = {
    "anthropic": anthropic,
    "bedrock": bedrock,
    "gemini": gemini,
    "openai-chat": chat,
    "openai-responses": responses,
}
