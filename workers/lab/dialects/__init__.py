"""Each protocol from the provider's side: what it accepts, and how it answers."""

from sessions_app.config.schema import Protocol
from workers.lab.dialects.anthropic import Anthropic
from workers.lab.dialects.base import Dialect
from workers.lab.dialects.bedrock import Bedrock
from workers.lab.dialects.chat import Chat
from workers.lab.dialects.gemini import Gemini
from workers.lab.dialects.responses import Responses
from workers.lab.script import Finish

DIALECTS: dict[Protocol, Dialect] = {
    "anthropic": Anthropic(),
    "bedrock": Bedrock(),
    "gemini": Gemini(),
    "openai-chat": Chat(),
    "openai-responses": Responses(),
}


def supports(protocol: Protocol, finish: Finish) -> bool:
    return finish == "unknown" or finish in DIALECTS[protocol].encoder.finishes
