"""Django's backend, with a limit on idle transactions that also holds behind a pooler.

The limit makes the server take back the row locks of a process that froze. PgBouncer refuses it as
a connection option, and may give each transaction another server session, so there it is set in
every transaction.
"""

from typing import Any
from weakref import WeakKeyDictionary

from django.db.backends.postgresql import base

_LIMIT = "idle_in_transaction_session_timeout"
_behind_pooler: WeakKeyDictionary[object, bool] = WeakKeyDictionary()


class DatabaseWrapper(base.DatabaseWrapper):
    def init_connection_state(self) -> None:
        super().init_connection_state()
        if self.connection not in _behind_pooler:
            # A pooler announces a made-up process id when a client connects.
            [server_pid] = self.connection.execute("SELECT pg_backend_pid()").fetchone()
            behind_pooler = server_pid != self.connection.info.backend_pid
            if not behind_pooler:
                self._limit_idling("SESSION")
            _behind_pooler[self.connection] = behind_pooler

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        super().set_autocommit(autocommit, *args, **kwargs)
        if not autocommit and _behind_pooler[self.connection]:
            try:
                self._limit_idling("LOCAL")
            except Exception:
                self.close()  # No `atomic` block has begun, so none would restore autocommit.
                raise

    def chunked_cursor(self) -> Any:
        """Behind a pooler, a cursor on the server lasts no longer than its transaction."""
        self.ensure_connection()
        if _behind_pooler[self.connection] and not self.in_atomic_block:
            return self.cursor()
        return super().chunked_cursor()

    def _limit_idling(self, scope: str) -> None:
        milliseconds = self.settings_dict.get("IDLE_IN_TRANSACTION_MS")
        if milliseconds and _LIMIT not in self.settings_dict["OPTIONS"].get("options", ""):
            with self.wrap_database_errors:
                self.connection.execute(f"SET {scope} {_LIMIT} = {milliseconds:d}")
