"""What people do to a watched session. It goes to opencode; the watcher shows the result."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from sessions_app.lifecycle import validation
from sessions_app.lifecycle.change import changing_session
from sessions_app.lifecycle.queueing import resumable_turn
from sessions_app.mirrors import servers
from sessions_app.mirrors.reading import prompts
from sessions_app.models import Handover, Part, Session, Turn
from sessions_app.refusals import Conflict, Invalid
from sessions_app.vocabulary import ToolState

if TYPE_CHECKING:
    from sessions_app.mirrors.watching.client import Client

# How long an action waits for the watcher to show its effect.
PATIENCE_SECONDS = 15
_ANSWERED = "This call is not waiting for approval: it was answered already, or never asked."
_GONE = "opencode no longer has this session."


def submit_prompt(
    session: Session, prompt: str, actor: str, model: str | None, variant: str | None
) -> Turn:
    prompt = validation.require_text(prompt)
    _require_same_model(session, model, variant)
    earlier = _turn_ids(session)
    _ask(session, lambda client: client.prompt(session.external_id, prompt))
    return _new_turn(session, earlier, prompt, actor)


def resume(session: Session, actor: str, model: str | None, turn_id: UUID | None) -> Turn:
    _require_same_model(session, model, None)
    earlier = _turn_ids(session)
    with changing_session(session.pk, actor) as (change, locked):
        cut = resumable_turn(locked)
        # The mark keeps a second press from sending a second prompt before the first one shows.
        if cut is None or turn_id not in (None, cut.pk) or _was_just_resumed(cut):
            raise Conflict(
                "There is nothing to resume: it finished, is running, or was resumed already."
            )
        change.emit(locked, "turn.resume_requested", cut)
        if locked.parent_id:
            Handover.objects.update_or_create(
                child=locked, defaults={"after_position": cut.position or 0}
            )
    try:
        _ask(session, lambda client: client.prompt(session.external_id, prompts.RESUME))
    except Conflict:
        with changing_session(session.pk, actor) as (change, locked):
            change.emit(locked, "turn.resume_refused", cut)
        raise
    return _new_turn(session, earlier, prompts.RESUME, actor)


def stop(session: Session, actor: str) -> bool:
    with changing_session(session.pk) as (change, top):
        subtree = change.subtree(top)
    running = Turn.objects.filter(session__in=subtree, ended_at=None).exclude(position=None)
    turns = list(running.select_related("session").order_by("session__depth"))

    async def stop_all(client: "Client") -> None:
        # Parents first, or one would go on with the news that its child had failed.
        for each in dict.fromkeys([session, *(turn.session for turn in turns)]):
            await client.stop(each.external_id, each.workspace)

    _ask(session, stop_all)
    _wait_until(lambda: not running.exists())
    with changing_session(session.pk, actor) as (change, top):
        for turn in Turn.objects.filter(pk__in=[t.pk for t in turns]).exclude(state="completed"):
            # Whoever stops a parent means its children too, so they are not reported as dropped.
            dismissed_at = None if turn.session_id == top.pk else change.now
            change.update(change.track_turn(turn), stopped_by=actor, dismissed_at=dismissed_at)
            change.emit(change.session(turn.session_id), "turn.stop_requested", turn)
    return bool(turns)


def approve(session: Session, part_id: UUID, actor: str, always: bool, prefix: str) -> Part:
    if prefix:
        raise Invalid(
            "opencode chooses for itself what a standing approval covers, so give no prefix."
        )
    return _answer(session, part_id, actor, "always" if always else "once", "")


def deny(session: Session, part_id: UUID, actor: str, reason: str) -> Part:
    # Given no reason, opencode would end the turn instead of telling the model.
    reason = validation.require_text(reason, "reason") if reason.strip() else "A person denied it."
    return _answer(session, part_id, actor, "reject", reason)


def _answer(session: Session, part_id: UUID, actor: str, decision: str, reason: str) -> Part:
    waiting = Part.objects.filter(pk=part_id, state=ToolState.AWAITING_APPROVAL)
    request = (waiting.values_list("replay", flat=True).first() or {}).get("permission")
    if not request:
        raise Conflict(_ANSWERED)
    _ask(
        session,
        lambda client: client.answer(
            session.external_id, session.workspace, request, decision, reason
        ),
        _ANSWERED,
    )
    with changing_session(session.pk, actor) as (change, locked):
        call = Part.objects.select_related("attempt").get(pk=part_id)
        change.update(call, answered_by=actor)
        change.emit(locked, "tool.answered", call, decision=decision)
    _wait_until(lambda: not waiting.filter(replay__permission=request).exists())
    return Part.objects.get(pk=part_id)


def _require_same_model(session: Session, model: str | None, variant: str | None) -> None:
    if model not in (None, "", session.model) or variant:
        raise Invalid("A watched session keeps its model. Change that in opencode.")


def _was_just_resumed(cut: Turn) -> bool:
    marks = cut.session.events.filter(turn=cut, type__startswith="turn.resume_")
    last = marks.order_by("seq").last()
    if last is None or last.type != "turn.resume_requested":
        return False
    return (timezone.now() - last.created_at).total_seconds() < 4 * PATIENCE_SECONDS


def _ask(
    session: Session, request: Callable[["Client"], Awaitable[Any]], missing: str = _GONE
) -> None:
    from sessions_app.mirrors.watching import client

    watch = servers.configured(session.watch)
    if watch is None:
        raise Conflict(f"{session.watch} is no longer watched, so this session is read-only.")

    async def send() -> None:
        async with client.connect(watch) as connected:
            await request(connected)

    try:
        asyncio.run(send())
    except client.Missing:
        raise Conflict(missing) from None
    except client.Declined as declined:
        raise Conflict(f"opencode declined this, with status {declined.status}.") from None
    except client.NoContact as lost:
        raise Conflict(servers.sentence_for(watch, lost.state)) from None


def _turn_ids(session: Session) -> set[UUID]:
    return set(session.turns.values_list("pk", flat=True))


def _new_turn(session: Session, earlier: set[UUID], prompt: str, actor: str) -> Turn:
    alike: QuerySet[Turn] = session.turns.filter(prompt__in=[prompt, prompt.strip()])
    _wait_until(lambda: bool(set(alike.values_list("pk", flat=True)) - earlier))
    with changing_session(session.pk, actor) as (change, locked):
        turn = next((turn for turn in alike if turn.pk not in earlier), None)
        if turn is None:
            raise Conflict(
                "opencode took the prompt, but has not shown it yet. Do not send it again."
            )
        change.update(turn, created_by=actor)
        change.emit(locked, "turn.updated", turn, state=turn.state)
    return turn


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
