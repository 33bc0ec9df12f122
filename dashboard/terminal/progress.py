"""What a server tells `turnwatch run --server`, in the words that a local run would use."""

from dataclasses import dataclass
from typing import Any

from dashboard.live import stored
from dashboard.terminal import approvals, ending, narration
from dashboard.terminal.approvals import Wait
from dashboard.terminal.ending import Ending
from dashboard.terminal.narration import Line
from sessions_app.models import Part, Session, Worker
from sessions_app.vocabulary import PartType, Purpose


@dataclass
class Progress:
    url: str
    lines: list[Line]
    # The last event that `lines` covers.
    after: int
    has_more: bool
    waits: list[Wait]
    has_worker: bool
    # Both are given once the session has nothing left to do, and all its lines have been told.
    ending: Ending | None
    result: dict[str, Any] | None


def since(session: Session, after: int) -> Progress:
    """Call it inside `one_moment`. A reply's text comes whole, once that reply has ended."""
    until = min(after + stored.EVENTS_PER_READ, session.last_seq)
    news = stored.news_between(str(session.pk), after, until) if until > after else []
    texts = [item.part_id for item in news if isinstance(item, stored.Delta)]
    spoken = Part.objects.filter(pk__in=texts, type__in=(PartType.TEXT, PartType.REFUSAL))
    spoken = spoken.exclude(attempt__purpose=Purpose.COMPACTION)
    spoken_ids = set(map(str, spoken.values_list("pk", flat=True)))
    lines: list[Line] = []
    for item in news:
        if not isinstance(item, stored.Delta):
            lines += narration.lines_of(item)
        elif item.part_id in spoken_ids:
            lines.append(Line(item.text, narration.REPLY))
    has_more, turn = until < session.last_seq, session.current_turn
    is_over = not has_more and turn is not None and not turn.is_open
    return Progress(
        url=narration.address_of(session.pk),
        lines=lines,
        after=until,
        has_more=has_more,
        waits=[] if has_more else approvals.waits_in(session.root_id),
        has_worker=Worker.objects.alive().exists(),
        ending=ending.of(session.pk) if is_over else None,
        result=ending.result_of(session.pk) if is_over else None,
    )
