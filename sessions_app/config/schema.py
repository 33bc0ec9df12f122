"""The shape of turnwatch.toml. The running one is `django.conf.settings.TURNWATCH`."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from sessions_app.vocabulary import (
    Approvals,
    Isolation,
    OnInterrupt,
    OnSubagentDrop,
    Sandbox,
    Source,
)

Protocol = Literal["anthropic", "bedrock", "gemini", "openai-chat", "openai-responses"]
Seconds = Annotated[float, Meta(gt=0, le=31_536_000)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(gt=0)]
Dollars = Annotated[float, Meta(ge=0, le=1_000_000)]
# A server may need these, but they are not its own, and commands would break without them.
_ORDINARY = re.compile(
    r"|HOME|LANG|LC_\w+|LOGNAME|NODE_EXTRA_CA_CERTS|PATH|SHELL|SSL_CERT_\w+|TERM|TMPDIR|TZ|USER"
    r"|XDG_\w+|(?i:(https?|all|no)_proxy)"
)


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Variant(Table, frozen=True):
    body: dict[str, Any] = {}
    headers: dict[str, str] = {}


class Price(Table, frozen=True):
    """US dollars per million tokens. A cache price that is left out is the input price."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class Provider(Table, frozen=True):
    protocol: Protocol
    # Empty means the vendor's own address.
    base_url: str = ""
    api_key_env: str = ""
    # The header that carries the bare key, where it is not the protocol's usual one.
    api_key_header: str = ""
    models: list[str] = []
    transport: Literal["sse", "websocket"] = "sse"
    region: str = ""
    # With "gemini" or "anthropic", a project selects Vertex, and `region` is its location.
    project: str = ""
    context_window: Positive | None = None
    headers: dict[str, str] = {}
    body: dict[str, Any] = {}
    lenient_finish: bool = False
    # Whether the models take a system message in mid-conversation. Unset: judged by their name.
    system_messages: bool | None = None
    # Whether to ask for prompt caching. Unset: wherever the model is known to take it.
    prompt_caching: bool | None = None
    variants: dict[str, Variant] = {}
    prices: dict[str, Price] = {}
    # The vendor whose listed prices and windows apply at this `base_url`, such as "anthropic".
    priced_as: str = ""
    # A key that was typed into Settings. See `sessions_app.setup.keys`.
    api_key_sealed: str = ""


class Prices(Table, frozen=True):
    # Whether to fetch a newer price list every hour. An empty `url` is genai-prices' own.
    refresh: bool = False
    url: str = ""


class Runner(Table, frozen=True):
    retry_window_seconds: Seconds = 1800
    max_attempts: Positive | None = None
    backoff_seconds: Seconds = 1.0
    idle_timeout_seconds: Seconds = 300
    lease_seconds: Seconds = 10
    max_resumes: Count = 3
    max_steps: Positive = 200
    max_depth: Count = 3
    stalled_seconds: Seconds = 120
    shutdown_grace_seconds: Seconds = 20
    thinking_timeout_seconds: Seconds = 1800
    max_tree_sessions: Positive = 2000


class Tools(Table, frozen=True):
    workspace_roots: list[str] = field(default_factory=lambda: ["~/projects"])


class SandboxSettings(Table, frozen=True):
    # "host" or "host:port". A leading "*." stands for any subdomain.
    hosts: list[str] = []
    readable: list[str] = []
    writable: list[str] = []


class McpServer(Table, frozen=True):
    # One of these two.
    command: list[str] = []
    url: str = ""
    api_key_env: str = ""
    # The variables that its command is given.
    env: list[str] = []
    # The tools that need no approval.
    read_only: list[str] = []
    # For one call, and for the server to start and list its tools.
    timeout_seconds: Seconds = 300
    start_seconds: Seconds = 30

    def secret_variables(self) -> list[str]:
        return [name for name in (self.api_key_env, *self.env) if not _ORDINARY.fullmatch(name)]


class Profile(Table, frozen=True):
    """The options of `sessions_app.options`. None is not set."""

    # With one, the profile is offered to `task` as a named subagent.
    description: str = ""
    model: str | None = None
    variant: str | None = None
    workspace: str | None = None
    isolation: Isolation | None = None
    sandbox: Sandbox | None = None
    approvals: Approvals | None = None
    on_interrupt: OnInterrupt | None = None
    on_subagent_drop: OnSubagentDrop | None = None
    budget_usd: float | None = None
    copy: list[str] | None = None
    setup: str | None = None
    check: str | None = None
    check_retries: int | None = None
    questions: bool | None = None
    fallback_models: list[str] | None = None
    after: str | None = None
    instructions: str | None = None
    allow: list[str] | None = None
    deny: list[str] | None = None
    tools: list[str] | None = None
    mcp: list[str] | None = None

    def options(self) -> dict[str, Any]:
        values = structs.asdict(self).items()
        return {key: value for key, value in values if value is not None and key != "description"}


class Webhook(Table, frozen=True):
    url: str
    secret_env: str = ""
    events: list[Literal["attention", "finished"]] = field(default_factory=lambda: ["attention"])
    # For chat tools, some of which refuse a message that has other fields.
    text_only: bool = False


class Watch(Table, frozen=True):
    name: str
    # A tool is watched at its server's `url`, or in the folder at `path`.
    url: str = ""
    password_env: str = ""
    kind: str = Source.OPENCODE.value
    path: str = ""
    # The tool's own program, which Resume and Restart run.
    command: list[str] = []
    # Variables that it is given although they are secret, or choose a provider's account.
    env: list[str] = []


class Config(Table, frozen=True):
    providers: dict[str, Provider] = {}
    runner: Runner = field(default_factory=Runner)
    tools: Tools = field(default_factory=Tools)
    webhooks: list[Webhook] = []
    watch: list[Watch] = []
    prices: Prices = field(default_factory=Prices)
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    mcp: dict[str, McpServer] = {}
    profiles: dict[str, Profile] = {}

    def secret_variables(self) -> frozenset[str]:
        keys = [provider.api_key_env for provider in self.providers.values()]
        secrets = [hook.secret_env for hook in self.webhooks]
        passwords = [watch.password_env for watch in self.watch]
        servers = [name for server in self.mcp.values() for name in server.secret_variables()]
        return frozenset(filter(None, [*keys, *secrets, *passwords, *servers]))
