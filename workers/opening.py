"""Plans a turn's next request, and stores its attempt."""

from dataclasses import dataclass
from functools import partial

from django.db import DatabaseError, transaction

from sessions_app import lifecycle, toolsets
from sessions_app.lifecycle import Ask, Lease
from sessions_app.models import Attempt, Session
from sessions_app.vocabulary import Sandbox
from workers import calls, equipping, planning, tools
from workers.database import Access
from workers.history import Historian

# A session with no more events than this is quick to read whole.
FEW_EVENTS = 100
# A model's first plan may load the price list.
_models_planned_for: set[str] = set()


@dataclass(frozen=True)
class Opened:
    """The attempt is stored, and its request is yet to be sent."""

    session: Session
    toolset: tools.Toolset
    plan: planning.Plan
    attempt: Attempt


class Opener:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._historian = Historian(lease.session_id)
        self._has_planned = False
        self._has_read_the_uncommitted = False

    async def open(self, step: Ask, database: Access) -> Opened:
        session, turn = step.session, step.turn
        toolset = await calls.equip(session, self._lease, database)
        plan = await database.read(planning.plan, session, turn, toolset, self._sound_historian())
        attempt = await database.write(lifecycle.start_attempt, self._lease, plan.asking)
        _models_planned_for.add(turn.model)
        self._has_planned = True
        return Opened(session, toolset, plan, attempt)

    def open_in_this_change(self, step: Ask) -> Opened | None:
        """For the write that found the step. None where that write might have to wait."""
        session, turn = step.session, step.turn
        if not self._is_quick(step):
            return None
        historian, self._has_read_the_uncommitted = self._sound_historian(), True
        transaction.on_commit(partial(setattr, self, "_has_read_the_uncommitted", False))
        try:
            toolset = equipping.built_in(session)
            plan = planning.plan(session, turn, toolset, historian)
        except DatabaseError:
            raise
        except Exception:
            return None  # `open` meets it again, once the last step's result is safe.
        self._has_planned = True
        return Opened(session, toolset, plan, lifecycle.start_attempt(self._lease, plan.asking))

    def _sound_historian(self) -> Historian:
        """A write that was taken back may go another way when it is tried again."""
        if self._has_read_the_uncommitted:
            self._historian = Historian(self._lease.session_id)
            self._has_read_the_uncommitted = False
        return self._historian

    def _is_quick(self, step: Ask) -> bool:
        session = step.session
        has_servers = toolsets.servers(session) or "servers" in (session.briefing or {})
        if has_servers or step.may_follow_a_cut or step.turn.model not in _models_planned_for:
            return False
        # Before a first request the disk is read for the instructions, and the sandbox is tried.
        is_prepared = bool(session.system_prompt) and session.sandbox == Sandbox.OFF
        return self._has_planned or (is_prepared and session.last_seq <= FEW_EVENTS)
