"""A rollout while Codex is at work on it, and rows of a kind that no recording has."""

import json
from pathlib import PurePath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.mirrors import rows, sources
from sessions_app.mirrors.codex.reader import RolloutReader
from sessions_app.mirrors.transcripts import lines
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from tests.mirrors.claude_code.transcripts import append
from tests.mirrors.codex.runs import RECORDED, imported, lines_of, rollouts_of
from tests.mirrors.made import outline
from tests.mirrors.test_files import places_in

CODEX = sources.registry()["codex"]


def turns_after(given_rows, live=None):
    reader = RolloutReader(PurePath("rollout.jsonl"))
    for row in given_rows:
        lines.add_row(reader, row)
    return (reader.judge(live) or (None, []))[1]


def rows_of(run, before=None):
    found = lines_of(run)
    end = next((at for at, line in enumerate(found) if before and before in line), None)
    return list(map(json.loads, found[:end]))


def test_it_runs_while_a_process_writes_its_file_and_not_while_one_reads_it(follower):
    path = follower.folder / "rollout-1.jsonl"
    append(path, b"".join(lines_of("killed-in-command")))
    with path.open("ab") as _writing:
        [live] = CODEX.living(follower.folder, {"id": path}).values()
        assert live.since > 0
    with path.open("rb"):
        follower.look({path})
    assert outline(Session.objects.get()) == "aborted: completed[interrupted]"


@pytest.mark.parametrize(
    ("run", "before", "state", "waiting_for", "last"),
    [
        ("killed-in-reply", None, "running", "", "streaming"),
        ("killed-in-command", None, "running", "", "completed"),
        ("subagent", b'"wait_agent"', "running", "", "streaming"),
        ("subagent", b'"tool":"wait"', "waiting", "subagent", "completed"),
    ],
)
def test_work_in_progress_says_what_it_waits_for(run, before, state, waiting_for, last):
    [turn] = turns_after(rows_of(run, before), Live())
    assert (turn.state, turn.waiting_for, turn.attempts[-1].state) == (state, waiting_for, last)


def test_a_call_that_may_have_awaited_approval_says_so():
    [turn] = turns_after(rows_of("terminal-approvals", b'"declined"'))
    assert "Whether the shell call started is unknown" in turn.attempts[-1].findings[0]


@pytest.mark.parametrize(
    ("before", "summary"), [(b"session ID", "it may not have started"), (b"write_stdin", "")]
)
def test_a_command_has_surely_started_once_codex_says_that_it_runs(before, summary):
    rows = json.dumps(rows_of("long-command", before)).replace("codex_exec", "codex-tui")
    [turn] = turns_after(json.loads(rows))
    command = turn.attempts[0].parts[0]
    assert (command.state, command.summary) == ("interrupted", summary)


@pytest.mark.parametrize("run", sorted(path.name for path in RECORDED.iterdir()))
def test_no_ending_is_shown_and_then_taken_back(run):
    def endings(live):
        turns = (reader.judge(live) or (None, []))[1]
        calls = [p for t in turns for a in t.attempts for p in a.parts if p.type == "tool"]
        return {(each.key, each.state) for each in (*turns, *calls) if each.ended_at}

    for path in rollouts_of(run):
        reader, shown = RolloutReader(path), set()
        for line in path.read_bytes().splitlines():
            lines.add_line(reader, line, len(line))
            shown |= endings(Live())
        assert shown <= endings(None)


def test_a_command_that_outlasts_its_turn_is_not_called_cut():
    ending = rows_of("long-command")[-5:]
    [turn] = turns_after(rows_of("long-command", b"write_stdin") + ending)
    command = turn.attempts[0].parts[0]
    assert (command.state, command.summary) == ("completed", "goes on in the background")


def test_it_is_resumed_on_its_own_model_and_provider(follower, settings, tmp_path):
    [session] = imported("clean")
    assert CODEX.options_to_keep(*settings.TURNWATCH.watch, session, tmp_path) == [
        '--config=model_provider="lab"',
        '--config=model="lab-model"',
    ]


def test_a_rewound_session_is_resumed_only_where_it_goes_on(follower, settings):
    before, after = imported("terminal-rewind")
    assert CODEX.resume_arguments(after.external_id, "Go on.")[-2:] == [
        before.external_id,
        "Go on.",
    ]
    with pytest.raises(Conflict, match="goes on as the session “Now a second one"):
        CODEX.resume(*settings.TURNWATCH.watch, before, "Go on.")


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    st.sampled_from(["code", "subagent-dropped", "long-command", "0.104-compaction"]),
    st.integers(0, 10**4),
    st.sampled_from([None, True, -1, 10**30, 1.5, "", "x", [], [1], {}]),
)
def test_a_wrong_value_anywhere_costs_at_most_its_row(run, place, wrong):
    damaged = rows_of(run)
    places = list(places_in(damaged))
    holder, key = places[place % len(places)]
    holder[key] = wrong
    for turn in turns_after(damaged):
        assert rows.turn_fields(turn, 1, None)["ended_at"]
        assert all(rows.digest(attempt) and attempt.ended_at for attempt in turn.attempts)
