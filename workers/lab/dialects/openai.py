"""What OpenAI's two protocols share."""

import json
from typing import Any

from sessions_app.values import Usage
from workers.lab.dialects.base import Dialect, Json, Rejected, explain, retry_after
from workers.lab.script import HttpError
from workers.lab.seen import Seen, SeenMessage

_CAUSES = {
    "key": "Incorrect API key provided.",
    "overflow": "Your input exceeds the context window of this model.",
    "quota": "You exceeded your current quota.",
}
_CAUSE_CODES = {"overflow": "context_length_exceeded", "quota": "insufficient_quota"}
_STATUS_CODES = {
    401: "invalid_api_key",
    404: "model_not_found",
    429: "rate_limit_exceeded",
    500: "server_error",
    503: "server_is_overloaded",
    529: "server_is_overloaded",
}


def error_detail(error: HttpError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    if error.status == 429:
        kind = "insufficient_quota" if error.cause == "quota" else "rate_limit_error"
    code = error.code or _CAUSE_CODES.get(error.cause) or _STATUS_CODES.get(error.status)
    return {"message": explain(error, _CAUSES), "type": kind, "param": None, "code": code}


def counts(usage: Usage, prompt: str, completion: str) -> Json:
    cache = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    return {
        f"{prompt}_tokens": usage.total - usage.output,
        f"{prompt}_tokens_details": cache,
        f"{completion}_tokens": usage.output,
        f"{completion}_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total,
    }


def texts(content: Any) -> list[str]:
    if isinstance(content, str):
        return [content]
    found = (part.get("text", part.get("refusal")) for part in content or [])
    return [text for text in found if text is not None]


def arguments(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise Rejected(f"A call's arguments are not valid JSON: {text[:80]!r}") from None


def add_instructions(seen: Seen, content: Any) -> None:
    """Those that open the conversation are its system prompt."""
    if seen.messages:
        seen.messages.append(SeenMessage("system", texts(content)))
    else:
        seen.system += "".join(texts(content))


def results_message(seen: Seen) -> SeenMessage:
    """Neighbouring results are one message of the neutral view."""
    if not (seen.messages and seen.messages[-1].results):
        seen.messages.append(SeenMessage("user"))
    return seen.messages[-1]


class OpenAI(Dialect):
    def refusal(self, error: HttpError) -> tuple[int, dict[str, str], Json]:
        return error.status, retry_after(error), {"error": error_detail(error)}
