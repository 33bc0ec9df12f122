"""Writes a provider as it stands in turnwatch.toml."""

import json
from typing import Any

import msgspec

from sessions_app.config.schema import Provider


def provider_toml(name: str, provider: Provider) -> str:
    defaults = msgspec.to_builtins(Provider(protocol=provider.protocol))
    lines = [
        f"{key} = {_toml(value)}\n"
        for key, value in msgspec.to_builtins(provider).items()
        if key == "protocol" or value != defaults[key]
    ]
    return f"[providers.{_toml(name)}]\n{''.join(lines)}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(key)} = {_toml(v)}" for key, v in value.items() if v is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
