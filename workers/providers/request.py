"""What is asked of a model, in no protocol's terms."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from sessions_app.config.schema import Provider
from sessions_app.vocabulary import PartType


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class UserMessage(Struct, frozen=True):
    """A person's prompt, or words of ours in that role."""

    text: str


class SystemNote(Struct, frozen=True):
    """A system update in mid-conversation."""

    text: str


class Said(Struct, frozen=True):
    """Text, reasoning or a refusal."""

    type: PartType
    text: str
    replay: dict[str, Any] = {}


class Called(Struct, frozen=True):
    """A call with its result, so that no history can hold one without the other."""

    call_id: str
    name: str
    # None where the arguments were cut or malformed: it is never replayed as a runnable call.
    input: dict[str, Any] | None
    result: str
    is_error: bool = False
    replay: dict[str, Any] = {}


class AssistantMessage(Struct, frozen=True):
    parts: Sequence[Said | Called]
    # `Target.origin` of the request that it answered; empty where nothing signed may go back.
    origin: str = ""
    # `Reply.carry` of that reply.
    carry: dict[str, Any] = {}


Message = UserMessage | SystemNote | AssistantMessage


class Target(Struct, frozen=True):
    provider_name: str
    provider: Provider
    model: str
    variant: str = ""

    @property
    def origin(self) -> str:
        return f"{self.provider.protocol}:{self.provider_name}/{self.model}"


class Request(Struct, frozen=True):
    target: Target
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    # The session's id: the prompt cache's key, and the key under which a socket is reused.
    conversation: str = ""
    allow_websocket: bool = True
    idle_timeout_seconds: float = 300
    # How long a model may think while only pings arrive.
    thinking_timeout_seconds: float = 1800
    # Default options that this model has rejected, by their `Failure.refused_option` names.
    refused: frozenset[str] = frozenset()
    # The model's window less this request's size, where both are known. It bounds the reply.
    tokens_left: int | None = None
