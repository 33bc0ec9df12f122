"""The settings in force, as a page may show them: with no key, login, query or argument."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings

from dashboard.access.roles import Role
from dashboard.pages.fragments import Fragment, render
from sessions_app.config import loading, vendors
from sessions_app.config.schema import Config, McpServer, Profile, Provider
from sessions_app.mirrors import servers
from sessions_app.models import Worker
from sessions_app.setup import editing, finding, reloading
from sessions_app.snapshot import one_moment

PROTOCOLS = {
    "anthropic": "Anthropic",
    "openai-responses": "OpenAI",
    "gemini": "Google Gemini",
    "bedrock": "Amazon Bedrock",
    "openai-chat": "OpenAI-compatible server",
}


@dataclass(frozen=True)
class ProviderRow:
    name: str
    kind: str
    address: str
    key: str
    models: list[str]
    version: str
    is_from_environment: bool

    @classmethod
    def of(cls, name: str, provider: Provider) -> "ProviderRow":
        key = f"key in {provider.api_key_env}" if provider.api_key_env else "no key of its own"
        return cls(
            name,
            PROTOCOLS[provider.protocol],
            host_of(vendors.base_url(provider)),
            "saved key" if provider.api_key_sealed else key,
            provider.models,
            editing.version_of(provider),
            vendors.providers_from(os.environ).get(name) == provider,
        )


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def public_address(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=host_of(url), query="", fragment="").geturl()


@one_moment()
def fragments() -> list[Fragment]:
    config: Config = settings.TURNWATCH
    given = loading.watches_from(os.environ)
    statuses = {status.name: status for status in servers.statuses()}
    reports = list(Worker.objects.alive().values_list("mcp_servers", flat=True))
    states = [state for report in reports for state in report or ()]
    contexts: dict[str, dict[str, object]] = {
        "file": {
            "state": reloading.state,
            "path": reloading.path(),
            "warnings": loading.warnings_about(config, os.environ),
        },
        "providers": {"rows": [ProviderRow.of(*each) for each in config.providers.items()]},
        "watches": {
            "rows": [(statuses.get(watch.name), watch in given) for watch in config.watch],
            "found": finding.unwatched(),
        },
        "mcp": {"rows": [_mcp_row(*each, states) for each in config.mcp.items()]},
        "profiles": {"rows": [_profile_row(*each) for each in config.profiles.items()]},
    }
    read_only = editing.why_read_only()
    return [
        Fragment(name, render(f"setup/{name}.html", Role.ADMIN, read_only=read_only, **context))
        for name, context in contexts.items()
    ]


def _profile_row(name: str, profile: Profile) -> tuple[str, str, list[tuple[str, str]]]:
    options = profile.options().items()
    return name, profile.description, [(option, _in_words(value)) for option, value in options]


def _in_words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _mcp_row(name: str, server: McpServer, states: list[dict[str, object]]) -> dict[str, object]:
    """Down on any worker is down."""
    own = sorted((each for each in states if each["name"] == name), key=lambda s: not s["fault"])
    place = host_of(server.url) if server.url else server.command[0]
    return {"name": name, "place": place, "state": own[0] if own else None}
