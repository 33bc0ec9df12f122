"""Rewrites a tool's JSON Schema in the few keywords that every provider takes.

The result is a guide for the model, and may allow more than the original, which judges the call.
"""

import json
import math
from typing import Any
from urllib.parse import unquote

from sessions_app.text import clip

Schema = dict[str, Any]

MAX_DEPTH = 10
# References can multiply, so a short schema could otherwise become a vast one.
MAX_NODES = 1000
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
# Some provider refuses each of these, or some of its values, so they are put into words.
_IN_WORDS = (
    *("default", "format", "pattern", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "uniqueItems"),
)


def portable(schema: Schema) -> Schema:
    """Always an object with `properties` and `required`, and no alternatives at its top."""
    top = _Rewriter(schema).rewrite(schema, ())
    properties = top.get("properties", {})
    for branch in top.get("anyOf", []):
        for key, value in branch.get("properties", {}).items():
            if (earlier := properties.setdefault(key, value)) != value:
                properties[key] = {"anyOf": [*earlier.get("anyOf", [earlier]), value]}
    return {"type": "object", "properties": properties, "required": top.get("required", [])}


class _Rewriter:
    def __init__(self, root: Schema) -> None:
        self._root, self._nodes = root, 0

    def rewrite(self, node: object, above: tuple[int, ...]) -> Schema:
        if not isinstance(node, dict):
            return {}
        self._nodes += 1
        plain = _leaf(node)
        if id(node) in above or len(above) >= MAX_DEPTH or self._nodes > MAX_NODES:
            return _completed(plain)
        above = (*above, id(node))
        if isinstance(node.get("properties"), dict):
            properties = node["properties"].items()
            plain["properties"] = {
                k: self.rewrite(v, above) for k, v in properties if v is not False
            }
        if isinstance(node.get("additionalProperties"), dict):
            plain["additionalProperties"] = self.rewrite(node["additionalProperties"], above)
        if places := _listed(node.get("prefixItems")) or _listed(node.get("items")):
            plain["items"] = {"anyOf": [self.rewrite(each, above) for each in places]}
        elif "items" in node:
            plain["items"] = self.rewrite(node["items"], above)
        if branches := _listed(node.get("anyOf")) or _listed(node.get("oneOf")):
            plain["anyOf"] = [self.rewrite(each, above) for each in branches]
        plain["required"] = [key for key in _listed(node.get("required")) if isinstance(key, str)]
        for part in (self._target(node.get("$ref")), *_listed(node.get("allOf"))):
            plain = _merged(self.rewrite(part, above), plain)
        return _completed(plain)

    def _target(self, reference: object) -> object:
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        found: Any = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
        return found


def _leaf(node: Schema) -> Schema:
    """The keywords that hold no other schema."""
    plain: Schema = {}
    kinds = [kind for kind in _TYPES if kind in (_listed(node.get("type")) or [node.get("type")])]
    if len(kinds) == 1 or kinds[1:] == ["null"]:
        plain["type"] = kinds[0]
    elif kinds:
        plain["anyOf"] = [_completed({"type": kind}) for kind in kinds]
    if values := [node["const"]] if "const" in node else _listed(node.get("enum")):
        plain["enum"] = values
    plain |= {key: node[key] for key in _COUNTS if type(node.get(key)) is int and node[key] >= 0}
    for key in ("minimum", "maximum"):
        if type(node.get(key)) is int or (
            type(node.get(key)) is float and math.isfinite(node[key])
        ):
            plain[key] = node[key]
    said = node.get("description") if isinstance(node.get("description"), str) else ""
    rules = [
        f"({key}: {clip(json.dumps(node[key], ensure_ascii=False), 200)})"
        for key in _IN_WORDS
        if node.get(key) is not None
    ]
    if description := " ".join([clip(said or "", 2000), *rules]).strip():
        plain["description"] = description
    return plain


def _merged(part: Schema, own: Schema) -> Schema:
    merged = part | own
    if "properties" in merged:
        merged["properties"] = part.get("properties", {}) | own.get("properties", {})
    return merged | {"required": [*part.get("required", []), *own.get("required", [])]}


def _completed(plain: Schema) -> Schema:
    """OpenAI refuses an array with no `items`, and Gemini a required name that is not described."""
    if plain.get("type") == "array":
        plain.setdefault("items", {})
    if "properties" in plain and "anyOf" not in plain:
        plain.setdefault("type", "object")
    described = plain.get("properties", {})
    if required := [key for key in dict.fromkeys(plain.pop("required", [])) if key in described]:
        plain["required"] = required
    return plain


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
