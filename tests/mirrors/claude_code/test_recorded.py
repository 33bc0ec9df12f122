"""Real runs of Claude Code against the lab, with its own prompts cut out.

They are of 2.1.358, unless their names say otherwise.

Each `truth.txt` says what really happened: the requests, how often the command ran, and the exit.
"""

import json
import shutil
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import transaction
from msgspec.structs import replace

from sessions_app import audit
from sessions_app.mirrors.claude_code.source import ClaudeCode
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.mirrors.transcripts.tail import Tail
from sessions_app.models import Attempt, Part, Session, Turn
from tests.mirrors.claude_code.homes import RECORDED
from tests.mirrors.claude_code.transcripts import Transcript, append
from tests.mirrors.made import (
    endings_in,
    ends_as_it_exited,
    findings_of,
    outline,
    parts_of,
    turns_of,
)
from tests.pages.visitor import Visitor
from tests.support.shared import shared_path

RAN = "completed[completed] completed"
CLEAN = f"completed: {RAN}"
KILLED = "aborted: completed[interrupted]"
DROPPED = "completed: completed[dropped] completed | failed: completed[completed]"
RETRIED = "failed: (failed) (failed) failed"
# Each session's outline, oldest first and " | " between them; then every reason that is given.
OURS = {
    "bad-calls": (
        "completed: completed[not_run] completed[not_run not_run] completed",
        "malformed unknown_tool",
    ),
    "closed-early": ("completed: (interrupted) completed", "incomplete"),
    "compacted": (
        f"{CLEAN}; completed: completed; completed: (failed) (failed) (failed) completed",
        "internal",
    ),
    "compacted-by-itself": (
        "completed: completed[completed] completed[completed] (failed) completed completed",
        "context_overflow",
    ),
    "cut-for-good": (
        "interrupted: (interrupted) (interrupted) (interrupted) interrupted",
        "incomplete transport",
    ),
    "cut-in-text": ("completed: (failed) completed", "transport"),
    "denied-by-hook": (
        f"completed: completed[not_run] completed[not_run] {RAN}"
        " | completed: completed[not_run] completed",
        "denied",
    ),
    "denied-by-rule": ("completed: completed[not_run] completed", "blocked"),
    "edits": (
        "completed: completed[completed] completed[completed failed] completed[completed] "
        "completed[failed] completed",
        "error",
    ),
    "empty-reply": ("failed: (failed) failed", "empty"),
    "error-event": ("completed: (interrupted) completed", "unavailable"),
    "forked": (f"{CLEAN} | {CLEAN}; completed: completed", ""),
    "killed-and-resumed": (
        "aborted: completed[interrupted not_run]; completed: completed",
        "aborted unfinished",
    ),
    "killed-in-reply": ("aborted: aborted", "unfinished"),
    "length": ("completed: completed completed", ""),
    "max-turns": ("failed: completed[completed]", "limit"),
    "overflow": ("failed: failed", "context_overflow"),
    "overloaded": (RETRIED, "unavailable"),
    "quota": (RETRIED, "quota"),
    "rate-limit": (RETRIED, "rate_limit"),
    "reset-before-headers": (RETRIED, "transport"),
    "safety": ("failed: completed (failed) completed", "safety"),
    "stalled-stream": ("completed: (failed) completed", "timeout"),
    "subagent": (f"{CLEAN} | {CLEAN}", ""),
    "subagent-dropped-in-background": (
        "completed: completed[dropped] completed; completed: completed"
        " | failed: completed[completed] (failed) (failed) (failed) failed",
        "internal invalid_request",
    ),
    "subagent-empty": (
        "completed: completed[dropped] completed | failed: (failed) failed",
        "empty",
    ),
    "subagent-in-background": (f"{CLEAN}; completed: completed | {CLEAN}", ""),
    "subagent-killed-and-restarted": (
        f"aborted: completed[dropped]; {CLEAN}; completed: completed"
        " | aborted: completed[interrupted]; completed: completed",
        "unfinished",
    ),
    "subagent-nested": (f"{CLEAN} | {CLEAN} | {CLEAN}", ""),
    "terminal": (
        f"{CLEAN}; cancelled: completed[not_run]; cancelled: cancelled; "
        "cancelled: completed[interrupted]",
        "cancelled denied",
    ),
    "terminal-commands": (
        "completed: completed; completed: completed; cancelled: cancelled; completed: completed",
        "cancelled",
    ),
    "terminal-killed-after-approval": (KILLED, "unfinished"),
    "terminal-killed-while-asking": ("aborted: completed[not_run]", "aborted unfinished"),
    "terminal-rewind": (f"completed: completed; completed: completed; {CLEAN}", ""),
    "terminated": ("aborted: completed[interrupted]", "unfinished"),
    "timed-out-command": (f"{CLEAN}; completed: completed", ""),
    "version-2.0-slow-reply": (CLEAN, ""),
    "version-2.0-subagent": (f"{CLEAN} | {CLEAN}", ""),
    "truncated-call": ("completed: (failed) completed", "limit"),
    "context-full": ("completed: completed completed", ""),
    "error-event-after-call": (f"completed: interrupted[completed] {RAN}", "unavailable"),
    "killed-and-forked": (f"{KILLED} | {KILLED}; completed: completed", "unfinished"),
    "terminal-background": (
        "cancelled: completed[interrupted] | completed: completed",
        "cancelled",
    ),
    "terminal-denied-first-of-three": (
        "cancelled: completed[not_run not_run not_run]",
        "cancelled denied",
    ),
    "killed-while-reading": (KILLED, "unfinished"),
    "no-usage": (CLEAN, ""),
    "paused": ("completed: completed", ""),
    "resumed": (f"{CLEAN}; completed: completed", ""),
    "safety-with-a-call": ("completed: completed[not_run] completed", "blocked"),
    "unknown-finish": ("completed: completed", ""),
    "bad-generation": ("completed: completed", ""),
    "closed-after-call": (f"completed: interrupted[completed] {RAN}", "transport"),
    "cut-after-headers": (f"completed: (failed) {RAN}", "transport"),
    "cut-in-reasoning": (f"completed: (failed) {RAN}", "transport"),
    "cut-before-terminal": (
        "completed: completed[completed] (interrupted) completed",
        "incomplete",
    ),
    "cut-after-terminal": (CLEAN, ""),
    # After these three it asks again with no stream, which the lab refuses.
    "cut-before-output": (RETRIED, "internal invalid_request"),
    "garbled": (RETRIED, "internal invalid_request"),
    "not-a-stream": (f"failed:{' (failed)' * 6} failed", "internal invalid_request"),
    "version-2.1.150-not-permitted": ("completed: completed[not_run] completed", "denied"),
    "version-2.1.150-subagent-dropped": (f"{DROPPED} failed", "invalid_request"),
    "version-2.1.228-cut-after-call": (f"completed: interrupted[completed] {RAN}", "transport"),
    "version-2.1.330-killed-in-command": (KILLED, "unfinished"),
    "version-2.1.330-subagent-dropped": (
        f"{DROPPED}{' (failed)' * 5} failed",
        "internal invalid_request",
    ),
}
SHARED = {
    "bad-key": (RETRIED, "auth"),
    "clean": (CLEAN, ""),
    "cut-after-call": (f"completed: interrupted[completed] {RAN}", "transport"),
    "cut-in-arguments": (f"completed: (interrupted) {RAN}", "incomplete"),
    "failed-command": ("completed: completed[failed] completed", "error"),
    "killed-in-command": ("aborted: completed[interrupted]", "unfinished"),
    "not-permitted": ("completed: completed[not_run] completed", "denied"),
    "retry-before-output": (f"completed: (failed) {RAN}", "unavailable"),
    "subagent-dropped": (
        "completed: completed[dropped] completed"
        " | failed: completed[completed] (failed) (failed) (failed) failed",
        "internal invalid_request",
    ),
}
MAY_HAVE = "Outcome unknown: it may not have started"
ALL = OURS | SHARED
# For titles, suggestions and the like. They are not stored.
SIDE_REQUESTS = {
    "terminal-background": 6,
    "terminal-denied-first-of-three": 2,
    "terminal-killed-after-approval": 1,
}
OFTEN_BROKEN = ("subagent-dropped-in-background",)


def folder_of(name):
    return RECORDED / name if name in OURS else shared_path(f"agents/claude-code/{name}")


def imported(name):
    call_command("import", str(folder_of(name) / "projects"), stdout=StringIO(), stderr=StringIO())
    return sessions()


def sessions():
    return sorted(
        Session.objects.all(), key=lambda each: (each.created_at, each.turns.count(), each.state)
    )


def stored():
    local = ("lease_expires_at", "progress_at", "dismissed_at", "created_by")
    rows = [model.objects.order_by("pk").values() for model in (Turn, Attempt, Part)]
    facts = ("pk", "parent", "title", "state", "usage", "model", "workspace")
    return [
        *({k: v for k, v in row.items() if k not in local} for table in rows for row in table),
        *Session.objects.order_by("pk").values(*facts),
    ]


def test_every_recording_is_listed():
    assert {folder.name for folder in RECORDED.iterdir()} == set(OURS)


@pytest.mark.parametrize("name", ALL)
def test_a_run_is_imported_as_it_happened(name, audited):
    found, truth = imported(name), json.loads((folder_of(name) / "truth.txt").read_text())
    reasons = {
        *Turn.objects.values_list("error_kind", flat=True),
        *Attempt.objects.values_list("error_kind", flat=True),
        *Part.objects.values_list("reason", flat=True),
    }
    assert (" | ".join(map(outline, found)), " ".join(sorted(reasons - {""}))) == ALL[name]
    assert "passed over" not in " ".join(map(findings_of, found))
    assert not Part.objects.filter(text__contains="API Error")

    made = [each for each in Attempt.objects.all() if "was copied" not in str(each.findings)]
    # Those recordings count only the root's requests.
    counted = [each for each in made if name in OURS or each.session == found[0]]
    assert len(counted) + SIDE_REQUESTS.get(name, 0) == truth["requests"]
    began = Part.objects.filter(attempt__in=made, arguments__contains=">> log").exclude(
        started_at=None
    )
    assert began.count() == truth["commands_run"]
    assert ends_as_it_exited(found, truth["exit"])
    for child in (each for each in found if each.parent_id):
        assert child.parent.parts.filter(child=child).count() == 1


@pytest.mark.parametrize("name", ALL)
def test_a_run_that_is_read_row_by_row_ends_as_one_that_is_read_whole(name, tmp_path):
    folder = folder_of(name)
    for path in folder.rglob("*.jsonl"):
        copy = tmp_path / path.relative_to(folder)
        growing, whole = Tail(ClaudeCode(), copy), Tail(ClaudeCode(), path)
        settled = set()
        for line in path.read_bytes().splitlines(keepends=True):
            append(copy, line)
            growing.catch_up()
            settled |= endings_in(growing.mirror(Live(since=1, busy_after=0)))
        whole.catch_up()
        ends = [tail.mirror(None) for tail in (growing, whole)]
        assert (ends[0] and ends[0].turns) == (ends[1] and ends[1].turns)
        assert settled <= endings_in(ends[1]), "An ending was shown, and then taken back."


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in OFTEN_BROKEN else pytest.mark.slow) for n in ALL]
)
@pytest.mark.parametrize("is_alive", [True, False], ids=["with its process", "with none in sight"])
def test_watching_a_run_grow_stores_what_importing_it_does(name, is_alive, home, look, follower):
    with transaction.atomic():
        imported(name)
        expected = stored()
        transaction.set_rollback(True)
    folder = folder_of(name)
    shutil.copytree(folder, home, ignore=shutil.ignore_patterns("*.jsonl"), dirs_exist_ok=True)
    for each in (home, *home.rglob("*/")):
        each.chmod(0o700)
    was_at_work = False

    for path in sorted(folder.rglob("*.jsonl"), key=lambda each: len(each.parts)):
        session = path.parents[1].name if "subagents" in path.parts else path.stem
        with Transcript(home).start_process(sessionId=is_alive * session, startedAt=1) as process:
            try:
                for line in path.read_bytes().splitlines(keepends=True):
                    for half in (line[: len(line) // 2], line[len(line) // 2 :]):
                        append(home / path.relative_to(folder), half)
                        look()
                        was_at_work |= bool(follower.open_sessions)
            finally:
                process.kill()
        look()
        assert audit.breaches() == []

    assert stored() == expected
    assert was_at_work == is_alive


def test_usage_counts_once_for_each_request(audited):
    [session] = imported("clean")
    assert (session.usage["input"], session.usage["output"]) == (22, 14)


def test_usage_that_no_provider_gave_is_unknown(audited):
    [session] = imported("no-usage")
    assert session.usage is None


@pytest.mark.parametrize(
    ("name", "card", "in_doubt"),
    [
        ("terminal-killed-while-asking", "Not run: the turn was cut off first", "Nothing."),
        ("terminal-killed-after-approval", "Started, outcome unknown", "50 started, and"),
        ("killed-while-reading", MAY_HAVE, "notes may have started"),
        ("version-2.1.330-killed-in-command", MAY_HAVE, "50 may have started"),
    ],
)
def test_the_page_claims_no_more_of_a_killed_call_than_is_known(
    name, card, in_doubt, home, look, settings
):
    [watch] = settings.TURNWATCH.watch
    settings.TURNWATCH = replace(settings.TURNWATCH, watch=[replace(watch, command=["false"])])
    for path in folder_of(name).rglob("*.jsonl"):
        append(home / path.relative_to(folder_of(name)), path.read_bytes())
    look()
    session, operator = Session.objects.get(), Visitor("operator")
    assert card in operator.get(session).one(data_kind="tool").text
    assert in_doubt in operator.get("/sessions/resume/", session=[session.pk]).text


def test_a_copied_call_stays_in_doubt_though_the_fork_s_own_request_is_stored_first(tmp_path):
    [path] = (
        p for p in folder_of("killed-and-forked").rglob("*.jsonl") if "Go on" in p.read_text()
    )
    rows = path.read_bytes().splitlines(keepends=True)
    rows.sort(key=lambda row: not row.startswith(b'{"type":"api-request",'))
    append(tmp_path / path.name, b"".join(rows))
    tail = Tail(ClaudeCode(), tmp_path / path.name)
    tail.catch_up()
    assert tail.mirror(None).turns[0].attempts[0].parts[0].state == "interrupted"


def test_a_fork_does_not_count_again_what_it_copied(audited):
    first, fork = imported("forked")
    assert (first.usage["output"], fork.usage["output"]) == (11, 2)
    assert f"copied from session {first.external_id}" in findings_of(fork)


def test_a_command_that_ran_twice_says_so(audited):
    assert "ran twice" in findings_of(*imported("cut-after-call"))


def test_edits_are_diffs_and_one_that_failed_shows_none(audited):
    [session] = imported("edits")
    write, _, _, edit, failed = (part.diff for part in parts_of(session, "tool"))
    assert write.endswith("@@\n+one\n+two\n")
    assert edit.endswith("@@ -1,2 +1,2 @@\n one\n-two\n+three\n")
    assert not failed


def test_a_rewound_turn_stays_and_says_so_and_a_message_in_mid_turn_is_kept(audited):
    [session] = imported("terminal-rewind")
    rewound = ["rewound" in str(turn.attempts[-1].findings) for turn in turns_of(session)]
    assert rewound == [False, True, False]
    assert [part.text for part in parts_of(session, "other")] == ["Also this."]


def test_only_what_the_model_was_asked_is_a_prompt(audited):
    [session] = imported("terminal-commands")
    assert session.title == "My title"
    assert [turn.prompt for turn in turns_of(session)][1:] == [
        "! echo mine",
        "Stop at once.",
        "Go on.",
    ]


def test_a_compaction_shows_its_summary(audited):
    [session] = imported("compacted")
    assert Part.objects.get(attempt__purpose="compaction").text == "A line was added."
    assert turns_of(session)[1].prompt == "/compact"


@pytest.mark.parametrize("name", ["subagent-dropped", "subagent-dropped-in-background"])
def test_a_dropped_subagent_flags_its_parent(name, audited):
    parent, child = imported(name)
    assert (parent.attention, child.parent) == (["dropped_subagent"], parent)
