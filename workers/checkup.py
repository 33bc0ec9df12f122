"""The checks of `turnwatch doctor` that talk to providers and MCP servers, as a worker does."""

import asyncio
from collections.abc import Awaitable

from django.conf import settings
from msgspec.structs import replace

from sessions_app.checkup import Condition, Diagnosis
from sessions_app.config.schema import McpServer, Provider
from sessions_app.values import Failure, PartDraft
from sessions_app.vocabulary import ErrorKind
from workers.providers.client import ProviderClient
from workers.providers.request import Request, Target, UserMessage

SECONDS = 60
# A session too sends a request again without a default option that the model has rejected.
_MOST_REQUESTS = 4


class _Unheard:
    def part_started(self, part: PartDraft) -> None:
        pass

    def text_added(self, index: int, text: str) -> None:
        pass

    def progressed(self) -> None:
        pass


async def of_the_settings(seconds: float | None = None) -> list[Diagnosis]:
    config = settings.TURNWATCH
    checks: list[Awaitable[Diagnosis]] = [
        *(check_mcp_server(name, server) for name, server in config.mcp.items()),
        *(check_provider(name, provider, seconds) for name, provider in config.providers.items()),
    ]
    none = Diagnosis("Providers", Condition.SKIPPED, "There is none. See docs/providers.md.")
    return [*await asyncio.gather(*checks), *([] if config.providers else [none])]


async def check_provider(name: str, provider: Provider, seconds: float | None = None) -> Diagnosis:
    """Sends its first model a real request, of a few tokens."""
    subject = f"Provider {name}"
    if not provider.models:
        return Diagnosis(subject, Condition.SKIPPED, "To have it tried, list one of its `models`.")
    target = Target(name, provider, provider.models[0])
    if failure := await _ask(Request(target, "Be brief.", [UserMessage("Say OK.")]), seconds):
        quote = failure.quote and f'It said: "{failure.quote}"'
        words = (failure.message, quote, _advice(failure, name, provider))
        return Diagnosis(subject, Condition.FAULT, " ".join(filter(None, words)))
    return Diagnosis(subject, Condition.OK, f"{target.model} answered.")


async def _ask(request: Request, seconds: float | None) -> Failure | None:
    client = ProviderClient()
    try:
        async with asyncio.timeout(seconds or SECONDS):
            for _ in range(_MOST_REQUESTS):
                failure = (await client.send(request, _Unheard())).failure
                if not (failure and failure.refused_option):
                    break
                request = replace(request, refused=request.refused | {failure.refused_option})
    except TimeoutError:
        failure = Failure(ErrorKind.TIMEOUT)
    finally:
        await client.close()
    return failure


def _advice(failure: Failure, name: str, provider: Provider) -> str:
    table = f"[providers.{name}]"
    key = f"the key in {provider.api_key_env}" if provider.api_key_env else f"the login of {table}"
    if provider.api_key_sealed:
        key = "the key, and enter it again in Settings"
    advice = {
        ErrorKind.AUTH: f"Check {key}.",
        ErrorKind.QUOTA: "Add credit to the account.",
        ErrorKind.RATE_LIMIT: "Try again later.",
        ErrorKind.UNAVAILABLE: "Try again later.",
        ErrorKind.INVALID_REQUEST: f"Check `models`, `protocol` and `base_url` in {table}.",
    }
    usual = f"Check `base_url` and `protocol` in {table}, and that the server is running."
    return advice.get(failure.kind, usual)


async def check_mcp_server(name: str, server: McpServer) -> Diagnosis:
    """Starts or reaches it, and lists its tools. None is called."""
    from workers.mcp.connection import Connection

    connection = Connection(name, server, on_change=lambda: None)
    try:
        await connection.tried.wait()
        fault, tools = connection.fault, len(connection.tools)
    finally:
        await connection.close()
    subject = f"MCP server {name}"
    if fault:
        advice = f"Check `{'url' if server.url else 'command'}` in [mcp.{name}]."
        return Diagnosis(subject, Condition.FAULT, f"It is down: {fault}. {advice}")
    return Diagnosis(subject, Condition.OK, f"It answers. Tools: {tools:,}.")
