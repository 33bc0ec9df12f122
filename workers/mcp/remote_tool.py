"""One tool of an MCP server: how it is offered, and the check of a call against its own schema."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Self

import msgspec
from jsonschema import Draft202012Validator, exceptions, validators
from mcp import types
from referencing import Registry

from sessions_app import tool_names
from sessions_app.text import clip, storable, storable_json
from workers.mcp import schemas

MAX_DESCRIPTION_CHARACTERS = 4096
MAX_MISFITS = 100


@dataclass(frozen=True)
class RemoteTool:
    own_name: str
    description: str
    # As the server gave it.
    schema: dict[str, Any]

    @classmethod
    def of(cls, tool: types.Tool) -> Self:
        # Bedrock refuses an empty description.
        description = (tool.description or "").strip() or tool.title or tool.name or "A tool."
        description = storable(clip(description, MAX_DESCRIPTION_CHARACTERS))
        return cls(tool.name, description, tool.input_schema)

    @cached_property
    def _portable(self) -> dict[str, Any]:
        return schemas.portable(self.schema)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Anthropic limits the names of arguments as it does those of tools."""
        plain = self._portable
        renamed = {
            "properties": {
                tool_names.fit(key): value for key, value in plain["properties"].items()
            },
            "required": [tool_names.fit(key) for key in plain["required"]],
        }
        parameters: dict[str, Any] = storable_json(plain | renamed)
        return parameters

    def parse(self, input: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the server takes them."""
        own_keys = {tool_names.fit(key): key for key in self._portable["properties"]}
        arguments = {own_keys.get(key, key): value for key, value in input.items()}
        if storable_json(arguments) != arguments:
            raise msgspec.ValidationError("An argument holds a NUL or half of a surrogate pair")
        misfits = self._misfits(arguments)
        # Models often send null for an option that they mean to leave out.
        refused = {str(misfit.absolute_path[0]) for misfit in misfits if misfit.absolute_path}
        if nulls := {key for key in refused if arguments[key] is None}:
            arguments = {key: value for key, value in arguments.items() if key not in nulls}
            misfits = self._misfits(arguments)
        if misfit := exceptions.best_match(misfits):
            place = f" at `{misfit.json_path}`" if misfit.absolute_path else ""
            raise msgspec.ValidationError(f"{clip(misfit.message, 150)}{place}")
        return arguments

    def _misfits(self, arguments: dict[str, Any]) -> list[exceptions.ValidationError]:
        try:
            return _misfits(self.schema, arguments)
        except Exception:
            # A broken schema fails in any way. The model was given the mended one.
            return _misfits(self._portable, arguments)


def _misfits(schema: dict[str, Any], arguments: Any) -> list[exceptions.ValidationError]:
    dialect = validators.validator_for(schema, default=Draft202012Validator)
    dialect.check_schema(schema)
    # The server judges patterns: they are not Python's, and a slow one would hold every turn up.
    lenient = validators.extend(dialect, {"pattern": lambda *given: None})  # type: ignore[no-untyped-call]
    # With a registry of its own, no `$ref` is fetched from the network.
    return list(islice(lenient(schema, registry=Registry()).iter_errors(arguments), MAX_MISFITS))
