import os
import threading

import pytest
from django.utils import timezone

from sessions_app import background, catalog, sandbox
from sessions_app.config import last_good
from sessions_app.config.errors import BrokenFile
from sessions_app.refusals import Invalid
from sessions_app.setup import reloading
from sessions_app.values import Usage
from tests.support.waiting import wait_until

GOOD = """\
[providers.p]
protocol = "anthropic"
api_key_env = "P_KEY"
prices.m = { input = 1, output = 2 }
"""


@pytest.mark.parametrize(
    ("mistake", "line"),
    [
        ("\n[runner]\n# A comment.\nmax_step = 3\n", 8),
        ("\nmodels = [one]\n", 6),
        ("models = [", 5),
        ('\n[providers."a.b"]\nmodels = []\n', 6),
        ('[[watch]]\nname = "a"\nkind = "codex"\n[[watch]]\nname = "b"\nkind = "codx"\n', 10),
        ('[sandbox]\nhosts = [\n  "a.test",\n  "http://b.test",\n]\n', 8),
        ("[runer.deep]\nx = 1\n", 5),
        ('[profiles.night]\nmodel = "bare"\n', 5),
        ("[runner]\n[providers.p.variants.v]\nbodi = 1\n", 7),
        ('[watch]\nname = "a"\n', 5),
    ],
)
def test_a_broken_file_keeps_the_last_good_settings_and_names_the_line(
    file, settings, mistake, line
):
    file.write(GOOD)
    good = settings.TURNWATCH
    file.write(GOOD + mistake)
    assert (settings.TURNWATCH is good, reloading.state.fault.line) == (True, line)

    file.write("")
    assert (settings.TURNWATCH.providers, reloading.state.fault) == ({}, None)


def test_a_file_that_is_gone_or_half_written_changes_nothing(file, settings, monkeypatch):
    file.write(GOOD)
    file.path.unlink()
    reloading.catch_up()
    assert "gone" in reloading.state.fault.cause

    read = reloading._read
    monkeypatch.setattr(reloading, "_read", lambda: (read(), file.path.write_text(GOOD))[0])
    file.write("")
    assert list(settings.TURNWATCH.providers) == ["p"]


def test_a_removed_provider_serves_only_earlier_turns_and_its_variable_stays_hidden(file):
    file.write(GOOD)
    provider, accepted_at = catalog.find_provider("p/m"), timezone.now()
    file.write("")

    assert catalog.provider_of_turn("p/m", "", accepted_at) == provider
    assert catalog.cost_of("p/m", Usage(output=10**6)) == 2
    assert "P_KEY" in reloading.secret_variables()
    with pytest.raises(Invalid, match="no provider named"):
        catalog.provider_of_turn("p/m", "", timezone.now())


def test_a_turn_finds_a_provider_that_its_worker_has_not_noticed_yet(file):
    file.path.write_text(GOOD)
    assert catalog.provider_of_turn("p/m", "", timezone.now()).api_key_env == "P_KEY"


def test_the_sandbox_follows_and_the_lease_waits_for_a_restart(file, settings, tmp_path):
    file.write('[sandbox]\nhosts = ["a.test"]\n[runner]\nlease_seconds = 99\nmax_steps = 5')
    assert sandbox._bounds_of_the_settings(tmp_path, tmp_path).hosts == ("a.test",)
    runner = settings.TURNWATCH.runner
    assert (runner.lease_seconds, runner.max_steps) == (10, 5)
    assert reloading.state.awaiting_restart == ["lease_seconds"]


def test_only_the_thread_of_a_changed_entry_is_replaced(file, monkeypatch):
    started = []
    monkeypatch.setattr(background, "_spawn", lambda _, job, stop: started.append(stop))
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(reloading, "SETTLE_SECONDS", 0.05)
    kept = '[[watch]]\nname = "a"\nkind = "codex"\n'
    file.write(kept)
    until = threading.Event()
    follower = threading.Thread(target=background.follow_the_settings, args=[until])
    follower.start()
    try:
        for count in (1, 2, 3):
            wait_until(lambda count=count: len(started) == count, "a thread")
            stopped = [stop.is_set() for stop in started]
            file.path.write_text(f'{kept}[[webhooks]]\nurl = "http://127.0.0.1:1/{count}"\n')
    finally:
        until.set()
        follower.join()
    assert stopped == [False, True, False]


def test_only_a_child_of_up_starts_from_the_last_good_file(file, monkeypatch, tmp_path):
    monkeypatch.setenv(last_good.VARIABLE, str(tmp_path / last_good.FILE_NAME))
    file.write(GOOD)
    file.write("[runner")

    config, stamp = last_good.load(tmp_path, os.environ)
    assert (list(config.providers), stamp) == (["p"], ())
    with pytest.raises(BrokenFile):
        last_good.load(tmp_path, {})
