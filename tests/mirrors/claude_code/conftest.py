import threading

import pytest
from msgspec.structs import replace

from sessions_app import audit
from sessions_app.config.schema import Watch
from sessions_app.mirrors import servers
from sessions_app.mirrors.transcripts import following
from sessions_app.mirrors.watching import watcher
from tests.mirrors.claude_code.homes import Transcript, follower_of
from tests.support.waiting import wait_until


@pytest.fixture
def home(tmp_path, settings):
    """A folder that the settings name as "claude"."""
    folder = tmp_path / "claude"
    (folder / "projects").mkdir(parents=True)
    watch = Watch(name="claude", kind="claude-code", path=str(folder))
    runner = replace(settings.TURNWATCH.runner, lease_seconds=600)
    settings.TURNWATCH = replace(settings.TURNWATCH, watch=[watch], runner=runner)
    return folder


@pytest.fixture
def follower(home, settings, audited):
    return follower_of(*settings.TURNWATCH.watch)


@pytest.fixture
def look(follower):
    return lambda: follower.look({follower.folder})


@pytest.fixture
def live(home):
    """A transcript with a prompt, and a process that is at work on it."""
    transcript = Transcript(home)
    with transcript.start_process() as transcript.process:
        yield transcript.prompt()
        transcript.process.kill()


@pytest.fixture
def start_watching(transactional_db, home, settings, monkeypatch):
    """Starts the real watcher, with its threads and the system's events."""
    monkeypatch.setattr(watcher, "beat_seconds", lambda: 0.1)
    monkeypatch.setattr(following, "PULSE_SECONDS", 0.05)
    stopping, threads = threading.Event(), []

    def start():
        threads.append(
            threading.Thread(target=watcher.run, args=[*settings.TURNWATCH.watch, stopping])
        )
        threads[0].start()
        wait_until(lambda: servers.statuses()[0].is_live, "contact")

    yield start
    stopping.set()
    for thread in threads:
        thread.join()
    assert [str(breach) for breach in audit.breaches()] == []
