"""What people do to a watched session. It goes to its source; the watcher shows the result."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from sessions_app.config.schema import Watch
from sessions_app.lifecycle import sets, validation
from sessions_app.lifecycle.change import Change, changing_session
from sessions_app.lifecycle.queueing import resumable_turn
from sessions_app.mirrors import prompts, servers, sources
from sessions_app.mirrors.sources import Ability, Decision, Gone, MirrorSource, NoContact
from sessions_app.models import Handover, Part, Session, Turn
from sessions_app.refusals import Conflict, Invalid, Refused
from sessions_app.vocabulary import EventType, ToolState, Trigger, TurnState

# How long an action waits for the watcher to show its effect.
PATIENCE_SECONDS = 15
_RESUME_MARKS = (EventType.TURN_RESUME_REQUESTED, EventType.TURN_RESUME_REFUSED)
_ANSWERED = "This call is not waiting for approval: it was answered already, or never asked."


class Unanswered(Conflict):
    """The order was sent, and the source may or may not have taken it."""


def submit_prompt(
    session: Session, prompt: str, actor: str, model: str | None, variant: str | None
) -> Turn:
    prompt = validation.require_text(prompt)
    _require_same_model(session, model, variant)
    earlier = _turn_ids(session)
    with _ordering(session, Ability.PROMPT) as (source, watch):
        source.prompt(watch, session, prompt)
    return _new_turn(session, earlier, prompt, actor)


def resume(session: Session, actor: str, model: str | None, turn_id: UUID | None) -> Turn:
    return sets.only(resume_all({session: turn_id}, actor, model))


def resume_all(
    shown: Mapping[Session, UUID | None], actor: str, model: str | None
) -> sets.Results[Turn]:
    """Children first. Those that are restarted through one root share one order, and its turn."""
    orders: dict[Session, dict[Session, UUID | None]] = {}
    for session in sorted(shown, key=lambda each: -each.depth):
        source = sources.registry().get(session.source)
        addressee = session.root if source and source.restarts_through_root else session
        orders.setdefault(addressee, {})[session] = shown[session]
    results: sets.Results[Turn] = {}
    for addressee, meant in orders.items():
        try:
            result: Turn | Refused = _resume(addressee, meant, actor, model)
        except Refused as refusal:
            result = refusal
        results |= dict.fromkeys((session.pk for session in meant), result)
    return results


def _resume(
    addressee: Session, meant: dict[Session, UUID | None], actor: str, model: str | None
) -> Turn:
    _require_same_model(addressee, model, None)
    earlier = _turn_ids(addressee)
    below = [session for session in meant if session != addressee]
    text = prompts.restart({s.external_id: s.title for s in below}) if below else prompts.RESUME
    with changing_session(addressee.pk, actor) as (change, locked):
        cuts = [_mark(change, session, turn_id, addressee) for session, turn_id in meant.items()]
        # Before the order, since the result may come before this process hears that it was taken.
        owed = {"after_position": cuts[0].position or 0}
        made_handover = (
            locked.parent_id is not None and Handover.objects.get_or_create(owed, child=locked)[1]
        )
    try:
        with _ordering(addressee, Ability.RESUME) as (source, watch):
            source.resume(watch, addressee, text)
    except Unanswered:
        raise
    except Refused:
        with changing_session(addressee.pk, actor) as (change, locked):
            for cut in cuts:
                change.emit(change.session(cut.session_id), EventType.TURN_RESUME_REFUSED, cut)
            if made_handover:
                Handover.objects.filter(child=locked).delete()
        raise
    turn = _new_turn(addressee, earlier, text, actor)
    if below:
        _hand_to_root(addressee, [cut for cut in cuts if cut.session_id != addressee.pk], actor)
    return turn


def _mark(change: Change, session: Session, turn_id: UUID | None, addressee: Session) -> Turn:
    """The mark keeps a second press from sending a second prompt before the first one shows."""
    locked = change.session(session.pk)
    cut = resumable_turn(locked)
    if cut is None or turn_id not in (None, cut.pk) or _was_resumed(cut, addressee):
        raise Conflict(
            "There is nothing to resume: it finished, is running, or was resumed already."
        )
    change.emit(locked, EventType.TURN_RESUME_REQUESTED, cut)
    return cut


def _hand_to_root(root: Session, cuts: list[Turn], actor: str) -> None:
    """The root may give their tasks to new subagents, and these would stay flagged for good."""
    with changing_session(root.pk, actor) as (change, _):
        for cut in Turn.objects.filter(pk__in=[cut.pk for cut in cuts], dismissed_at=None):
            change.update(change.track_turn(cut), dismissed_at=change.now)
            change.emit(change.session(cut.session_id), EventType.SESSION_DISMISSED, cut)


def stop(session: Session, actor: str) -> bool:
    """Raises a `Conflict` unless all of the subtree is seen to end."""
    with changing_session(session.pk) as (change, top):
        subtree = change.subtree(top)
    running = Turn.objects.filter(session__in=subtree, ended_at=None).exclude(position=None)
    turns = list(running.select_related("session").order_by("session__depth"))
    # A prompt that was queued may begin meanwhile, and its turn was not told to stop.
    left = running.filter(pk__in=[turn.pk for turn in turns])
    with _ordering(session, Ability.STOP) as (source, watch):
        # Parents first, or one would go on with the news that its child had failed.
        source.stop(watch, list(dict.fromkeys([session, *(turn.session for turn in turns)])))
    _wait_until(lambda: not left.exists())
    if count := _note_who_stopped(session, turns, actor):
        working = "1 session is" if count == 1 else f"{count} sessions are"
        raise Conflict(
            f"{session.source} took the stop, but {working} still at work after "
            f"{PATIENCE_SECONDS:g} seconds. Stop it again, or in {session.source}."
        )
    return bool(turns)


def _note_who_stopped(session: Session, turns: list[Turn], actor: str) -> int:
    """Returns how many of the turns are still open."""
    with changing_session(session.pk, actor) as (change, top):
        asked = Turn.objects.filter(pk__in=[turn.pk for turn in turns])
        unfinished = [change.track_turn(turn) for turn in asked.exclude(state=TurnState.COMPLETED)]
        for turn in unfinished:
            # Whoever stops a parent means its children too, so they are not reported as dropped.
            is_stopped_child = turn.session_id != top.pk and not turn.is_open
            dismissed_at = change.now if is_stopped_child else None
            change.update(turn, stopped_by=actor, dismissed_at=dismissed_at)
            change.emit(change.session(turn.session_id), EventType.TURN_STOP_REQUESTED, turn)
    return sum(turn.is_open for turn in unfinished)


def approve(session: Session, part_id: UUID, actor: str, always: bool, prefix: str) -> Part:
    if prefix:
        raise Invalid(
            f"{session.source} itself chooses what a standing approval covers, so give no prefix."
        )
    return _answer(session, part_id, actor, "always" if always else "once", "")


def deny(session: Session, part_id: UUID, actor: str, reason: str) -> Part:
    # Given no reason, the source might end the turn instead of telling the model.
    reason = validation.require_text(reason, "reason") if reason.strip() else "A person denied it."
    return _answer(session, part_id, actor, "reject", reason)


def _answer(session: Session, part_id: UUID, actor: str, decision: Decision, reason: str) -> Part:
    waiting = Part.objects.filter(pk=part_id, state=ToolState.AWAITING_APPROVAL)
    replay, how_to_answer = waiting.values_list("replay", "summary").first() or ({}, "")
    if not (request := replay.get("permission")):
        raise Conflict(how_to_answer or _ANSWERED)
    with _ordering(session, Ability.APPROVE, if_gone=_ANSWERED) as (source, watch):
        source.answer(watch, session, request, decision, reason)
    with changing_session(session.pk, actor) as (change, locked):
        call = Part.objects.select_related("attempt").get(pk=part_id)
        change.update(call, answered_by=actor)
        change.emit(locked, EventType.TOOL_ANSWERED, call, decision=decision)
    _wait_until(lambda: not waiting.filter(replay__permission=request).exists())
    return Part.objects.get(pk=part_id)


def _require_same_model(session: Session, model: str | None, variant: str | None) -> None:
    if model not in (None, "", session.model) or variant:
        raise Invalid(f"A watched session keeps its model. Change that in {session.source}.")


def _was_resumed(cut: Turn, addressee: Session) -> bool:
    marks = cut.session.events.filter(turn=cut, type__in=_RESUME_MARKS)
    last = marks.order_by("seq").last()
    if last is None or last.type != EventType.TURN_RESUME_REQUESTED:
        return False
    is_recent = (timezone.now() - last.created_at).total_seconds() < 4 * PATIENCE_SECONDS
    taken_up = addressee.turns.filter(trigger=Trigger.RESUME, created_at__gte=last.created_at)
    return is_recent or taken_up.exists()


@contextmanager
def _ordering(
    session: Session, ability: Ability, if_gone: str = ""
) -> Iterator[tuple[MirrorSource, Watch]]:
    """Gives what an order is sent through, and puts its failure into words."""
    watch = servers.configured(session.watch)
    if watch is None or watch.kind != session.source:
        raise Conflict(f"{session.watch} is no longer watched, so this session is read-only.")
    if ability not in sources.abilities_of(session):
        source = sources.registry()[session.source]
        root = session.root
        command = source.command_to_copy(watch, root.external_id, root.workspace)
        how = f": {command}" if command and ability == Ability.RESUME else "."
        raise Conflict(f"Turnwatch cannot {ability} for {session.source}. Do it there{how}")
    try:
        yield sources.registry()[session.source], watch
    except Gone:
        raise Conflict(if_gone or f"{session.source} no longer has this session.") from None
    except NoContact as lost:
        if lost.may_have_arrived:
            raise Unanswered(
                f"{watch.kind} on {watch.name} did not answer, so whether it took this is "
                "unknown. See what the session does before you send it again."
            ) from None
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
                f"{session.source} took the prompt, but has not shown it yet. Do not send it again."
            )
        change.update(turn, created_by=actor)
        change.emit(locked, EventType.TURN_UPDATED, turn, state=turn.state)
    return turn


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
