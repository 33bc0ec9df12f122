from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier, BrokenBarrierError

from sessions_app.singleton import singleton


def test_threads_that_come_first_together_get_the_same_one():
    both_inside = Barrier(2)

    @singleton
    def the_one():
        with suppress(BrokenBarrierError):
            both_inside.wait(timeout=0.2)
        return object()

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: the_one(), range(2))

    assert first is second is the_one()
