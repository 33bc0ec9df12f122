"""Nobody watches a session's folder, so it is looked at before a reader is told "Checked"."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sessions_app import actions
from sessions_app.models import Session
from sessions_app.snapshot import one_moment
from sessions_app.vocabulary import CheckState


@contextmanager
def one_moment_of(find: Callable[[], Session]) -> Iterator[Session]:
    """A session whose check has not passed costs no more than `one_moment` and `find`."""
    with one_moment():
        session = find()
        if session.check_state != CheckState.PASSED:
            yield session
            return
    actions.look_at_files(session.pk)
    with one_moment():
        yield find()
