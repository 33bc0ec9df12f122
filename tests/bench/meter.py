"""What some processes and all their descendants use."""

import threading
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS = 0.25
# To read a large process's memory takes long, and the product needs the cores.
MOST_OF_A_CORE = 0.02


class Meter:
    """Measures a `with` block: `seconds`, `cpu_seconds`, and memory at its start, peak and end."""

    def __init__(self, *pids):
        self._roots = [psutil.Process(pid) for pid in pids]
        self._processes = self._descendants()
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self):
        self.start_mib = self.peak_mib = self._mib()
        self._cpu_before, self._began = self._cpu(), time.monotonic()
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self.seconds = time.monotonic() - self._began
        self._processes = self._descendants()  # One that has ended is counted by its parent.
        self.cpu_seconds = self._cpu() - self._cpu_before
        self._done.set()
        self._sampler.join()
        self.end_mib = self._mib()
        self.peak_mib = max(self.peak_mib, self.end_mib)

    def _descendants(self):
        return [each for root in self._roots for each in (root, *root.children(recursive=True))]

    def _sample(self):
        rest = SAMPLE_SECONDS
        while not self._done.wait(rest):
            began = time.thread_time()
            self.peak_mib = max(self.peak_mib, self._mib())
            rest = max(SAMPLE_SECONDS, (time.thread_time() - began) / MOST_OF_A_CORE)

    def _cpu(self):
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def _mib(self):
        return self._total(_memory) / 2**20

    def _total(self, read):
        total = 0
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                total += read(process)
        return total


def _memory(process):
    """PSS counts a shared page once over all its users. Only Linux reports it."""
    return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
