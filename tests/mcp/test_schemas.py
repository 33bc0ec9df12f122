"""Whatever schema a server gives, each provider takes what it is offered."""

import json
import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from sessions_app import tool_names
from workers.mcp.remote_tool import RemoteTool

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
KEYWORDS = [
    *("type", "properties", "required", "items", "prefixItems", "anyOf", "oneOf", "allOf", "$ref"),
    *("enum", "const", "minimum", "exclusiveMinimum", "description", "additionalProperties", "a b"),
]
WORDS = ["object", "array", "string", "null", "a b", "#", "#/properties/a b", "\ud800"]
JSON = st.recursive(
    st.sampled_from([*WORDS, True, None, 1, -1.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=12,
)


def tool(**schema):
    return RemoteTool("t", "A tool.", schema)


def nodes(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
    for child in inner + [schema[k] for k in ("items", "additionalProperties") if k in schema]:
        yield from nodes(child)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(top=st.dictionaries(st.sampled_from(KEYWORDS), JSON, max_size=3), inner=JSON)
def test_any_schema_becomes_a_valid_one_in_the_common_keywords(top, inner):
    offered = tool(**{"properties": {"a b": inner}} | top).parameters

    Draft202012Validator.check_schema(offered)
    json.dumps(offered, ensure_ascii=False, allow_nan=False).encode()
    assert list(offered) == ["type", "properties", "required"]
    assert all(re.fullmatch(r"[\w-]{1,64}", key, re.ASCII) for key in offered["properties"])
    for node in nodes(offered):
        assert not node.keys() & {"$ref", "oneOf", "allOf", "const", "exclusiveMinimum"}
        assert set(node.get("required", [])) <= set(node.get("properties", {}))
        assert node.get("type") != "array" or "items" in node


def test_references_are_filled_in_as_far_as_they_do_not_circle():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/n"}, "id": TEXT}}
    schema = {"properties": {"first": {"$ref": "#/$defs/n"}}, "$defs": {"n": node}}
    first = tool(**schema).parameters["properties"]["first"]
    assert first["properties"]["id"] == TEXT
    assert "properties" not in first["properties"]["next"]


def test_references_that_multiply_stay_small():
    levels = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 30} for n in range(9)}
    offered = tool(properties={"a": {"$ref": "#/$defs/0"}}, **{"$defs": levels}).parameters
    assert len(json.dumps(offered)) < 50_000


def test_alternatives_at_the_top_are_offered_together_and_judged_apart():
    either = tool(oneOf=[{"properties": {k: NUMBER}, "required": [k]} for k in ("id", "n")])
    assert either.parameters["properties"] == {"id": NUMBER, "n": NUMBER}
    assert either.parse({"id": 1}) == {"id": 1}
    with pytest.raises(msgspec.ValidationError):
        either.parse({})


def test_null_is_kept_only_where_the_tool_takes_it():
    update = tool(properties={"owner": {"type": ["string", "null"]}, "title": TEXT})
    assert update.parse({"owner": None, "title": None}) == {"owner": None}


def test_a_broken_schema_still_checks_what_it_can():
    broken = tool(properties={"a": NUMBER | {"required": True}, "b": {"$ref": "other.json"}})
    assert broken.parse({"a": 1, "b": 2}) == {"a": 1, "b": 2}
    with pytest.raises(msgspec.ValidationError, match=r"not of type 'integer' at `\$\.a`"):
        broken.parse({"a": "x"})


def test_names_are_valid_and_stay_apart():
    names = [tool_names.of("t", n) for n in ("a_b", "a.b", "a/b", "é", "x" * 99, "x" * 100)]
    assert (names[0], len(set(names))) == ("t__a_b", 6)
    assert all(re.fullmatch(r"t__[A-Za-z0-9_-]{1,61}", name) for name in names)
