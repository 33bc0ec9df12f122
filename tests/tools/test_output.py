from types import SimpleNamespace

import pytest

from sessions_app import outputs
from sessions_app.lifecycle import steps
from sessions_app.tools import output
from sessions_app.tools.output import KEPT_END, KEPT_START, SKIPPING, Output
from tests.support.record import call


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(output, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def test_a_slow_command_streams_every_line_however_long_it_runs(clock):
    live, lines = [], [f"test number {number} passed\n" for number in range(10_000)]
    printed = Output(live.append)
    for line in lines:
        clock.seconds += 0.1
        printed.add(line.encode())
    printed.flush()
    assert "".join(live) == "".join(lines)


def test_an_hour_of_flood_streams_little_and_still_follows_the_end(clock):
    live = []
    printed = Output(live.append)
    for second in range(3600):
        clock.seconds += 1
        printed.add(b"second %d\n" % second * 1000)
    assert len("".join(live)) < 1_300_000
    assert int(live[-1].split()[-1]) > 3590
    assert live[-1].startswith(SKIPPING)


@pytest.mark.slow
def test_past_the_limit_both_ends_are_kept_and_the_gap_is_stated(record, clock):
    session = record.start()
    record.reply(session, call("shell", command="yes"))
    lease, [running] = record.lease(session), record.calls(session)
    printed = Output(lambda text: None, lambda kept: steps.keep_output(lease, running.pk, kept))
    rows = [b"%065535d\n" % number for number in range(320)]
    for row in rows:
        clock.seconds += 0.1
        printed.add(row)
    printed.flush()

    running.refresh_from_db()
    whole = b"".join(rows).decode()
    start, rest = outputs.whole(running).split("\n[")
    note, end = rest.split("]\n")
    assert start == whole[:KEPT_START]
    assert whole.endswith(end)
    assert KEPT_END <= len(end) <= 2 * KEPT_END
    assert note.startswith(f"{len(whole) - len(start) - len(end):,} bytes are missing")
    assert outputs.lines(running) == 320
