import pytest

from sessions_app.values import PartDraft
from sessions_app.vocabulary import Ending, PartType
from workers import calls
from workers.providers.reply import Reply


def checked(name, input):
    draft = PartDraft(0, PartType.TOOL, name=name, input=input)
    calls.check(Reply([draft], Ending.STOP))
    return draft


@pytest.mark.parametrize(
    "name",
    ["Read", "READ", " read\n", "functions.read", "functions.read:0", "read<|channel|>commentary"],
)
def test_a_misspelt_name_runs_with_a_finding(name):
    draft = checked(name, {"path": "a"})
    assert (draft.name, draft.not_run, len(draft.findings)) == ("read", None, 1)


@pytest.mark.parametrize(
    ("name", "sent", "meant"),
    [
        ("read", {"path": "a", "offset": "2"}, {"path": "a", "offset": 2}),
        ("read", {"path": "a", "limit": 2.0}, {"path": "a", "limit": 2}),
        ("read", {"path": "a", "limit": ""}, {"path": "a", "limit": None}),
        ("read", {"file_path": "a"}, {"path": "a"}),
        ("read", {"filePath": "a", "path": "a"}, {"path": "a"}),
        ("read", {"name": "read", "arguments": {"path": "a"}}, {"path": "a"}),
        ("shell", {"command": "ls", "description": "List"}, {"command": "ls"}),
        ("shell", {"cmd": "a", "timeoutSeconds": "1.5"}, {"command": "a", "timeout_seconds": 1.5}),
        ("edit", {"Path": "a", "old_str": 1, "newText": ""}, {"path": "a", "old": "1", "new": ""}),
    ],
)
def test_arguments_with_one_meaning_run_with_a_finding(name, sent, meant):
    draft = checked(name, sent)
    assert (draft.input, draft.not_run) == (meant, None)
    assert draft.findings


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("bash", {"command": "ls"}),
        ("github.read", {"path": "a"}),
        ("Shell", {"command": "rm *", "cwd": "build"}),
        ("shell", {"command": "ls", "timeout": 5000}),
        ("shell", {"command": "ls", "cmd": "pwd"}),
        ("shell", {"command": ["rm", "a b"]}),
        ("shell", {"command": "ls", "arguments": {"command": "pwd"}}),
        ("read", {"file": "a", "file_path": "b"}),
        ("read", {"path": "a", "offset": "2-5"}),
        ("read", {"path": "a", "offset": 2.5}),
        ("read", {"path": "a", "offset": True}),
        ("edit", {"path": "a", "old": "a", "new": "b", "replace_all": True}),
        ("write", {"path": "a", "content": {"key": 1}}),
        ("write", {"path": "a", "content": 1.10}),
        ("write", {"path": "a", "description": "The content, perhaps"}),
    ],
)
def test_a_call_in_any_doubt_is_refused_and_kept_as_it_was_sent(name, sent):
    draft = checked(name, dict(sent))
    assert draft.not_run
    assert (draft.name, draft.input, draft.findings) == (name, sent, [])


def test_a_call_that_fits_has_no_finding():
    sent = {"description": "12", "prompt": "[1]"}
    draft = checked("task", dict(sent))
    assert (draft.input, draft.findings) == (sent, [])


def test_a_regular_expression_is_not_taken_for_a_glob():
    assert checked("glob", {"regex": r".*\.py$"}).not_run == "malformed"
