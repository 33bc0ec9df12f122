"""Our own processes die, freeze, or lose Redis and the database."""

import signal
import sqlite3
from contextlib import closing, contextmanager, nullcontext
from datetime import datetime, timedelta

import pytest
import redis
from playwright.sync_api import expect

from sessions_app import tasks
from tests.stories.props import (
    LONG_COMMAND,
    MARK,
    call_states,
    card,
    long_command_child,
    marks,
    path_of,
    press_resume,
    spinners,
    watch,
)
from tests.support.client import text_of
from tests.support.processes import is_gone
from tests.support.waiting import wait_until
from workers.lab import gate, http_error, reply, stall


def streaming(stack, marker, words="So far"):
    """A session whose reply is held in mid-text, until the gate named `marker` opens."""
    stack.lab.steps(marker, reply(words, gate(marker), MARK), reply(f"{marker} is done."))
    return stack.api.wait_for(stack.api.start(marker), lambda found: text_of(found) == words)


@contextmanager
def sqlite_write_lock(stack):
    with closing(sqlite3.connect(stack.folder.database, timeout=60, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def freeze_between_writes(stack, *processes):
    """One that froze inside a SQLite write would block all the others, which is `up`'s to mend."""
    with nullcontext() if stack.postgres else sqlite_write_lock(stack):
        for process in processes:
            process.freeze()


def let_leases_pass(count, stack):
    """Time itself is the fault here, so the condition is the clock."""
    until = datetime.now() + timedelta(seconds=count * stack.settings["runner"]["lease_seconds"])
    wait_until(lambda: datetime.now() > until, "the leases to run out")


def wait_for_a_whole_sweep(stack):
    """By then a sweeper that was going to take a lease has taken it."""
    let_leases_pass(1.5, stack)
    stack.wait_until_healthy()


@pytest.mark.slow
def test_the_eternal_spinner_when_the_server_is_killed(new_stack, tabs):
    # Far longer than the test's patience: only `up` knowing its own dead can end these turns.
    stack = new_stack(runner={"lease_seconds": 600}).up()
    talking = streaming(stack, "Talking")
    silent_script = stack.lab.script("Silent", reply("Never", fault=stall("before_output")))
    silent = stack.api.start("Silent")
    silent_script.wait_for(1)
    pages = [
        watch(tabs, stack, path) for path in (path_of(talking), path_of(silent), "/", "/sessions/")
    ]
    for page in pages:
        expect(spinners(page).first).to_be_visible()

    tabs.allow()
    stack.supervisor.kill()
    for page in pages:
        expect(spinners(page)).to_have_count(0)
    stack.supervisor.start()

    for page in pages:
        expect(page.locator("main")).to_contain_text("Aborted")
        expect(spinners(page)).to_have_count(0)
    expect(card(pages[0], "attempt", "aborted")).to_contain_text("So far")
    for session in (talking, silent):
        assert stack.api.session(session)["turns"][0]["error"]["kind"] == "restart"


@pytest.mark.database
def test_the_command_in_doubt_when_the_only_worker_is_killed(new_stack, tabs):
    stack = new_stack().start()
    talking = streaming(stack, "Talking")
    script = stack.lab.steps("Deploy", reply(LONG_COMMAND), reply("I checked, and it is done."))
    session = stack.api.start("Deploy", on_interrupt="resume")
    child = long_command_child(session)
    page = watch(tabs, stack, path_of(session))
    expect(card(page, "tool", "running")).to_contain_text("started")

    stack.workers[0].send(signal.SIGKILL)
    wait_until(lambda: is_gone(child), "the command to die with its worker")
    expect(card(page, "tool", "interrupted")).to_be_visible()
    expect(card(page, "turn", "aborted")).to_be_visible()
    expect(spinners(page)).to_have_count(0)
    aborted = stack.api.wait_for(talking, "aborted")
    assert (text_of(aborted), aborted["turns"][0]["error"]["kind"]) == ("So far", "worker_lost")

    stack.add_worker()
    expect(card(page, "tool", "interrupted")).to_contain_text("Cut off, changed")
    assert "sleep 600" in press_resume(page)
    expect(card(page, "turn", "completed")).to_be_visible()
    assert "outcome is unknown" in script.requests[1].results[0].text
    assert marks(session) == 1


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_the_zombie(new_stack, tabs, database):
    stack = new_stack(database).start()
    session = streaming(stack, "Zombie")
    page = watch(tabs, stack, path_of(session))
    freeze_between_writes(stack, stack.workers[0])
    # The rest of the reply, with its call, now waits in the frozen worker's socket.
    stack.lab.release("Zombie")
    expect(card(page, "turn", "aborted")).to_be_visible()
    before = stack.api.session(session)

    stack.workers[0].thaw()
    assert stack.api.run("Is it working again?")["status"] == "completed"
    assert stack.workers[0].stop() == 0
    assert (stack.api.session(session), marks(session)) == (before, 0)
    expect(spinners(page)).to_have_count(0)


@pytest.mark.slow
def test_a_sleeping_laptop_and_a_new_process_abort_nothing(new_stack, tabs):
    stack = new_stack().start()
    session = streaming(stack, "Laptop")
    page = watch(tabs, stack, path_of(session))
    tabs.allow()
    freeze_between_writes(stack, *stack.processes)
    let_leases_pass(1.5, stack)
    for process in stack.processes:
        process.thaw()
    stack.add_worker()
    wait_for_a_whole_sweep(stack)
    stack.lab.release("Laptop")
    expect(card(page, "turn", "completed")).to_contain_text("Laptop is done.")
    assert marks(session) == 1


@pytest.mark.slow
def test_the_lost_doorbell(new_stack, tabs):
    stack = new_stack(runner={"lease_seconds": 30}).start()
    under_way = streaming(stack, "Under way")
    page = watch(tabs, stack, path_of(under_way))
    scripts = [stack.lab.steps(name, reply(MARK), reply("Done.")) for name in ("Unrung", "Flushed")]

    stack.redis.kill()
    unrung = stack.api.start("Unrung")
    stack.lab.release("Under way")
    expect(card(page, "turn", "completed")).to_contain_text("Under way is done.")
    stack.redis.start()
    assert stack.api.settled(unrung)["status"] == "completed"

    stack.workers[0].stop()
    flushed = stack.api.start("Flushed")
    with redis.Redis.from_url(stack.env["REDIS_URL"]) as broker:
        wait_until(lambda: broker.llen(tasks.QUEUE), "the task to be queued")
        broker.flushall()
    stack.workers[0].start()
    assert stack.api.settled(flushed)["status"] == "completed"
    assert [marks(session) for session in (under_way, unrung, flushed)] == [1, 1, 1]
    assert [len(script.requests) for script in scripts] == [2, 2]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.slow
def test_a_database_that_is_away_for_longer_than_a_lease_costs_nothing(new_stack, tabs, database):
    stack = new_stack(database).start()
    session = streaming(stack, "Outage")
    page = watch(tabs, stack, path_of(session))
    tabs.allow()
    with postgres_stopped(stack) if stack.postgres else sqlite_write_lock(stack):
        stack.lab.release("Outage")
        let_leases_pass(1.25, stack)
        assert marks(session) == 0
    expect(card(page, "turn", "completed")).to_contain_text("Outage is done.")
    assert marks(session) == 1


@contextmanager
def postgres_stopped(stack):
    stack.postgres.stop()
    yield
    stack.postgres.start()


@pytest.mark.slow
def test_the_deploy(new_stack, tabs):
    stack = new_stack(runner={"shutdown_grace_seconds": 6, "lease_seconds": 10}).start()
    quick, slow = streaming(stack, "Quick"), streaming(stack, "Slow")
    stack.lab.steps("Asking", reply(MARK), reply("Done."))
    stack.lab.script("Retrying", http_error(429, retry_after=600))
    waiting = [stack.api.start("Asking", approvals="ask"), stack.api.start("Retrying")]
    waiting = [stack.api.wait_for(session, "waiting") for session in waiting]
    page = watch(tabs, stack, path_of(slow))

    stack.workers[0].send(signal.SIGTERM)
    wait_until(lambda: stack.query("Worker.objects.get().draining"), "the worker to drain")
    stack.lab.release("Quick")
    late = stack.api.start("Sent during the deploy")
    assert stack.workers[0].wait() == 0

    expect(card(page, "turn", "aborted")).to_contain_text("restarted")
    assert [stack.api.session(session)["status"] for session in (quick, late)] == [
        "queued",
        "queued",
    ]
    assert call_states(stack.api.session(quick)) == ["pending"]
    stack.workers[0].start()
    assert [stack.api.settled(session)["status"] for session in (quick, late)] == ["completed"] * 2
    assert marks(quick) == 1
    assert [stack.api.session(session) for session in waiting] == waiting
