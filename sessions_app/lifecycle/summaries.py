"""Works out a session's state and what it needs from a person. Nothing else sets them."""

from typing import TYPE_CHECKING

from django.dispatch import Signal

from sessions_app import attention
from sessions_app.attention import is_dropped as is_dropped
from sessions_app.models import Session
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import IDLE, EventType

if TYPE_CHECKING:
    from sessions_app.lifecycle.change import Change

# Sent inside the transaction, with `session`, `turn` and `previous`, when a session itself (not
# a descendant) starts or stops needing a person. Its new need is `session.own_attention`.
need_changed = Signal()
# Sent likewise, with `session` and `turn`, when a root's turn has ended and no other follows.
finished = Signal()


def summarize(change: "Change", session: Session, ask_children: bool = True) -> None:
    """Without `ask_children`, the caller knows that no descendant has changed."""
    turn = change.current_turn(session)
    previous, was_open = session.own_attention, session.state in OPEN_TURN
    # A session that needed nobody had no flagged descendant either.
    flagged_below = ask_children or session.needs_person
    reasons = attention.holding(session, turn)
    session.state = turn.state if turn else IDLE
    session.own_attention = str(reasons[0].word) if reasons else ""

    own = [each.shown_as or each.word for each in reasons if not each.only_on_ancestors][:1]
    below = _needs_below(session) if flagged_below else set()
    shown = [
        word
        for word, reason in attention.REASONS.items()
        if word in own or (word in below and reason.label_on_ancestors)
    ]
    session.needs_person = bool(shown or session.own_attention)
    if shown != session.attention:
        session.attention = shown
        change.emit(session, EventType.SESSION_ATTENTION, attention=shown)
    if session.own_attention != previous:
        need_changed.send(Session, session=session, turn=turn, previous=previous)
    if was_open and turn and not turn.is_open and session.parent_id is None:
        finished.send(Session, session=session, turn=turn)


def _needs_below(session: Session) -> set[str]:
    flagged = Session.objects.filter(parent=session.pk, needs_person=True)
    needs = flagged.values_list("own_attention", "attention")
    return {word for own, shown in needs for word in (own, *shown)}
