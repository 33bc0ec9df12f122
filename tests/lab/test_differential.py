"""The same lab stream, read by a vendor's SDK and by our client, must mean the same."""

import asyncio
from unittest.mock import Mock

import pytest

from sessions_app.values import Usage
from sessions_app.vocabulary import ErrorKind
from tests.lab import vendors
from workers.lab import (
    MODEL,
    TRANSPORTS,
    Lab,
    Rules,
    call,
    error_event,
    http_error,
    reasoning,
    refusal,
    reply,
    text,
)
from workers.providers.client import ProviderClient
from workers.providers.request import Request, Target, UserMessage

pytestmark = pytest.mark.slow

# A Bedrock id with these characters is percent-encoded twice when it is signed.
BEDROCK_MODEL = "arn:aws:bedrock:us-east-1:1:inference-profile/simulated:0"
KEYED = {"api_key_env": "LAB_KEY"}
SLOW_DOWN = http_error(429, "Slow down")
USAGE = Usage(input=10, cache_read=1000, cache_write=200, output=50, reasoning=7)
AWKWARD = 'naïve 😀 "quoted" \\ \r\n data: [DONE]'
ARGUMENTS = {"command": AWKWARD, "nested": {"list": [1, 2.5, None, True]}}
REPLIES = {
    "text": ([text("Hello ", AWKWARD)], "stop", [("text", f"Hello {AWKWARD}")]),
    "reasoning and parallel calls": (
        [reasoning("Let me see"), "On it.", call("shell", **ARGUMENTS), call("glob")],
        "stop",
        [
            ("reasoning", "Let me see"),
            ("text", "On it."),
            ("tool", "shell", ARGUMENTS),
            ("tool", "glob", {}),
        ],
    ),
    "reasoning only": ([reasoning("Hm, well")], "stop", [("reasoning", "Hm, well")]),
    "empty": ([], "stop", []),
    "cut short": (["As I was"], "length", [("text", "As I was")]),
    "filtered": (["Here is"], "safety", [("text", "Here is")]),
    "blocked": ([], "blocked", []),
    "refusal": ([refusal("I will not.")], "stop", [("refusal", "I will not.")]),
}


@pytest.fixture(scope="module")
def lab():
    with Lab() as running:
        yield running


@pytest.fixture(params=[*TRANSPORTS, ("anthropic", "vertex"), ("gemini", "vertex")], ids="-".join)
def target(request, lab, monkeypatch):
    """An account that checks credentials: SigV4 on Bedrock, and a key elsewhere."""
    protocol, transport = request.param
    monkeypatch.setenv("LAB_KEY", vendors.KEY)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", vendors.AWS_KEYS[0])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", vendors.AWS_KEYS[1])
    model, options = (BEDROCK_MODEL, {}) if protocol == "bedrock" else (MODEL, KEYED)
    if transport == "vertex":
        transport, options = "sse", options | {"project": "lab", "region": "global"}
    rules = Rules(key=vendors.KEY, aws_keys=vendors.AWS_KEYS)
    return Target("lab", lab.provider(protocol, transport, rules=rules, **options), model)


def theirs(target):
    return vendors.READERS[target.provider.protocol](target.provider, target.model)


def ours(target):
    async def send():
        client = ProviderClient()
        try:
            return await client.send(Request(target, "", [UserMessage("go")]), Mock())
        finally:
            await client.close()

    return asyncio.run(send())


@pytest.mark.parametrize("name", REPLIES)
def test_the_vendors_sdk_and_our_client_read_the_same_reply(lab, target, name):
    scripted, finish, expected = REPLIES[name]
    lab.script("go", reply(*scripted, finish=finish, usage=USAGE))
    if name == "refusal" and not target.provider.protocol.startswith("openai"):
        expected = [("text", "I will not.")]

    parts, raw_finish, usage = theirs(target)
    read = ours(target)

    assert parts == expected
    assert (usage.total, usage.cache_read, usage.output) == (1260, 1000, 50)
    assert read.failure is None
    assert [
        ("tool", part.name, part.input) if part.type == "tool" else (part.type, part.text)
        for part in read.parts
        # Gemini can sign a part that has no text. Neither side counts it as content.
        if part.text or not part.replay or part.type == "tool"
    ] == parts
    assert (read.raw_finish, read.usage) == (raw_finish, usage)


@pytest.mark.parametrize(
    "answer",
    [SLOW_DOWN, reply("So far", error_event(error=SLOW_DOWN))],
    ids=["status", "in the stream"],
)
def test_an_error_is_the_same_error_to_both(lab, target, answer):
    lab.script("go", answer)
    with pytest.raises(Exception, match="Slow down"):
        theirs(target)
    failure = ours(target).failure
    assert (failure.kind, failure.transient) == (ErrorKind.RATE_LIMIT, True)
    assert "Slow down" in failure.cause


def test_a_request_signed_with_the_wrong_secret_is_refused(lab):
    provider = lab.provider("bedrock", rules=Rules(aws_keys=vendors.AWS_KEYS))
    with pytest.raises(Exception, match="AccessDeniedException"):
        vendors.bedrock(provider, BEDROCK_MODEL, keys=(vendors.AWS_KEYS[0], "wrong"))
