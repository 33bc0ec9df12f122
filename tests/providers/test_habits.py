"""What local and open models do: think in tags, misspell JSON and go round in circles."""

import json

import pytest

from sessions_app.vocabulary import PartType
from tests.providers.caller import answered, target
from tests.providers.streams import candidate, chunk, pending, sse
from tests.providers.support import PROTOCOLS, calls, read, text
from tests.providers.test_decoding import STREAMS_ARGUMENTS, ended, fragment
from workers import lab as play


def said(*pieces, ending="stop"):
    return ended("openai-chat", [chunk(content=piece) for piece in pieces], ending)


def shown(reply):
    return [(part.type, part.text) for part in reply.parts]


HARMONY = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>"


@pytest.mark.parametrize(
    ("content", "reasoning", "answer"),
    [
        ("<think>Hm</think>Hi", "Hm", "Hi"),
        (
            "\n<think>\na < b </th</think>\n\nHi <think>x</think>",
            "a < b </th",
            "Hi <think>x</think>",
        ),
        ("<thinking>Hm</thinking>", "Hm", ""),
        ("[THINK]Hm[/THINK]Hi", "Hm", "Hi"),
        (f"{HARMONY}Hi", "Hm", "Hi"),
        ("<think>Never closed </thi", "Never closed </thi", ""),
        ("<think>\n\n</think>\n\nHi", "", "Hi"),
        ("</think>Hi", "", "Hi"),
        ("<think>a</think> <think>b</think><b>", "ab", "<b>"),
        (" <thin", "", " <thin"),
        ("  <table>", "", "  <table>"),
        ("Use <think>x</think>", "", "Use <think>x</think>"),
    ],
)
def test_text_that_opens_with_a_thinking_tag_is_reasoning(content, reasoning, answer):
    expected = [part for part in (("reasoning", reasoning), ("text", answer)) if part[1]]
    splits = [(content[:at], content[at:]) for at in range(len(content))]
    for pieces in (content, *splits):
        reply = said(*pieces)
        assert shown(reply) == expected
        assert len(reply.findings) == bool(reasoning)


def test_reasoning_in_tags_is_found_on_every_protocol_and_never_sent_back(lab, caller, provider):
    lab.script("", play.reply("<think>Privately now</think> Hi there"), play.reply("Fine"))
    first = caller.send(provider, "Go")
    assert shown(first) == [("reasoning", "Privately now"), ("text", "Hi there")]
    assert caller.send(provider, "Go", answered(first, target(provider)), "More").ending == "stop"
    assert b"Hi there" in lab.requests[1].raw_body
    assert b"Privately" not in lab.requests[1].raw_body


def test_text_that_might_have_been_a_tag_keeps_its_place_and_signature():
    before_call = ended("openai-chat", [chunk(content="<"), fragment("{}", "f")])
    assert shown(before_call) == [("text", "<"), ("tool", "")]
    (signed,) = ended("gemini", [candidate({"text": "[", "thoughtSignature": "s"})]).parts
    assert (signed.type, signed.text, signed.replay["signature"]) == ("text", "[", "s")


SLIPS = {
    "raw line break": ('{"command": "a\n\tb \\"c\\""}', {"command": 'a\n\tb "c"'}),
    "encoded twice": (json.dumps('{"command": "a\\nb"}'), {"command": "a\nb"}),
    "fenced": ('```json\n{"command": "ls"}\n```', {"command": "ls"}),
    "a pattern's backslashes": (r'{"command": "grep \d+\.py"}', {"command": r"grep \d+\.py"}),
    "trailing comma": ('{"a": [1, ",]",],}', {"a": [1, ",]"]}),
    "python": ("""{'a': 'say "True"', 'b': True}""", {"a": 'say "True"', "b": True}),
    "bare key": ('{command: "a: b"}', {"command": "a: b"}),
    "empty object first": ('{}{"command": "ls"}', {"command": "ls"}),
    "the template's end": ('{"command": "ls"}\n</tool_call>', {"command": "ls"}),
}
DOUBTFUL = {
    "a bare backslash beside an escape in another argument": r'{"old": "\w+", "new": "\bid\b"}',
    "a line break beside an escape in another argument": '{"old": "a\nb", "new": "c\\n"}',
    "an escape of Python's": r'{"command": "\U0001F600"}',
    "a line break or a folder": r'{"path": "C:\dir\new"}',
    "a quote or a backslash too": r"""{"command": "echo \'a\'"}""",
    "a byte or four characters": r'{"command": "printf \x41"}',
    "line breaks both ways": '{"content": "a\nprint(1, end=\'\\n\')"}',
    "an unescaped quote": '{"command": "echo "a""}',
    "two objects": '{"command": "ls"}{"command": "rm x"}',
    "words after it": '{"command": "rm x"} or maybe not',
    "a bare value": "{command: ls}",
    "a gap in a list": '{"a": [,]}',
    "one key twice": "{'a': 1, 'a': 2}",
    "no closing brace": '{"command": "a\nb",',
    "no closing fence": '```json\n{"command": "ls"}',
    "cut, then encoded": json.dumps('{"command": "rm -r /tm'),
}


@pytest.mark.parametrize("protocol", STREAMS_ARGUMENTS)
@pytest.mark.parametrize(("sent", "meant"), SLIPS.values(), ids=SLIPS)
def test_a_slip_with_one_meaning_is_put_right_unless_the_call_may_be_cut(protocol, sent, meant):
    (call,) = calls(ended(protocol, pending(protocol, sent)))
    assert (call.input, call.not_run) == (meant, None)
    assert call.findings
    assert all("shell" in finding for finding in call.findings)
    for ending in ("length", None):
        (cut,) = calls(ended(protocol, pending(protocol, sent), ending))
        assert (cut.input, cut.findings, cut.raw_input) == (None, [], sent)


@pytest.mark.parametrize("sent", DOUBTFUL.values(), ids=DOUBTFUL)
def test_arguments_with_two_meanings_or_no_end_are_refused(sent):
    (call,) = calls(ended("openai-chat", pending("openai-chat", sent)))
    assert (call.input, call.not_run, call.findings) == (None, "malformed", [])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_sound_reply_has_no_findings(protocol):
    reply = ended(protocol, pending(protocol))
    assert reply.findings + calls(reply)[0].findings == []


PARAGRAPH = "".join(f"Wait, let me check step {n} again. " for n in range(60))


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
@pytest.mark.parametrize("phrase", ["I will fix it. " * 9, "!" * 100, PARAGRAPH], ids=len)
def test_a_reply_that_repeats_one_phrase_is_stopped_early(field, phrase):
    again = [sse(chunk(**{field: phrase}))] * (2_000_000 // len(phrase))
    reply = read("openai-chat", sse(chunk(**{field: "First. "})), *again, sse(chunk("stop")))
    assert (reply.failure.kind, reply.failure.transient) == ("limit", False)
    assert "repeating" in reply.failure.message
    assert len(text(reply) + text(reply, PartType.REASONING)) < 100_000


def test_arguments_that_repeat_without_end_are_stopped():
    reply = ended("openai-chat", [fragment('{"a": 1', "f"), *[fragment(" \n" * 500)] * 2000])
    assert "repeating" in reply.failure.message
    assert calls(reply)[0].not_run


@pytest.mark.parametrize(
    "rows",
    [
        [f"| {n} | pending | none | none |\n" for n in range(8000)],
        ["0, " * 100] * 100,
        [("0," * 500) * 40 + f"\nblock {n}\n" for n in range(10)],
    ],
    ids=["a table", "zeros", "blocks of zeros"],
)
def test_honest_repetition_is_left_alone(rows):
    assert text(said(*rows)) == "".join(rows)
    assert said(*rows).ending == "stop"
