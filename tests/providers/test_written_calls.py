"""A call written as text, and text that only speaks of one."""

import pytest

from workers.providers.written_calls import is_written_call

TOOLS = ["read", "write", "shell", "task"]
CALL = '{"name": "read", "arguments": {"path": "a.py"}}'
HERMES = f"<tool_call>\n{CALL}\n</tool_call>"
BAR, GAP = "\uff5c", "\u2581"

MARKED_UP = {
    "hermes": HERMES,
    "unclosed": f"<tool_call>{CALL}",
    "a tool that is not offered": HERMES.replace("read", "bash"),
    "qwen coder": "<function=read>\n<parameter=path>\na.py\n</parameter>\n</function>",
    "glm": "<tool_call>read\n<arg_key>path</arg_key><arg_value>a.py</arg_value></tool_call>",
    "llama": f"<|python_tag|>{CALL}",
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "newer mistral": '[TOOL_CALLS]read[ARGS]{"path": "a.py"}',
    "harmony": '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path":"a"}',
    "deepseek": f"<{BAR}tool{GAP}calls{GAP}begin{BAR}><{BAR}tool{GAP}call{GAP}begin{BAR}>read{{}}",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_end|>",
    "gemma": '<|tool_call>call:read{path:"a.py"}<tool_call|>',
    "invoke": '<minimax:tool_call>\n<invoke name="read">\n</invoke>\n</minimax:tool_call>',
    "an element": "<read>\n<path>a.py</path>\n</read>",
    "react": 'Action: read\nAction Input: {"path": "a.py"}',
    "our own notation": '[Called read with {"path":"a.py"}]',
}
PLAIN = {
    "json": CALL,
    "a list": f"[{CALL}, {CALL}]",
    "chat's shape": f'{{"id": "1", "type": "function", "function": {CALL}}}',
    "fenced": f"```json\n{CALL}\n```",
    "fenced markup": f"```xml\n{HERMES}\n```",
    "python": '[read(path="a.py")]',
}
PROSE = {
    "data in an element of a tool's name": "Here it is:\n\n<task>\n<title>Ship</title>\n</task>",
    "a tag, and later a bracket": "It failed on <tool_call>{ with no end. Fixed in [parser.py]",
    "nothing": "",
    "a bare tag": "<tool_call> is the tag that Qwen uses, and [TOOL_CALLS] is Mistral's.",
    "inline code": f"The parser looks for `<tool_call>{CALL}</tool_call>`",
    "the subject of a sentence": f"<tool_call>{CALL}</tool_call> is what the parser expects.",
    "in mid-sentence": f"The log holds <tool_call>{CALL}</tool_call> twice.",
    "a block quote": f"The log ends:\n\n> <tool_call>{CALL}</tool_call>",
    "a fenced quote": f"The template gives:\n\n```\n{HERMES}\n```",
    "an example": f"A call looks like this:\n{HERMES}",
    "an announced example": f"Let me show an example:\n```json\n{CALL}\n```",
    "explained afterwards": f"```json\n{CALL}\n```\nThat is the request's body.",
    "data": '{"name": "read", "count": 3}',
    "another name": '{"name": "Ada", "arguments": {"for": 1}}',
    "a schema": '{"name": "read", "parameters": {"type": "object", "properties": {}}}',
    "code": 'I will use this:\n```python\nwith open("a") as f:\n    f.read(size=3)\n```',
}


@pytest.mark.parametrize("call", (MARKED_UP | PLAIN).values(), ids=MARKED_UP | PLAIN)
@pytest.mark.parametrize("lead_in", ["", "\n", "Let me read the file.\n\n"])
def test_a_call_that_is_the_reply_or_is_announced_is_found(lead_in, call):
    assert is_written_call(lead_in + call, TOOLS)
    assert not is_written_call(lead_in + call, [])


@pytest.mark.parametrize("call", MARKED_UP.values(), ids=MARKED_UP)
def test_markup_that_ends_a_reply_is_a_call_in_any_language(call):
    assert is_written_call(f"Ich lese die Datei.\n{call}", TOOLS)


def test_a_call_with_an_invented_result_is_found():
    assert is_written_call(f"{HERMES}\nThe file is empty.", TOOLS)


@pytest.mark.parametrize("text", PROSE.values(), ids=PROSE)
def test_talk_about_a_call_is_no_call(text):
    assert not is_written_call(text, TOOLS)


@pytest.mark.parametrize(
    "lead_in",
    [
        "It looks like the import is wrong. Let me run the tests.",
        "I have written the file. Now the tests.",
    ],
)
def test_only_the_last_sentence_can_present_a_call_as_an_example(lead_in):
    assert is_written_call(f"{lead_in}\n{HERMES}", TOOLS)
