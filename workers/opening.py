"""Plans a turn's next request, and stores its attempt."""

from dataclasses import dataclass

from django.db import DatabaseError

from sessions_app import lifecycle, toolsets
from sessions_app.lifecycle import Ask, Lease
from sessions_app.models import Attempt, Session
from workers import calls, equipping, planning, tools
from workers.database import Access
from workers.history import Historian


@dataclass(frozen=True)
class Opened:
    """The attempt is stored, and its request is yet to be sent."""

    session: Session
    toolset: tools.Toolset
    plan: planning.Plan
    attempt: Attempt


class Opener:
    def __init__(self, lease: Lease, database: Access) -> None:
        self._lease, self._database = lease, database
        self._historian = Historian(lease.session_id)
        self._model_planned_for = ""

    async def open(self, step: Ask) -> Opened:
        session, turn = step.session, step.turn
        toolset = await calls.equip(session, self._lease, self._database)
        plan = await self._database.read(planning.plan, session, turn, toolset, self._historian)
        attempt = await self._database.write(lifecycle.start_attempt, self._lease, plan.asking)
        self._model_planned_for = turn.model
        return Opened(session, toolset, plan, attempt)

    def open_in_this_change(self, step: Ask) -> Opened | None:
        """For the write that ends the step before. None where that write might have to wait.

        A first plan reads the whole history and may load the price list, and a server's tools
        come over a connection.
        """
        session, turn = step.session, step.turn
        has_servers = toolsets.servers(session) or "servers" in (session.briefing or {})
        if turn.model != self._model_planned_for or step.may_follow_a_cut or has_servers:
            return None
        try:
            toolset = equipping.built_in(session)
            plan = planning.plan(session, turn, toolset, self._historian)
        except DatabaseError:
            raise
        except Exception:
            return None  # `open` meets it again, once the last step's result is safe.
        return Opened(session, toolset, plan, lifecycle.start_attempt(self._lease, plan.asking))
