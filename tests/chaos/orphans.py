"""Finds every process that a killed one left behind, wherever it went. It needs Linux.

The kernel hands orphans to this process in place of init, so none can hide by changing its session,
its folder or its environment.
"""

import ctypes
import os
from contextlib import suppress

import psutil

from tests.support.processes import is_gone

_SET_CHILD_SUBREAPER = 36


class Orphans:
    def __init__(self):
        self._earlier = set(psutil.Process().children())
        self._groups = set()
        _adopt(True)

    def expect_from(self, pid):
        self._groups.add(pid)

    def alive(self):
        """Those that have ended are reaped."""
        found = []
        for child in set(psutil.Process().children()) - self._earlier:
            with suppress(OSError, psutil.Error):
                if not self._is_adopted(child):
                    continue
                if is_gone(child):
                    os.waitpid(child.pid, os.WNOHANG)
                else:
                    found.append(child)
        return found

    def close(self):
        while left := self.alive():
            for orphan in left:
                _kill_with_descendants(orphan)
        _adopt(False)

    def _is_adopted(self, child):
        """Our own children stay in our session. Each of the stack's leads a group in it."""
        if os.getsid(child.pid) != os.getsid(0):
            return True
        group = os.getpgid(child.pid)
        return group in self._groups and group != child.pid


def _kill_with_descendants(orphan):
    """One with threads reads as gone a moment before its children are handed to us."""
    with suppress(psutil.Error):
        for process in (orphan, *orphan.children(recursive=True)):
            with suppress(psutil.Error):
                process.kill()


def _adopt(on):
    assert ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, int(on), 0, 0, 0) == 0
