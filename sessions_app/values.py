"""Plain values that the workers hand to the record. Nothing here imports Django."""

from typing import Any, Self

from msgspec import Struct

from sessions_app import sentences
from sessions_app.vocabulary import ErrorKind, NotRun, PartType


class Usage(Struct, frozen=True):
    """Billed tokens. `input` leaves out the cache; `output` includes `reasoning`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    def __add__(self, other: Self) -> "Usage":
        return Usage(*(getattr(self, f) + getattr(other, f) for f in self.__struct_fields__))

    @property
    def total(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output


class Failure(Struct, frozen=True):
    kind: ErrorKind
    # The low-level cause, free of secrets. It is for inspection, never for the timeline.
    cause: str = ""
    transient: bool = False
    retry_after: float | None = None
    # Our own sentence, where the kind's usual one would say too little.
    sentence: str = ""
    # The provider's own sentence, free of secrets. Pages quote it after ours.
    quote: str = ""
    # The most tokens that a request may have, where an overflow says so.
    token_limit: int | None = None
    # An option that we added by default and the server rejected. Later requests go without it.
    refused_option: str = ""
    # The server said that it is overloaded, so nothing in the request is to blame.
    server_is_busy: bool = False

    @property
    def message(self) -> str:
        return self.sentence or sentences.ERRORS[self.kind]


class PartDraft(Struct):
    """One part of a reply. A tool call has either `input` or a reason why it cannot run."""

    index: int
    type: PartType
    text: str = ""
    call_id: str = ""
    name: str = ""
    input: dict[str, Any] | None = None
    # The argument text as it came, kept only where it gave no `input`.
    raw_input: str = ""
    input_bytes: int = 0
    not_run: NotRun | None = None
    # What the model is told about `not_run`, beyond the reason itself.
    explanation: str = ""
    # Signatures and the like: opaque JSON that goes back to the reply's origin alone.
    replay: dict[str, Any] = {}
    # A sentence for each slip that was put right. They are stored on the attempt.
    findings: list[str] = []


class Exchange(Struct):
    """What crossed the wire in one attempt, with every secret removed."""

    transport: str = "sse"
    url: str = ""
    request_headers: dict[str, str] = {}
    request_body: bytes = b""
    status: int | None = None
    response_headers: dict[str, str] = {}
    request_id: str = ""
    # The start and the end of the response; `response_bytes` counts all of it.
    response_head: bytes = b""
    response_tail: bytes = b""
    response_bytes: int = 0
    ended_normally: bool = False
    first_byte_seconds: float | None = None
    first_output_seconds: float | None = None
    # What was changed to suit the provider, such as "system_note_as_user_text".
    fallbacks: list[str] = []


class ToolResult(Struct, frozen=True):
    ok: bool
    output: str
    # A few words for the card: "exit 2", "timed out after 30 s", "12 matches".
    summary: str = ""
    exit_code: int | None = None
    diff: str = ""
    # The file that the call read or changed, relative to the workspace, and its SHA-256 afterwards.
    path: str = ""
    digest: str = ""
    blocked_hosts: list[str] = []
    # No answer came, as from an MCP server that died, so what the call did is unknown.
    is_cut_off: bool = False
