"""An engine in this process, so that faults can be planted in our own code."""

from contextlib import closing
from functools import partial
from threading import get_ident

import psutil
import pytest
from django.db import OperationalError, connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from sessions_app import captures, lifecycle, sql, timeline
from sessions_app.models import Chunk, Note
from sessions_app.values import ToolResult
from tests.stories.props import MARK, marks
from tests.support.record import call as called
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers import gate as the_gate
from workers import opening, planning, runner
from workers.advancing import go_on
from workers.engine import Engine
from workers.lab import Lab, call, gate, http_error, malformed_call, reply, stall, text
from workers.opening import Opener
from workers.recorder import Recorder

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def lab(configure):
    with Lab() as running:
        configure(providers={"lab": running.provider(context_window=100_000)})
        yield running


@pytest.fixture
def engine(record):
    with closing(Engine(slots=4)) as running:
        yield running


@pytest.fixture
def run(record, engine):
    def run_to_rest(session=None):
        session = session or record.start(model="lab/simulated")
        engine.run_turn(record.turn(session).pk).result(PATIENCE_SECONDS)
        return session, timeline.read(session).turns[-1]

    return run_to_rest


def fail_on(monkeypatch, owner, name, call_number):
    original, calls = getattr(owner, name), []

    def failing(*args, **kwargs):
        calls.append(args)
        if len(calls) == call_number:
            raise RuntimeError("a library's own words")
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    ("owner", "name", "call_number"),
    [(Recorder, "text_added", 2), (the_gate, "judge", 1), (lifecycle, "end_attempt", 1)],
)
def test_an_error_of_ours_after_output_interrupts_and_sends_nothing_again(
    lab, run, monkeypatch, owner, name, call_number
):
    script = lab.script("", reply(text("So ", "far"), MARK))
    fail_on(monkeypatch, owner, name, call_number)
    session, turn = run()
    assert (turn.state, turn.error.kind, len(script.requests)) == ("interrupted", "internal", 1)
    assert turn.attempts[0].parts[0].text.startswith("So ")
    assert marks({"workspace": session.workspace}) == 0


def test_a_request_that_cannot_be_planned_keeps_the_result_before_it(lab, run, monkeypatch):
    script = lab.steps("", reply(MARK), reply("Done."))
    plan = planning.plan

    def fail_after_a_step(session, turn, *more):
        if turn.step > 1:
            raise RuntimeError("a library's own words")
        return plan(session, turn, *more)

    monkeypatch.setattr(planning, "plan", fail_after_a_step)
    _, turn = run()
    assert (turn.state, turn.error.kind, len(script.requests)) == ("failed", "internal", 1)
    assert [part.state for attempt in turn.attempts for part in attempt.parts] == ["completed"]


def test_an_error_in_a_turns_first_step_fails_it_and_leaves_nothing_due(lab, run, monkeypatch):
    def broken(*args, **kwargs):
        raise RuntimeError("a library's own words")

    monkeypatch.setattr(lifecycle, "advance", broken)
    _, turn = run()
    assert (turn.state, turn.error.kind, lab.requests) == ("failed", "internal", [])


def test_a_task_delivered_twice_runs_once(lab, engine, record):
    script = lab.steps("", reply(MARK), reply("Done."))
    session = record.start(model="lab/simulated")
    turn_id = record.turn(session).pk
    for delivery in [engine.run_turn(turn_id) for _ in range(3)]:
        delivery.result(PATIENCE_SECONDS)
    engine.run_turn(turn_id).result(PATIENCE_SECONDS)
    assert (len(script.requests), marks({"workspace": session.workspace})) == (2, 1)


@pytest.mark.parametrize("landed", [True, False])
def test_a_write_whose_commit_is_in_doubt_happens_once(engine, record, monkeypatch, landed):
    session = record.start()
    commit, tries, doomed_threads = BaseDatabaseWrapper._commit, [], set()

    def write():
        if not tries:
            doomed_threads.add(get_ident())
        tries.append(Note.objects.create(session=session, text="Once."))

    def broken_commit(self):
        doomed = get_ident() in doomed_threads
        doomed_threads.discard(get_ident())
        if landed or not doomed:
            commit(self)
        if doomed:
            raise OperationalError("the connection is lost")

    monkeypatch.setattr(BaseDatabaseWrapper, "_commit", broken_commit)
    engine.database.submit(write).result(PATIENCE_SECONDS)
    assert (Note.objects.count(), len(tries)) == (1, 1 if landed else 2)


def test_a_transaction_that_postgresql_ends_for_standing_still_is_tried_again(engine, record):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite ends no transaction")
    session, tries = record.start(), []

    def write():
        tries.append(None)
        if len(tries) == 1:
            [(pid,)] = sql.rows("SELECT pg_backend_pid()")
            sql.execute("SET LOCAL idle_in_transaction_session_timeout = 1")
            wait_until(lambda: not psutil.pid_exists(pid))
        Note.objects.create(session=session, text="Once.")

    engine.database.submit(write).result(PATIENCE_SECONDS)
    assert (Note.objects.count(), len(tries)) == (1, 2)


def test_the_model_is_not_told_what_only_a_write_that_was_taken_back_had_stored(record):
    session = record.start()
    record.reply(session, called("read", path="a"))
    lease = record.lease(session)
    opener, running = Opener(lease), record.calls(session)[0]
    opening._models_planned_for.add(session.model)

    def told_of(output):
        finish = partial(lifecycle.finish_tool, lease, running.pk, ToolResult(True, output))
        return go_on(lease, finish, False, None, opener).plan.request.messages[-1].parts[0].result

    with transaction.atomic():
        assert told_of("taken back") == "taken back"
        transaction.set_rollback(True)
    assert told_of("stored") == "stored"


def test_a_step_renews_a_lease_that_the_heartbeat_has_passed_over(record):
    session = record.start()
    lease = record.lease(session)
    record.lapse(session)
    go_on(lease, None, False, None, Opener(lease))
    assert not record.turn(session).is_unresponsive


def test_calls_that_do_not_fit_are_not_run_and_the_model_is_told_why(lab, run):
    unfit = [call("shell", command="ls", cwd="/"), call("teleport"), malformed_call("shell"), MARK]
    script = lab.steps("", reply(*unfit), reply("Done."))
    _, turn = run()
    found = [(part.state, part.reason) for part in turn.attempts[0].parts]
    assert found == [
        ("not_run", "malformed"),
        ("not_run", "unknown_tool"),
        ("not_run", "malformed"),
        ("completed", None),
    ]
    assert "cwd" in script.requests[1].results[0].text


def test_a_nul_in_a_command_is_a_tool_error_and_in_output_is_stored(lab, run):
    lab.steps(
        "",
        reply(call("shell", command="echo \0"), call("shell", command=r"printf 'a\0b'")),
        reply("Done."),
    )
    _, turn = run()
    refused, printed = turn.attempts[0].parts
    assert (turn.state, refused.state, printed.state, len(printed.output)) == (
        "completed",
        "failed",
        "completed",
        3,
    )


def test_no_configured_secret_reaches_a_command(lab, run, configure, monkeypatch):
    monkeypatch.setenv("HOUSE_KEY", "hunter2")
    configure(providers={"house": lab.provider(api_key_env="HOUSE_KEY")})
    lab.steps("", reply(call("shell", command="env")), reply("Done."))
    output = run()[1].attempts[0].parts[0].output
    assert "PATH=" in output
    assert "hunter2" not in output


def test_a_provider_that_left_the_settings_fails_the_turn_in_plain_words(record, run):
    session = record.start()
    session.turns.update(model="gone/model")
    _, turn = run(session)
    assert (turn.state, turn.error.kind) == ("failed", "invalid_request")
    assert "no provider named 'gone'" in turn.error.message


def test_a_permanent_error_is_not_retried(lab, run):
    script = lab.script("", http_error(401))
    _, turn = run()
    assert (turn.state, turn.error.kind, len(script.requests)) == ("failed", "auth", 1)


def test_an_attempt_that_never_ends_by_itself_still_has_a_capture(lab, engine, record, monkeypatch):
    monkeypatch.setattr(runner, "EARLY_CAPTURE_SECONDS", 0.1)
    lab.script("", reply("First ", gate("held"), "second", stall()))
    session = record.start("The prompt.", model="lab/simulated")
    running = engine.run_turn(record.turn(session).pk)
    attempt = wait_until(session.attempts.first)
    assert b"The prompt." in wait_until(lambda: captures.load(attempt)).request_body

    lab.release("held")
    wait_until(lambda: Chunk.objects.filter(text__contains="second").exists())
    lifecycle.stop(session.pk, "admin", grace=PATIENCE_SECONDS)
    running.result(PATIENCE_SECONDS)
    assert b"second" in captures.load(attempt).response_head
