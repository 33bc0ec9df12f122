"""The OpenAPI document, and a page made from it that needs no script and no other host."""

import json
import re
from collections import deque
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI

from dashboard.api import event_glossary, glossary
from sessions_app import catalog

PREFIX = "api/v1/"

Schema = dict[str, Any]
# Each word comes with whether it names a shape.
Words = list[tuple[str, bool]]


class Field(NamedTuple):
    name: str
    type: Words
    notes: str


class DocumentedAPI(NinjaAPI):
    def get_root_path(self, path_params: dict[str, Any]) -> str:
        return f"/{PREFIX}"

    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(operation.view_func.__name__)

    def get_openapi_schema(self, **options: Any) -> Any:
        """Tokens are checked around django-ninja, which therefore does not know of them."""
        document = super().get_openapi_schema(**options)
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        for name, shape in document["components"]["schemas"].items():
            for field, schema in shape.get("properties", {}).items():
                if meaning := glossary.meaning(name, field):
                    schema.setdefault("description", meaning)
        return document


def page(request: HttpRequest, api: NinjaAPI) -> HttpResponse:
    document = api.get_openapi_schema()
    shapes: dict[str, Schema] = document["components"]["schemas"]
    routes = [
        _route(path, method, operation, shapes)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]
    in_answers = [route["answer"] for route in routes]
    in_bodies = [field.type for route in routes for field in route["body"] or ()]
    described = _reachable(in_answers, shapes, False) | _reachable(in_bodies, shapes, True)
    context = {
        "routes": routes,
        "shapes": described.items(),
        "events": event_glossary.explained(),
        "base": settings.PUBLIC_URL,
        "model": next(iter(catalog.offered_models()), "provider/name"),
    }
    return render(request, "api/docs.html", context)


def _reachable(types: list[Words], shapes: Schema, is_input: bool) -> dict[str, list[Field]]:
    """Every shape that these types name, and those that its fields name in turn."""
    found: dict[str, list[Field]] = {}
    pending = deque(types)
    while pending:
        for name, is_shape in pending.popleft():
            if is_shape and name not in found:
                found[name] = _fields(shapes[name], shapes, is_input)
                pending += (field.type for field in found[name])
    return found


def _route(path: str, method: str, operation: Schema, shapes: Schema) -> dict[str, Any]:
    status, *errors = sorted(operation["responses"])
    [(media_type, answer)] = operation["responses"][status]["content"].items()
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    return {
        "id": operation["operationId"],
        "method": method.upper(),
        "path": path,
        "short_path": re.sub(r"\{\w+\}", "{id}", path.replace(PREFIX, "")),
        "description": operation["description"],
        "parameters": [
            _field(
                f"{given['name']}{' header' * (given['in'] == 'header')}", given["schema"], shapes
            )
            for given in operation["parameters"]
            if given["in"] != "path"
        ],
        "body": body and _fields(_resolved(body["schema"], shapes), shapes, is_input=True),
        "status": status,
        "answer": _type(answer["schema"], shapes) if answer else [(media_type, False)],
        "errors": errors,
    }


def _fields(shape: Schema, shapes: Schema, is_input: bool) -> list[Field]:
    if not is_input:  # An answer has every field, so defaults say nothing about it.
        return [
            Field(name, _type(schema, shapes), schema.get("description", ""))
            for name, schema in shape["properties"].items()
        ]
    required = shape.get("required", [])
    names = sorted(shape["properties"], key=lambda name: name not in required)
    return [_field(name, shape["properties"][name], shapes, name in required) for name in names]


def _field(name: str, schema: Schema, shapes: Schema, required: bool = False) -> Field:
    notes = ["Required." * required, schema.get("description", "")]
    if schema.get("default") not in (None, ""):
        notes.append(f"By default, {json.dumps(schema['default'])}.")
    return Field(name, _type(schema, shapes), " ".join(filter(None, notes)))


def _type(schema: Schema, shapes: Schema) -> Words:
    if choices := _resolved(schema, shapes).get("enum"):
        return [(" or ".join(map(json.dumps, choices)), False)]
    if "$ref" in schema:
        return [(schema["$ref"].rpartition("/")[2], True)]
    if "anyOf" in schema:
        options = (_type(option, shapes) for option in schema["anyOf"])
        return [word for option in options for word in (("or", False), *option)][1:]
    if "items" in schema:
        return [("list of", False), *_type(schema["items"], shapes)]
    return [(schema.get("format") or schema["type"], False)]


def _resolved(schema: Schema, shapes: Schema) -> Schema:
    [schema] = schema.get("allOf", [schema])
    found: Schema = shapes[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    return found
