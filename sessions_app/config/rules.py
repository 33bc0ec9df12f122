"""What the schema's types cannot say: the form of a value, and how values fit together."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

from sessions_app.config.errors import WrongValue, suggest
from sessions_app.config.schema import (
    Config,
    McpServer,
    Profile,
    Provider,
    SandboxSettings,
    Variant,
    Watch,
)
from sessions_app.config.shape import join
from sessions_app.config.watching import WATCHED_IN_FOLDERS
from sessions_app.refusals import Invalid
from sessions_app.vocabulary import Source

_NAME = re.compile(r"\w[\w.-]{0,63}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_PLACE = re.compile(r"[a-z0-9][a-z0-9.:-]*")
_ENDPOINTS = ("/chat/completions", "/responses", "/v1/messages")
_ONLY_FOR = {
    "lenient_finish": ("openai-chat",),
    "region": ("bedrock", "gemini", "anthropic"),
    "project": ("gemini", "anthropic"),
}


def check_rules(config: Config) -> None:
    for name, provider in config.providers.items():
        key = join("providers", name)
        _check_name(key, name)
        if name == "demo":
            raise WrongValue(key, "this name is taken by the built-in demo. Choose another.")
        _check_protocol(key, provider)
        _check_provider(key, provider)
    if config.prices.url:
        check_url("prices.url", config.prices.url)
    for index, root in enumerate(config.tools.workspace_roots):
        _check_root(f"tools.workspace_roots[{index}]", root)
    for index, webhook in enumerate(config.webhooks):
        check_url(f"webhooks[{index}].url", webhook.url)
        _check_variable(f"webhooks[{index}].secret_env", webhook.secret_env)
    for index, watch in enumerate(config.watch):
        _check_variable(f"watch[{index}].password_env", watch.password_env)
        _check_source(f"watch[{index}].kind", watch.kind)
        _check_place(f"watch[{index}]", watch)
        if not watch.name.strip():
            raise WrongValue(f"watch[{index}].name", "must not be blank.")
        if any(watch.name == earlier.name for earlier in config.watch[:index]):
            raise WrongValue(f"watch[{index}].name", f"{json.dumps(watch.name)} is used twice.")
    _check_sandbox(config.sandbox)
    for name, server in config.mcp.items():
        _check_server(name, server)
    for name, profile in config.profiles.items():
        _check_profile(name, profile, config)


def check_url(key: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        raise WrongValue(key, "must be an address such as https://HOST or http://HOST:PORT.")


def _check_place(key: str, watch: Watch) -> None:
    unfit: tuple[str, ...]
    if watch.kind in WATCHED_IN_FOLDERS:
        unfit, how = ("url", "password_env"), "in a folder, at its `path`"
        if watch.path:
            _check_root(f"{key}.path", watch.path)
        _check_command(f"{key}.command", watch.command)
        _check_variables(f"{key}.env", watch.env)
    else:
        unfit, how = ("path", "command", "env"), "at its server's `url`"
        check_url(f"{key}.url", watch.url)
    for name in unfit:
        if getattr(watch, name):
            raise WrongValue(f"{key}.{name}", f"{watch.kind} is watched {how}. Leave this out.")


def _check_command(key: str, command: list[str]) -> None:
    if command and (not command[0].strip() or "\0" in "".join(command)):
        raise WrongValue(key, 'takes a program and its arguments, as in ["program", "--flag"].')


def _check_sandbox(sandbox: SandboxSettings) -> None:
    for name in ("readable", "writable"):
        for index, path in enumerate(getattr(sandbox, name)):
            _check_root(f"sandbox.{name}[{index}]", path)
    for index, host in enumerate(sandbox.hosts):
        # The tools are imported only for settings that need them, since start-up time counts.
        from sessions_app.tools.sandbox import hosts

        try:
            hosts.parse(host)
        except ValueError:
            form = '"HOST" or "HOST:PORT", with no scheme or path, and "*." only at the start'
            raise WrongValue(f"sandbox.hosts[{index}]", f"must be {form}.") from None


def _check_server(name: str, server: McpServer) -> None:
    from sessions_app.tool_names import SEPARATOR, SERVER_NAME

    key = join("mcp", name)
    if not SERVER_NAME.fullmatch(name):
        form = 'up to 32 ASCII letters and digits, from a letter on, with single "_" or "-" between'
        raise WrongValue(key, f"a server's name is {form}.")
    if bool(server.command) == bool(server.url):
        raise WrongValue(key, "needs either a command or a url.")
    if server.url:
        check_url(f"{key}.url", server.url)
        if server.env:
            raise WrongValue(f"{key}.env", "is for a command. A url takes api_key_env.")
    elif server.api_key_env:
        raise WrongValue(f"{key}.api_key_env", "is for a url. List a command's variables in env.")
    _check_command(f"{key}.command", server.command)
    _check_variable(f"{key}.api_key_env", server.api_key_env)
    _check_variables(f"{key}.env", server.env)
    for index, tool in enumerate(server.read_only):
        if tool.startswith(name + SEPARATOR):
            raise WrongValue(f"{key}.read_only[{index}]", f'leave off "{name}{SEPARATOR}".')


def _check_profile(name: str, profile: Profile, config: Config) -> None:
    from sessions_app.options import checks, resolve
    from sessions_app.options.together import require_consistent

    key = join("profiles", name)
    _check_name(key, name)
    for model in filter(None, [profile.model, *(profile.fallback_models or ())]):
        provider, _, bare = model.partition("/")
        if not (provider and bare.strip()):
            raise WrongValue(key, f'a model is written "provider/name", not {json.dumps(model)}.')
    if profile.workspace:
        _check_root(f"{key}.workspace", profile.workspace)
    try:
        checks.text("description", profile.description)
        require_consistent(resolve(profile.options()), config.mcp)
    except Invalid as refusal:
        raise WrongValue(key, str(refusal)) from None


def _check_protocol(key: str, provider: Provider) -> None:
    if provider.transport == "websocket" and provider.protocol != "openai-responses":
        raise WrongValue(f"{key}.transport", '"websocket" needs protocol = "openai-responses".')
    for name, protocols in _ONLY_FOR.items():
        if getattr(provider, name) and provider.protocol not in protocols:
            needed = " or ".join(map(json.dumps, protocols))
            raise WrongValue(f"{key}.{name}", f"this setting needs protocol = {needed}.")
    if provider.protocol == "anthropic" and provider.region and not provider.project:
        raise WrongValue(f"{key}.region", "this setting needs a project, which selects Vertex.")
    for name in ("region", "project"):
        if (place := getattr(provider, name)) and not _PLACE.fullmatch(place):
            raise WrongValue(f"{key}.{name}", "takes lower-case letters, digits and hyphens.")


def _check_provider(key: str, provider: Provider) -> None:
    if provider.base_url:
        check_url(f"{key}.base_url", provider.base_url)
    for endpoint in _ENDPOINTS:
        if provider.base_url.rstrip("/").endswith(endpoint):
            raise WrongValue(f"{key}.base_url", f'leave off "{endpoint}", which Turnwatch adds.')
    _check_variable(f"{key}.api_key_env", provider.api_key_env)
    if provider.api_key_env and provider.api_key_sealed:
        raise WrongValue(f"{key}.api_key_env", "a key is saved too. Keep this or api_key_sealed.")
    if provider.api_key_header and not _HEADER_NAME.fullmatch(provider.api_key_header):
        raise WrongValue(f"{key}.api_key_header", "is not a valid header name.")
    for index, model in enumerate(provider.models):
        if not model.strip() or not model.isprintable():
            raise WrongValue(f"{key}.models[{index}]", "must be a model's name.")
    _check_additions(key, provider)
    for name, variant in provider.variants.items():
        variant_key = join(f"{key}.variants", name)
        _check_name(variant_key, name)
        _check_additions(variant_key, variant)


def _check_additions(key: str, source: Provider | Variant) -> None:
    for name, value in source.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise WrongValue(join(f"{key}.headers", name), "is not a valid header name.")
        if not value.isprintable():
            raise WrongValue(join(f"{key}.headers", name), "must be one line of text.")
    try:
        json.dumps(source.body, allow_nan=False)
    except (TypeError, ValueError):
        raise WrongValue(f"{key}.body", "JSON has no dates, nan or inf. Quote them.") from None


def _check_name(key: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise WrongValue(key, 'a name is up to 64 letters, digits, "_", "." and "-".')


def _check_variable(key: str, name: str) -> None:
    if name and not _VARIABLE.fullmatch(name):
        raise WrongValue(key, "takes the name of an environment variable, not its value or a $.")


def _check_variables(key: str, names: list[str]) -> None:
    for index, name in enumerate(names):
        _check_variable(f"{key}[{index}]", name or " ")


def _check_source(key: str, name: str) -> None:
    others = [source.value for source in Source if source is not Source.NATIVE]
    if name not in others:
        raise WrongValue(key, f"{json.dumps(name)} is not known. {suggest(name, others)}")


def _check_root(key: str, root: str) -> None:
    try:
        absolute = "\0" not in root and Path(root).expanduser().is_absolute()
    except RuntimeError:
        absolute = False
    if not absolute:
        raise WrongValue(key, f"{json.dumps(root)} must be an absolute path, or start with ~/.")
