"""Calls in whole turns, on an engine in this process."""

from hashlib import sha256

import pytest

from sessions_app import lifecycle, outputs, told
from sessions_app.models import Chunk
from sessions_app.tools.output import name_from
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers.lab import call

pytestmark = pytest.mark.django_db(transaction=True)

READ = call("read", path="a")
WRITE = call("write", path="a", content="one\nnew\n")
EDIT = call("edit", path="a", old="two", new="deux")


def test_a_waiting_write_holds_the_lines_that_will_be_lost(turn):
    writing = turn(WRITE)
    waiting = writing.go()
    assert waiting.state == "awaiting_approval"
    assert waiting.diff.endswith(" one\n-two\n+new\n")
    assert writing.file.read_text() == "one\ntwo\n"
    done = writing.approve()
    assert (done.state, done.diff) == ("completed", waiting.diff)


def test_a_denied_edit_keeps_its_diff_and_the_reason(turn):
    editing = turn(EDIT)
    lifecycle.deny(editing.go().pk, "ada", "Keep it in English.")
    assert editing.last.diff.endswith("-two\n+deux\n")
    assert editing.last.denial_reason == "Keep it in English."


@pytest.mark.parametrize(
    "calls",
    [(READ, WRITE), (WRITE,), (EDIT,), (call("write", path="a", content="one\ntwo\n"),)],
    ids=["read first", "unread", "edit", "no change"],
)
def test_a_line_added_during_the_approval_is_never_erased(turn, calls):
    changing = turn(*calls)
    changing.go()
    changing.file.write_text("one\ntwo\nmine\n")
    assert changing.approve().summary.startswith("changed since it was")
    assert changing.file.read_text() == "one\ntwo\nmine\n"


PERSON = call("shell", command="echo mine >> a")


@pytest.mark.parametrize(
    ("calls", "state"),
    [
        ((READ, PERSON, WRITE), "failed"),
        ((call("read", path="./a"), PERSON, EDIT, WRITE), "failed"),
        ((EDIT, PERSON, WRITE), "failed"),
        ((READ, PERSON, READ, WRITE), "completed"),
        ((READ, EDIT, WRITE, WRITE), "completed"),
    ],
    ids=["read", "edited since", "only edited", "read again", "its own changes"],
)
def test_write_replaces_only_what_the_model_last_saw(turn, calls, state):
    writing = turn(*calls, approvals="auto")
    assert writing.go().state == state
    assert ("mine" in writing.file.read_text()) == (state == "failed")


def test_nobody_is_asked_to_approve_an_edit_that_cannot_be_made(turn):
    refused = turn(call("edit", path="a", old="three", new="trois")).go()
    assert (refused.state, refused.summary) == ("not_run", "no match")
    assert "Read it and copy exactly" in told.call_result(refused)


def test_a_slip_runs_as_what_it_means_and_is_a_finding(turn):
    done = turn(call("functions.Read", file_path="a", offset="2", description="Look")).go()
    assert (done.name, done.input, done.output) == ("read", {"path": "a", "offset": 2}, "2\ttwo\n")
    assert len(done.attempt.findings) == 4


def counting_to(last):
    return "".join(f"{number}\n" for number in range(1, last + 1))


def test_the_whole_output_is_kept_and_the_model_can_page_through_it(turn):
    first = turn(call("shell", command="seq 1 1700000"), approvals="auto")
    done = first.go()
    whole = counting_to(1_700_000)
    assert len(whole) > 10 << 20
    assert outputs.whole(done) == whole
    assert outputs.lines(done) == 1_700_000
    assert len(done.output) < 31_000
    assert done.path in done.output


def test_read_pages_through_a_kept_output(turn):
    name = name_from(sha256(counting_to(20_000).encode()).hexdigest())
    paging = turn(
        call("shell", command="seq 1 20000"),
        call("read", path=name, offset=9000, limit=1),
        approvals="auto",
    )
    assert paging.go().output == "9000\t9000\n[There is more. Continue with offset 9001.]"


@pytest.mark.parametrize("cut", ["stop", "kill"])
def test_a_cut_command_keeps_its_output_and_the_live_view_followed_its_end(turn, record, cut):
    running = turn(call("shell", command="seq 1 300000; sleep 600"), approvals="auto")
    work = running.start()
    wait_until(Chunk.objects.filter(text__endswith="\n300000\n").exists, "the end to stream")
    assert sum(len(chunk.text) for chunk in Chunk.objects.all()) < 200_000

    if cut == "stop":
        lifecycle.stop(running.session.pk, "ada")
    else:
        wait_until(lambda: running.last.output_lines == 300_000, "the output to be kept")
        lifecycle.give_up(record.lease(running.session), Failure(ErrorKind.WORKER_LOST))
    work.result(PATIENCE_SECONDS)
    cut_off = running.last
    assert cut_off.state == "interrupted"
    assert outputs.whole(cut_off) == counting_to(300_000)
    assert len(told.call_result(cut_off)) < 31_000
    assert cut_off.path in told.call_result(cut_off)
