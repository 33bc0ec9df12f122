import threading
from contextlib import ExitStack, closing

import pytest
from django.db.models import Sum
from msgspec.structs import replace

from sessions_app.config.schema import Watch
from sessions_app.mirrors import servers
from sessions_app.mirrors.opencode import follower
from sessions_app.mirrors.watching import watcher
from sessions_app.models import Attempt, Session
from tests.mirrors.fake_server import PASSWORD, FakeServer
from tests.mirrors.made import V1, V2
from tests.support import laws
from tests.support.waiting import wait_until


@pytest.fixture
def audited(db):
    yield
    assert [str(breach) for breach in laws.breaches()] == []
    # An import adds up what it has in memory, which must come to what the queryset finds.
    totals = Session.objects.filter(parent=None).aggregate(n=Sum("unpriced_attempts", default=0))
    assert totals["n"] == Attempt.objects.unpriced().count()


@pytest.fixture(params=[V1, V2], ids=["1.x", "2.x"])
def server(request, transactional_db, settings, monkeypatch):
    """A fake opencode that the settings name as "laptop"."""
    monkeypatch.setenv("LAPTOP_PASSWORD", PASSWORD)
    monkeypatch.setattr(follower, "SETTLING_SECONDS", 0.0)
    monkeypatch.setattr(watcher, "beat_seconds", lambda: 0.1)
    with closing(FakeServer(request.param)) as fake:
        entry = Watch(name="laptop", url=fake.url, password_env="LAPTOP_PASSWORD")
        runner = replace(settings.TURNWATCH.runner, lease_seconds=600)
        settings.TURNWATCH = replace(settings.TURNWATCH, watch=[entry], runner=runner)
        yield fake


@pytest.fixture
def start_watcher(server, settings):
    """Starts one, as a web or worker process would, and returns the function that stops it."""
    with ExitStack() as running:

        def start():
            stopping = threading.Event()
            thread = threading.Thread(
                target=watcher.run, args=[*settings.TURNWATCH.watch, stopping]
            )
            thread.start()

            def stop():
                stopping.set()
                thread.join()

            return running.callback(stop)

        yield start
    assert [str(breach) for breach in laws.breaches()] == []


@pytest.fixture
def watching(start_watcher):
    stop = start_watcher()
    wait_until(lambda: servers.statuses()[0].is_live, "contact")
    return stop
