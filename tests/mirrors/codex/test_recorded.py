"""Each recorded run reads as it really went, whether it is imported or watched."""

import json
from io import StringIO

import pytest
from django.core.management import call_command

from sessions_app import audit
from sessions_app.mirrors.codex import processes
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.models import Attempt, Part, Session
from tests.mirrors.claude_code.transcripts import append
from tests.mirrors.codex.runs import RECORDED, imported, rollouts_of, stored
from tests.mirrors.made import ends_as_it_exited, findings_of, outline, parts_of, turns_of
from tests.pages.visitor import Visitor
from tests.support.shared import shared_path

pytestmark = pytest.mark.django_db

CLEAN = "completed: completed[completed] completed"
ANSWER = "completed: completed"
RETRIED_IN_VAIN = "failed: (failed) (failed) failed"
KILLED = "aborted: completed[interrupted]"
RAN_TWICE = "completed: interrupted[completed] completed[completed] completed"
CUT_THEN_REFUSED = "failed: interrupted[completed] failed"
CUT_ONCE = "completed: (interrupted) completed[completed] completed"
FAILED_ONCE = "completed: (failed) completed[completed] completed"
ANSWERED_TWICE = "completed: completed[completed] (interrupted) completed"
DELEGATED = "completed: completed[completed] completed[completed] completed"
DELEGATED_LATE = f"completed: {'completed[completed] ' * 3}completed"
DROPPED = "completed: completed[dropped] completed[completed] completed"
# Each session's outline, and then the kind of the first one's last error.
RUNS = {
    "clean": [CLEAN, ""],
    "failed-command": ["completed: completed[failed] completed", ""],
    "retry-before-output": [CLEAN, ""],
    "cut-in-arguments": [CUT_ONCE, ""],
    "cut-after-call": [RAN_TWICE, ""],
    "cut-for-good": [RETRIED_IN_VAIN, "transport"],
    "stalled": [RETRIED_IN_VAIN, "timeout"],
    "error-event": [RETRIED_IN_VAIN, "incomplete"],
    "bad-key": ["failed: failed", "auth"],
    "rate-limit": ["failed: failed", "rate_limit"],
    "quota": ["failed: failed", "quota"],
    "overflow": ["failed: failed", "context_overflow"],
    "unavailable": ["failed: failed", "unavailable"],
    "bad-request": ["failed: completed[completed] failed", "invalid_request"],
    "empty-reply": ["failed: failed", "empty"],
    "refusal": ["failed: failed", "empty"],
    "length": ["failed: completed[not_run]", "limit"],
    "safety": ["failed: (interrupted) (interrupted) completed", "safety"],
    "no-usage": [CLEAN, ""],
    "bad-calls": ["failed: completed[not_run not_run] failed", "invalid_request"],
    "not-permitted": ["completed: completed[not_run] completed", ""],
    "long-command": ["completed: completed[failed] completed[completed] completed", ""],
    "patch": ["completed: completed[completed] completed[failed] completed", ""],
    "compaction": [f"{CLEAN} completed", ""],
    "killed-in-command": [KILLED, "unfinished"],
    "killed-in-reply": ["aborted: aborted", "unfinished"],
    "stopped-in-command": ["cancelled: completed[interrupted]", "cancelled"],
    "killed-and-resumed": [f"{KILLED}; {ANSWER}", ""],
    "resumed": [f"{CLEAN}; {ANSWER}", ""],
    "forked": [CLEAN, ANSWER, ""],
    "subagent": [DELEGATED, CLEAN, ""],
    "subagent-dropped": [DROPPED, "failed: completed[completed] failed", ""],
    "code": [
        "completed: completed[completed completed failed completed] completed[failed] completed",
        "",
    ],
    "code-slow": ["completed: completed[completed completed] completed[completed] completed", ""],
    "code-killed": [KILLED, "unfinished"],
    "code-subagent": [DELEGATED, ANSWER, ""],
    "code-subagent-dropped": [DROPPED, "failed: completed[completed completed] failed", ""],
    "terminal-approvals": ["cancelled: completed[completed] completed[not_run]", "cancelled"],
    "terminal-stop-and-steer": [
        f"cancelled: completed[interrupted]; cancelled: cancelled; {ANSWER}",
        "",
    ],
    "terminal-compact-and-shell": [f"{ANSWER}; {ANSWER}; completed: completed[completed]", ""],
    "terminal-rewind": [f"{ANSWER}; {CLEAN}", ANSWER, ""],
    "terminal-killed-while-asking": [KILLED, "unfinished"],
    "terminal-fork": [CLEAN, ANSWER, ""],
    "subagent-late": [DELEGATED_LATE, CLEAN, ""],
    "terminal-plan": [f"{ANSWER}; {ANSWER}", ""],
    "review": ["completed: completed[completed]", CLEAN, ""],
    "review-dropped": [
        "interrupted: interrupted[dropped]",
        "failed: completed[completed] failed",
        "invalid_request",
    ],
    "reset-before-headers": ["failed: failed", "transport"],
    "unknown-finish": ["interrupted: interrupted", "incomplete"],
    "closed-for-good": [RETRIED_IN_VAIN, "incomplete"],
    "cut-after-headers": [FAILED_ONCE, ""],
    "cut-before-output": [FAILED_ONCE, ""],
    "cut-after-reasoning": ["failed: (interrupted) failed", "invalid_request"],
    "cut-before-terminal": [ANSWERED_TWICE, ""],
    "cut-after-terminal": [CLEAN, ""],
    "error-event-after-call": [RAN_TWICE, ""],
    "garbled": [CLEAN, ""],
    "not-a-stream": [RETRIED_IN_VAIN, "incomplete"],
    "paused": ["interrupted: interrupted", "incomplete"],
    "cut-then-quota": [CUT_THEN_REFUSED, "quota"],
    "websocket-closed-then-bad-key": [CUT_THEN_REFUSED, "auth"],
    "websocket-clean": [CLEAN, ""],
    "websocket-refused": [CLEAN, ""],
    "websocket-reset": [CUT_ONCE, ""],
    "websocket-closed-after-call": [RAN_TWICE, ""],
    "websocket-closed-in-answer": [ANSWERED_TWICE, ""],
    "websocket-closed-when-idle": [CLEAN, ""],
    "websocket-stalled": [CLEAN, ""],
    "websocket-error-event": [CLEAN, ""],
    "websocket-wrapped-error": ["failed: failed", "unavailable"],
    "websocket-wrapped-500": [CLEAN, ""],
    "websocket-binary-frame": [CLEAN, ""],
    "websocket-connection-limit": [CLEAN, ""],
    "websocket-fallback": [CLEAN, ""],
    "websocket-cut-for-good": [RETRIED_IN_VAIN, "transport"],
    "websocket-bad-key": ["failed: failed", "auth"],
    "websocket-bad-request": ["failed: completed[completed] failed", "invalid_request"],
    "websocket-rate-limit": ["failed: failed", "rate_limit"],
    "websocket-quota": ["failed: failed", "quota"],
    "websocket-overflow": ["failed: failed", "context_overflow"],
    "websocket-killed": ["aborted: aborted", "unfinished"],
    "0.145-websocket-closed-after-call": [RAN_TWICE, ""],
    "0.160-cut-after-call": [RAN_TWICE, ""],
    "0.145-compaction": [f"{CLEAN} completed", ""],
    "0.145-cut-after-call": [RAN_TWICE, ""],
    "0.145-patch": ["completed: completed[completed] completed[failed] completed", ""],
    "0.145-review": ["completed: completed[completed]", CLEAN, ""],
    "0.145-subagent-late": [DELEGATED_LATE, CLEAN, ""],
    "0.145-terminal-fork": [CLEAN, ANSWER, ""],
    "0.104-clean": [CLEAN, ""],
    "0.104-cut-after-call": [
        "completed: interrupted[interrupted] completed[completed] completed",
        "",
    ],
    "0.104-bad-request": ["failed: completed[completed] failed", "internal"],
    "0.104-compaction": [f"{CLEAN} completed", ""],
    "0.104-resumed": [f"{CLEAN}; {ANSWER}", ""],
}
# Requests that leave no trace: early failures, and the terminal's own for a title.
UNSTORED = {"retry-before-output": 1, "bad-key": 2, "unavailable": 1, "reset-before-headers": 5}
UNSTORED |= {name: 1 for name in RUNS if name.startswith("terminal")}
# Over a WebSocket, nor does a reply that broke before any of its items was whole.
UNSTORED |= {
    **dict.fromkeys(("websocket-binary-frame", "websocket-connection-limit"), 1),
    **dict.fromkeys(("websocket-error-event", "websocket-stalled", "websocket-wrapped-500"), 1),
    **{"websocket-bad-key": 5, "websocket-cut-for-good": 3, "websocket-fallback": 3},
    "websocket-closed-then-bad-key": 4,
}
ALSO_SHARED = [
    *("clean", "cut-after-call", "cut-for-good", "cut-in-arguments", "empty-reply"),
    *("killed-in-reply", "retry-before-output"),
]
WATCHED_IN_CI = ["cut-after-call", "compaction", "code-subagent-dropped"]


def check(name, folder):
    sessions = imported(folder)
    error = turns_of(sessions[0])[-1].error
    assert [*map(outline, sessions), error.kind if error else ""] == RUNS[name]
    assert "passed over" not in "".join(map(findings_of, sessions))
    truth = json.loads((folder / "truth.txt").read_text())
    calls = Part.objects.filter(started_at__isnull=False, arguments__contains="echo x")
    sure = calls.exclude(name="exec", state="completed").exclude(reason="transport")
    assert sum(not call.may_not_have_started for call in sure) == truth["commands_run"]
    requests = Attempt.objects.exclude(turn__prompt__startswith="!").exclude(parts__name="review")
    assert requests.count() + UNSTORED.get(name, 0) == truth["requests"]
    assert ends_as_it_exited(sessions, truth["exit"])
    assert ("over_websocket" in truth) == ("websocket" in name and "refused" not in name)
    for child in (each for each in sessions if each.parent_id):
        assert child.parent.parts.filter(child=child).count() == 1


def test_every_recording_has_its_reading_and_keeps_the_laws(audited):
    call_command("import", RECORDED, stdout=StringIO(), stderr=StringIO())
    assert Session.objects.count() == sum(len(each) - 1 for each in RUNS.values())
    assert sorted(path.name for path in RECORDED.iterdir()) == sorted(RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_reads_as_it_went(name):
    check(name, RECORDED / name)


@pytest.mark.parametrize("name", ALSO_SHARED)
def test_an_untrimmed_run_reads_as_it_went(name):
    check(name, shared_path(f"agents/codex/{name}"))


@pytest.mark.parametrize(
    "name",
    [
        *WATCHED_IN_CI,
        *(pytest.param(name, marks=pytest.mark.slow) for name in RUNS if name not in WATCHED_IN_CI),
        *(pytest.param(f"shared/{name}", marks=pytest.mark.slow) for name in ALSO_SHARED),
    ],
)
def test_a_run_that_is_watched_row_by_row_ends_as_its_import(name, follower, monkeypatch):
    # A process that began after the recording would not count as being at work on it.
    monkeypatch.setattr(processes, "Live", lambda since: Live())
    run = shared_path(name.replace("shared", "agents/codex")) if "/" in name else name
    imported(run)
    expected = stored()
    Session.objects.all().delete()
    for source in rollouts_of(run):
        was_at_work = False
        path = follower.folder / source.name
        path.touch()
        with path.open("ab"):  # This process stands in for Codex.
            for line in source.read_bytes().splitlines(keepends=True):
                append(path, line)
                follower.look({path})
                was_at_work |= bool(follower.open_sessions)
                assert name in WATCHED_IN_CI or not audit.breaches()
        follower.look(set())
        assert was_at_work
    assert stored() == expected


def test_usage_counts_once_for_each_request_and_not_again_in_a_fork():
    session, fork = imported("forked")
    totals = [session.usage["input"] + session.usage["output"], sum(fork.usage.values())]
    assert totals == [20757, 31344 - 20757]
    assert f"fork of Codex's session {session.external_id}" in findings_of(fork)


def test_the_history_that_an_older_version_copies_is_not_counted_again():
    _, child = imported("0.145-subagent-late")
    assert sum(child.usage.values()) == 8767 + 8915
    *_, fork = imported("0.145-terminal-fork")
    assert sum(fork.usage.values()) == 12676


def test_an_older_version_s_running_total_gives_the_same_count():
    [session] = imported("0.104-compaction")
    assert sum(session.usage.values()) == 22002
    purposes = session.attempts.order_by("position").values_list("purpose", flat=True)
    assert list(purposes) == ["reply", "compaction", "reply"]


@pytest.mark.parametrize("name", ["patch", "code", "0.145-patch"])
def test_a_patch_shows_as_a_diff(name):
    [session] = imported(name)
    assert [part.diff for part in session.parts.exclude(diff="")] == [
        "@@ more, added @@\n+hi\n@@ notes, changed @@\n@@ -1 +1 @@\n-old\n+new"
    ]


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("bad-calls", ["malformed", "unknown_tool"]),
        ("length", ["truncated"]),
        ("not-permitted", ["denied"]),
        ("terminal-approvals", [None, "denied"]),
    ],
)
def test_a_call_that_never_ran_says_why(name, reasons):
    assert [call.reason for call in parts_of(*imported(name), "tool")] == reasons


def test_a_command_that_outlasts_its_call_has_its_whole_output_and_status():
    [session] = imported("long-command")
    command = session.parts.get(name="shell")
    assert (command.output, command.exit_code) == ("a\nb\n", 3)


@pytest.mark.parametrize("name", ["subagent-dropped", "code-subagent-dropped", "review-dropped"])
def test_a_dropped_subagent_is_linked_and_flagged_on_its_parent(name):
    parent, child = imported(name)
    call = parent.parts.get(state="dropped")
    assert (call.child, call.reason, child.parent) == (child, "invalid_request", parent)
    assert "dropped_subagent" in parent.attention
    assert not parent.parts.filter(text__contains="interrupted")


@pytest.mark.parametrize("name", ["cut-after-call", "websocket-closed-after-call"])
def test_a_command_that_a_retry_ran_again_is_pointed_out(name):
    assert "ran twice" in findings_of(*imported(name))


@pytest.mark.parametrize("name", ["websocket-reset", "websocket-closed-after-call"])
def test_a_request_that_codex_sent_again_reads_as_retried(name):
    page = Visitor("viewer").get(*imported(name))
    assert "Attempt 1 was retried · connection dropped" in page.text


def test_only_a_person_s_words_are_prompts():
    [session] = imported("terminal-compact-and-shell")
    prompts = [turn.prompt for turn in turns_of(session)]
    assert prompts == ["Add a line to the log.", "/compact", "!echo x >> log"]
