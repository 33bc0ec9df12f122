"""The pure pieces of each protocol."""

from collections.abc import Callable
from typing import NamedTuple

from workers.providers.decoders.anthropic import AnthropicDecoder
from workers.providers.decoders.base import Decoder
from workers.providers.decoders.bedrock import BedrockDecoder
from workers.providers.decoders.chat import ChatDecoder
from workers.providers.decoders.gemini import GeminiDecoder
from workers.providers.decoders.responses import ResponsesDecoder
from workers.providers.encoders import anthropic, bedrock, chat, gemini, responses
from workers.providers.framing import AwsEventStream, Framer, ServerSentEvents
from workers.providers.history import History
from workers.providers.wire_json import Json


class WireProtocol(NamedTuple):
    encoder: Callable[[History], Json]
    decoder: type[Decoder]
    framer: Callable[[], Framer] = ServerSentEvents


PROTOCOLS = {
    "anthropic": WireProtocol(anthropic.encode, AnthropicDecoder),
    "bedrock": WireProtocol(bedrock.encode, BedrockDecoder, AwsEventStream),
    "gemini": WireProtocol(gemini.encode, GeminiDecoder),
    "openai-chat": WireProtocol(chat.encode, ChatDecoder),
    "openai-responses": WireProtocol(responses.encode, ResponsesDecoder),
}
