"""Providers that need no settings file: the vendor's usual key variable switches each on."""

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


VENDORS = (
    Vendor(
        "anthropic",
        "anthropic",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        ("claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5"),
    ),
    Vendor(
        "openai",
        "openai-responses",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna"),
    ),
    Vendor(
        "gemini",
        "gemini",
        "GEMINI_API_KEY",
        "GOOGLE_GEMINI_BASE_URL",
        ("gemini-3.8-flash", "gemini-3.1-pro-preview"),
    ),
    Vendor(
        "bedrock",
        "bedrock",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        ("global.anthropic.claude-sonnet-5-5", "global.anthropic.claude-opus-5-5"),
    ),
)


def providers_from(environ: Mapping[str, str]) -> dict[str, Provider]:
    switched_on = [vendor for vendor in VENDORS if environ.get(vendor.key_variable, "").strip()]
    return {vendor.name: _provider(vendor, environ) for vendor in switched_on}


def _provider(vendor: Vendor, environ: Mapping[str, str]) -> Provider:
    if base_url := environ.get(vendor.base_url_variable, "").strip():
        check_url(vendor.base_url_variable, base_url)
    region = environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return Provider(
        protocol=vendor.protocol,
        base_url=base_url,
        api_key_env=vendor.key_variable,
        models=list(vendor.models),
        region=region if vendor.protocol == "bedrock" else "",
    )
