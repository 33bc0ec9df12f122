from dataclasses import replace

import pytest

from sessions_app.tools import REGISTRY
from sessions_app.vocabulary import NotRun
from workers import tools


def test_the_seven_tools_are_offered_with_their_public_arguments():
    offered = [
        (spec.name, list(spec.parameters["properties"]), spec.parameters["required"])
        for spec in tools.SPECS
    ]
    assert offered == [
        ("shell", ["command", "timeout_seconds"], ["command"]),
        ("read", ["path", "offset", "limit"], ["path"]),
        ("write", ["path", "content"], ["path", "content"]),
        ("edit", ["path", "old", "new"], ["path", "old", "new"]),
        ("glob", ["pattern"], ["pattern"]),
        ("grep", ["pattern", "path"], ["pattern"]),
        ("task", ["description", "prompt", "resume"], ["description", "prompt"]),
    ]
    assert all(spec.description for spec in tools.SPECS)


@pytest.mark.parametrize(
    ("name", "input"),
    [
        ("shell", {"command": "ls", "timeout_seconds": 1}),
        ("shell", {"command": "ls", "timeout_seconds": None}),
        ("shell", {"command": "echo \0 \ud83d"}),
        ("write", {"path": "a", "content": ""}),
        ("task", {"description": "d", "prompt": "p", "resume": None}),
    ],
)
def test_a_call_that_fits_its_schema_passes(name, input):
    assert tools.check(name, input) is None


@pytest.mark.parametrize(
    ("name", "input", "named"),
    [
        ("shell", {}, "`command`"),
        ("shell", {"command": None}, "`command`"),
        ("shell", {"command": ["ls"]}, "$.command"),
        ("shell", {"command": "ls", "timeout_seconds": 0}, "$.timeout_seconds"),
        ("shell", {"command": "ls", "timeout_seconds": True}, "$.timeout_seconds"),
        ("shell", {"command": "ls", "timeout_seconds": 10**400}, "$.timeout_seconds"),
        ("shell", {"command": "rm *", "workdir": "build"}, "`workdir`"),
        ("shell", {"command": "ls", "\ud83d": 1}, "shell {command, timeout_seconds?}"),
        ("read", {"path": "a", "limit": "5"}, "$.limit"),
        ("edit", {"path": "a", "old": "", "new": "b"}, "$.old"),
    ],
)
def test_a_malformed_call_is_told_what_to_fix(name, input, named):
    reason, explanation = tools.check(name, input)
    assert reason == NotRun.MALFORMED
    assert named in explanation


def test_an_unknown_tool_is_told_the_known_ones():
    reason, explanation = tools.check("bash", {"command": "ls"})
    assert reason == NotRun.UNKNOWN_TOOL
    assert "shell, read" in explanation


def test_run_refuses_what_it_cannot_run_without_raising(use):
    assert use("bash", command="ls").summary == "bad call"
    assert use("task", description="d", prompt="p").summary == "bad call"


def test_a_missing_workspace_is_named(use, workspace):
    workspace.rmdir()
    assert use("write", path="a", content="b").summary == "no workspace"
    assert not workspace.exists()


def test_a_bug_in_a_tool_is_a_failed_result_in_our_own_words(use, monkeypatch, caplog):
    broken = replace(REGISTRY["read"], run=lambda call, context: 1 / 0)
    monkeypatch.setitem(REGISTRY, "read", broken)
    result = use("read", path="a")
    assert (result.ok, result.summary) == (False, "internal error")
    assert "division" not in result.output
    assert "ZeroDivisionError" in caplog.text
