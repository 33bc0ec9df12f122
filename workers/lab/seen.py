"""A request as the lab received it, with a view that is the same for every protocol."""

from typing import Any, Literal

from msgspec import Struct, field

from sessions_app.config.schema import Protocol

BYTES_PER_TOKEN = 4


class Rules(Struct, frozen=True, kw_only=True):
    """What one account at the lab demands."""

    key: str = ""
    # An access key id and its secret, which make Bedrock check SigV4.
    aws_keys: tuple[str, str] | None = None
    context_window: int | None = None
    # Off, any signature passes, as when replaying a real provider's traffic.
    own_signatures_only: bool = True
    # Claude's signatures also cover the system prompt, the tools and all earlier messages.
    prefix_binding: bool = False
    websocket: bool = True
    # Fields that this server does not know, at any depth of the request.
    unknown_fields: tuple[str, ...] = ()
    # The most tokens that Claude's protocols may ask for, in place of the model's own figure.
    output_limit: int | None = None
    # Whether the tokens that a request asks for must also fit in `context_window`.
    reserves_output: bool = False


class SeenCall(Struct, frozen=True):
    id: str
    name: str
    input: Any


class SeenResult(Struct, frozen=True):
    id: str
    text: str
    # Never set on OpenAI's protocols, which have no such flag.
    is_error: bool = False


class SeenMessage(Struct):
    """Tool results have the role `user`, whatever the protocol calls them."""

    role: Literal["user", "assistant", "system"]
    texts: list[str] = []
    reasoning: list[str] = []
    calls: list[SeenCall] = []
    results: list[SeenResult] = []


class Seen(Struct, kw_only=True):
    protocol: Protocol
    transport: Literal["sse", "websocket"] = "sse"
    account: str = ""
    rules: Rules = field(default_factory=Rules)
    path: str = ""
    # Names are in lower case.
    headers: dict[str, str] = {}
    # The client's port: equal for requests that shared a connection.
    connection: int = 0
    raw_body: bytes = b""
    body: dict[str, Any] = {}
    # On a WebSocket: the items so far, under the id of the last response that it completed.
    continuable: dict[str, list[dict[str, Any]]] = {}
    model: str = ""
    system: str = ""
    tools: list[str] = []
    messages: list[SeenMessage] = []
    # The script that it chose, and how many requests had chosen that script before.
    marker: str = ""
    number: int = 0
    # Why the lab itself refused it; empty if it did not.
    rejection: str = ""
    finished: bool = False
    hung_up: bool = False

    def __repr__(self) -> str:
        state = self.rejection or ("finished" if self.finished else "open")
        return f"<{self.protocol} request {self.number} for {self.marker!r}: {state}>"

    def texts(self, role: str) -> list[str]:
        return [text for message in self.messages if message.role == role for text in message.texts]

    @property
    def is_warm_up(self) -> bool:
        """It asks for no output, only that a later request may continue it."""
        return self.transport == "websocket" and self.body.get("generate") is False

    @property
    def user_texts(self) -> list[str]:
        return self.texts("user")

    @property
    def calls(self) -> list[SeenCall]:
        return [call for message in self.messages for call in message.calls]

    @property
    def results(self) -> list[SeenResult]:
        return [result for message in self.messages for result in message.results]

    @property
    def step(self) -> int:
        """How many assistant messages follow the first user message that holds the marker."""
        steps, begun = 0, False
        for message in self.messages:
            if message.role == "user":
                begun = begun or any(self.marker in text for text in message.texts)
            steps += begun and message.role == "assistant"
        return steps

    @property
    def tokens(self) -> int:
        return len(self.raw_body) // BYTES_PER_TOKEN
