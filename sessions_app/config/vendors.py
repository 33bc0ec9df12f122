"""The vendors' environment variables, as their own SDKs read them.

A vendor's key switches its provider on with no settings file. The same table tells the provider
client where a request goes and which key and headers go with it.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from sessions_app.config.rules import check_url
from sessions_app.config.schema import Protocol, Provider


class Vendor(NamedTuple):
    name: str
    protocol: Protocol
    key_variable: str
    base_url_variable: str
    models: tuple[str, ...]
    # Read only if the first is not set.
    second_key_variable: str = ""
    second_base_url_variable: str = ""
    # Holds lines of `Name: value`.
    custom_headers_variable: str = ""
    # A header's name, and the variable that holds its value.
    header_variables: tuple[tuple[str, str], ...] = ()

    @property
    def key_variables(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.key_variable, self.second_key_variable)))


VENDORS = (
    Vendor(
        "anthropic",
        "anthropic",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        (
            *("claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5"),
            *("claude-sonnet-5-6", "claude-opus-5-6"),
        ),
        second_key_variable="ANTHROPIC_AUTH_TOKEN",
        custom_headers_variable="ANTHROPIC_CUSTOM_HEADERS",
    ),
    Vendor(
        "openai",
        "openai-responses",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna"),
        custom_headers_variable="OPENAI_CUSTOM_HEADERS",
        header_variables=(
            ("openai-organization", "OPENAI_ORG_ID"),
            ("openai-project", "OPENAI_PROJECT_ID"),
        ),
    ),
    Vendor(
        "gemini",
        "gemini",
        "GOOGLE_API_KEY",
        "GOOGLE_GEMINI_BASE_URL",
        ("gemini-3.8-flash", "gemini-3.1-pro-preview"),
        second_key_variable="GEMINI_API_KEY",
    ),
    Vendor(
        "bedrock",
        "bedrock",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        ("global.anthropic.claude-sonnet-5-5", "global.anthropic.claude-opus-5-5"),
        second_base_url_variable="AWS_ENDPOINT_URL",
    ),
)
SECRET_VARIABLES = frozenset(
    name
    for vendor in VENDORS
    for name in (*vendor.key_variables, vendor.custom_headers_variable)
    if name
)
# They say where a request goes and whose account it is for.
ROUTING_VARIABLES = frozenset(
    name
    for vendor in VENDORS
    for name in (vendor.base_url_variable, *dict(vendor.header_variables).values())
)


def providers_from(environ: Mapping[str, str]) -> dict[str, Provider]:
    providers = {}
    for vendor in VENDORS:
        blank = Provider(protocol=vendor.protocol)
        key_variable = _first_set(environ, *vendor.key_variables)
        project = vertex_project(blank, environ)
        if not key_variable and not project:
            continue
        if url := base_url(blank, environ):
            check_url(_base_url_variable(blank, environ), url)
        providers[vendor.name] = Provider(
            protocol=vendor.protocol,
            base_url=url,
            api_key_env=key_variable,
            models=list(vendor.models),
            region=aws_region(environ) if vendor.protocol == "bedrock" else "",
            project=project,
        )
    return providers


def vendor_of(provider: Provider) -> Vendor:
    protocol = "openai-responses" if provider.protocol == "openai-chat" else provider.protocol
    return next(vendor for vendor in VENDORS if vendor.protocol == protocol)


def base_url(provider: Provider, environ: Mapping[str, str] = os.environ) -> str:
    """From the settings or else the environment. Empty means the vendor's own address."""
    return provider.base_url or value_of(environ, _base_url_variable(provider, environ))


def headers(provider: Provider, environ: Mapping[str, str]) -> dict[str, str]:
    """They may hold secrets, so they go only to the address that the same environment names."""
    vendor = vendor_of(provider)
    named = value_of(environ, vendor.base_url_variable)
    if provider.base_url.rstrip("/") not in ("", named.rstrip("/")):
        return {}
    given = {name: value_of(environ, variable) for name, variable in vendor.header_variables}
    lines = value_of(environ, vendor.custom_headers_variable).splitlines()
    custom = (line.split(":", 1) for line in lines if ":" in line)
    return {name: value for name, value in given.items() if value} | {
        name.strip().lower(): value.strip() for name, value in custom
    }


def aws_region(environ: Mapping[str, str]) -> str:
    return value_of(environ, "AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"


def vertex_project(provider: Provider, environ: Mapping[str, str]) -> str:
    """Empty for a provider that is not on Vertex."""
    if provider.project or provider.base_url or provider.protocol != "gemini":
        return provider.project
    switch = value_of(environ, "GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")
    return value_of(environ, "GOOGLE_CLOUD_PROJECT") if switch.lower() in ("1", "true") else ""


def vertex_location(environ: Mapping[str, str]) -> str:
    return value_of(environ, "GOOGLE_CLOUD_LOCATION") or "global"


def gemini_version(environ: Mapping[str, str], beta: str) -> str:
    """`beta` is the beta version's name, which differs between Google's own API and Vertex."""
    chosen = value_of(environ, "GOOGLE_GENAI_API_VERSION")
    # Vertex has no "v1beta", which may have been set for Google's own API.
    return beta if chosen in ("", "beta", "v1beta") else chosen


def value_of(environ: Mapping[str, str], *names: str) -> str:
    """The value of the first variable that is set and not blank."""
    return environ.get(_first_set(environ, *names), "").strip()


def _first_set(environ: Mapping[str, str], *names: str) -> str:
    return next((name for name in names if environ.get(name, "").strip()), "")


def _base_url_variable(provider: Provider, environ: Mapping[str, str]) -> str:
    if vertex_project(provider, environ):
        return "GOOGLE_VERTEX_BASE_URL"
    vendor = vendor_of(provider)
    return _first_set(environ, vendor.base_url_variable, vendor.second_base_url_variable)
