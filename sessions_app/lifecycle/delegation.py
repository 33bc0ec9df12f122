"""Starts the subagents that a step's `task` calls ask for."""

from uuid import UUID

from django.conf import settings

from sessions_app import profiles, sandbox, search
from sessions_app.instructions.prompt import for_subagent
from sessions_app.lifecycle import queueing
from sessions_app.lifecycle.change import Change
from sessions_app.models import Delivery, Part, Session, Turn
from sessions_app.refusals import Invalid
from sessions_app.text import clip, storable
from sessions_app.vocabulary import EventType, NotRun, ToolState, Trigger

MAX_CHILDREN_PER_STEP = 16


class _Blocked(Exception):
    def __init__(self, summary: str, explanation: str) -> None:
        self.summary, self.explanation = summary, explanation


def start_tasks(change: Change, parent: Session, turn: Turn, calls: list[Part]) -> bool:
    """Returns whether any of them started."""
    started = Part.objects.filter(attempt_id=calls[0].attempt_id, child__isnull=False).count()
    awaited: set[UUID] = set()
    room = settings.TURNWATCH.runner.max_tree_sessions - change.root.tree.count()
    for call in calls:
        try:
            if started + len(awaited) >= MAX_CHILDREN_PER_STEP:
                raise _Blocked(
                    f"at most {MAX_CHILDREN_PER_STEP} subagents start from one step",
                    "Ask for it again in a later step.",
                )
            child, remark = _start(change, parent, turn, call, awaited, may_grow=room > 0)
        except _Blocked as blocked:
            change.move(
                call,
                ToolState.NOT_RUN,
                reason=NotRun.BLOCKED,
                summary=blocked.summary,
                explanation=blocked.explanation,
            )
        else:
            awaited.add(child.pk)
            room -= not (call.input or {}).get("resume")
            change.move(
                call, ToolState.RUNNING, child=child, started_at=change.now, explanation=remark
            )
    return bool(awaited)


def _start(
    change: Change, parent: Session, turn: Turn, call: Part, awaited: set[UUID], may_grow: bool
) -> tuple[Session, str]:
    given = call.input or {}
    prompt = storable(given["prompt"])
    if not prompt.strip():
        raise _Blocked("its prompt is blank", "Say what the subagent should do.")
    if given.get("resume"):
        child = _own_child(change, parent, given["resume"], awaited)
        return child, _continue(change, child, call, prompt)
    max_depth = settings.TURNWATCH.runner.max_depth
    if parent.depth >= max_depth:
        raise _Blocked(f"subagents nest at most {max_depth} deep", "Do this work yourself.")
    if not may_grow:
        most = settings.TURNWATCH.runner.max_tree_sessions
        raise _Blocked(f"a tree holds at most {most:,} sessions", "Do this work yourself.")
    child = _new_child(parent, turn, given.get("profile") or "")
    child.root, child.title = (
        change.root,
        clip(" ".join(storable(given["description"]).split()), 200),
    )
    child.save(force_insert=True)
    change.emit(change.track(child), EventType.SESSION_CREATED)
    search.index_title(child)
    first = queueing.add_turn(change, child, Trigger.PROMPT, prompt=prompt, call=call)
    queueing.promote(change, child, first)
    return child, ""


def _new_child(parent: Session, turn: Turn, profile: str) -> Session:
    try:
        chosen = profiles.for_subagent(parent, turn, profile)
    except Invalid as refusal:
        raise _Blocked("its profile cannot be used", storable(str(refusal))) from None
    child = Session(
        parent=parent,
        depth=parent.depth + 1,
        repository=parent.repository,
        briefing={k: v for k, v in (parent.briefing or {}).items() if k != "servers"} or None,
        **chosen.columns(),
    )
    child.system_prompt = for_subagent(
        parent.system_prompt,
        parent_is_root=parent.parent_id is None,
        instructions=profiles.options_of(profile).get("instructions", ""),
        bounds=sandbox.briefing(child) if child.sandbox != parent.sandbox else "",
    )
    return child


def _own_child(change: Change, parent: Session, given_id: str, awaited: set[UUID]) -> Session:
    try:
        child_id = parent.children.values_list("pk", flat=True).get(pk=UUID(given_id.strip()))
    except (ValueError, Session.DoesNotExist):
        raise _Blocked(
            "that is not one of this session's subagents",
            "Use an id from an earlier task result, or leave resume out.",
        ) from None
    if child_id in awaited:
        raise _Blocked("an earlier call in this step continues that subagent", "")
    if Delivery.objects.filter(child_turn__session_id=child_id, late_turn__state="queued").exists():
        raise _Blocked(
            "that subagent was already restarted and has finished",
            "Its result comes as the next message, once you end this turn.",
        )
    return change.session(child_id)


def _continue(change: Change, child: Session, call: Part, prompt: str) -> str:
    """Returns what the parent's model should know beside the result."""
    current = change.current_turn(child)
    if current and current.is_open and current.trigger == Trigger.RESUME:
        return "This subagent had already been restarted, so your prompt was not sent to it."
    if cut := queueing.resumable_turn(child):
        queueing.resume_turn(change, child, cut, prompt=prompt, call=call)
    else:
        queueing.add_turn(change, child, Trigger.PROMPT, prompt=prompt, call=call)
        queueing.promote_next(change, child)
    return ""
