"""Tells which files in a folder may have changed, from a thread of its own."""

import logging
import threading
import time
from pathlib import Path

import watchfiles

logger = logging.getLogger(__name__)

# Events can be lost: in a flood, in a folder that was just made, or on a network drive.
LOOK_OVER_SECONDS = 60
_QUIET_MILLISECONDS = 25
_LONGEST_BURST_MILLISECONDS = 50
_WAKE_MILLISECONDS = 1000


class Noticer:
    """A folder among the changes stands for all that is in it."""

    def __init__(self, folder: Path, stopping: threading.Event) -> None:
        self._folder, self._stopping = folder, stopping
        self._changed = {folder}
        self._arrival = threading.Condition()
        self._must_poll = False

    def take(self, patience: float) -> set[Path]:
        with self._arrival:
            self._arrival.wait_for(lambda: self._changed, patience)
            changed, self._changed = self._changed, set()
        return changed

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._listen()
            except FileNotFoundError:
                # The tool makes the folder with its first session.
                self._stopping.wait(_WAKE_MILLISECONDS / 1000)
            except (OSError, RuntimeError) as error:
                if not self._must_poll:
                    logger.warning("%s gives no events, and is polled: %s", self._folder, error)
                self._must_poll = True
                self._stopping.wait(_WAKE_MILLISECONDS / 1000)
            self._tell({self._folder})

    def _listen(self) -> None:
        """Returns once the folder has been replaced."""
        inode, look_over_at = self._folder.stat().st_ino, 0.0
        for changes in watchfiles.watch(
            self._folder,
            watch_filter=None,
            debounce=_LONGEST_BURST_MILLISECONDS,
            step=_QUIET_MILLISECONDS,
            stop_event=self._stopping,
            rust_timeout=_WAKE_MILLISECONDS,
            yield_on_timeout=True,
            force_polling=self._must_poll or None,
            poll_delay_ms=_WAKE_MILLISECONDS,
            ignore_permission_denied=True,
        ):
            paths = {Path(name) for _, name in changes}
            is_gone = (watchfiles.Change.deleted, str(self._folder)) in changes
            if is_gone or self._folder.stat().st_ino != inode:
                return
            # The first look covers what was written before the listening began.
            if time.monotonic() >= look_over_at:
                paths.add(self._folder)
                look_over_at = time.monotonic() + LOOK_OVER_SECONDS
            self._tell(paths)

    def _tell(self, paths: set[Path]) -> None:
        if paths:
            with self._arrival:
                self._changed |= paths
                self._arrival.notify()
