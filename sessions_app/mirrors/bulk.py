"""Stores finished sessions that are new here, many to a transaction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from uuid import UUID

from django.db import IntegrityError, transaction
from django.utils import timezone

from sessions_app import search
from sessions_app.lifecycle.change import Change, facts_of
from sessions_app.mirrors import difference, family, rows, writer
from sessions_app.mirrors.difference import AttemptWrite, Difference
from sessions_app.mirrors.inserts import Inserts
from sessions_app.mirrors.writer import Mirror
from sessions_app.models import Attempt, Event, Original, Part, SearchEntry, Session, Turn
from sessions_app.vocabulary import EventType

# These rows cost about a quarter of what a slice's do, so the lock is held no longer.
SLICES_PER_TRANSACTION = 4
_MODELS = (Session, Turn, Attempt, Part, Event, Original)


def write_many(mirrors: Sequence[Mirror], actor: str = "") -> list[UUID]:
    """As `writer.write` for each."""
    ids = write_new(mirrors, actor)
    return [ids.get(at) or writer.write(mirror, actor) for at, mirror in enumerate(mirrors)]


def write_new(mirrors: Sequence[Mirror], actor: str = "") -> dict[int, UUID]:
    """The ids of those that it took, by their places.

    Rows are built between the transactions, which gives other writers their turn.
    """
    ids: dict[int, UUID] = {}
    for group in _groups(_Arrival(at, mirrors[at], actor) for at in _places_of_new(mirrors)):
        try:
            _store(group, actor)
        except IntegrityError:
            continue  # Another process was quicker with one of them.
        ids |= {each.place: each.session.pk for each in group}
    return ids


def weight_of(mirror: Mirror) -> int:
    attempts = (attempt for turn in mirror.turns for attempt in turn.attempts)
    return len(mirror.turns) + sum(map(difference.weight_of, attempts))


def room() -> int:
    """The weight that one transaction takes."""
    return SLICES_PER_TRANSACTION * difference.ROWS_PER_SLICE


def _stored_among(mirrors: Sequence[Mirror]) -> set[tuple[str, str]]:
    """The source and the external id of each that is here."""
    found: set[tuple[str, str]] = set()
    for source in {mirror.transcript.source for mirror in mirrors}:
        names = [mirror.transcript.external_id for mirror in mirrors]
        here = family.mirrors_from(source).filter(external_id__in=names)
        found.update(here.values_list("source", "external_id"))
    return found


def _places_of_new(mirrors: Sequence[Mirror]) -> list[int]:
    taken, places = _stored_among(mirrors), []
    for at, mirror in enumerate(mirrors):
        head = mirror.transcript
        is_new = head.external_id and (head.source, head.external_id) not in taken
        taken.add((head.source, head.external_id))
        is_over = all(turn.ended_at is not None for turn in mirror.turns)
        fits = is_new and is_over and weight_of(mirror) <= room()
        if fits and not (head.first_key and writer.find(head)):
            places.append(at)
    return places


class _Arrival:
    """One session's rows, as the values of their fields."""

    def __init__(self, place: int, mirror: Mirror, actor: str) -> None:
        self.place, self.mirror, self.weight = place, mirror, weight_of(mirror)
        self.rows: dict[type, list[dict[str, Any]]] = defaultdict(list)
        self.current_turn: Turn | None = None
        self._actor, self._now = actor, timezone.now()
        pk, facts = writer.new_session_id(mirror.transcript), writer.session_facts(mirror)
        self.session = Session(
            id=pk,
            root_id=pk,
            source=mirror.transcript.source,
            created_by=actor,
            created_at=rows.moment(min(mirror.transcript.times())),
            **facts,
        )
        self._tell(EventType.SESSION_CREATED, {})
        self._add_contents(Difference(pk, mirror.turns, is_new=True))
        family.set_totals(self.session, family.spent_in(mirror.turns))
        self.rows[Session].append(vars(self.session))
        original = writer.original_facts(mirror) | writer.original_content(mirror)
        self.rows[Original].append({"session_id": pk, **original})

    def _add_contents(self, plan: Difference) -> None:
        attempts: dict[UUID, list[AttemptWrite]] = defaultdict(list)
        for attempt in (attempt for work in plan.slices for attempt in work.attempts):
            attempts[attempt.turn_id].append(attempt)
        turns = []
        for write in (write for work in plan.slices for write in work.turns):
            turn = self.current_turn = Turn(id=write.id, session_id=plan.session_id, **write.fields)
            turns.append(turn)
            facts = {"trigger": turn.trigger, "state": turn.state}
            self._tell(EventType.TURN_CREATED, facts, turn.pk)
            for attempt in attempts[turn.pk]:
                self._add_attempt(attempt)
            self._tell(EventType.TURN_SETTLED, facts_of(turn), turn.pk)
        self.rows[Turn] = list(map(vars, turns))
        self.session.current_turn_id = plan.current_turn
        parts = (part for group in attempts.values() for w in group for part in w.verdict.parts)
        self.rows[SearchEntry] = search.entries_of_new(self.session, turns, parts)

    def _add_attempt(self, write: AttemptWrite) -> None:
        attempt = rows.attempt_fields(self.session.pk, write.turn_id, write.verdict, write.position)
        self.rows[Attempt].append(attempt)
        self.rows[Part] += rows.fields_of_parts(attempt, write.verdict)
        self._tell(EventType.ATTEMPT_SETTLED, _facts(attempt), write.turn_id, attempt["id"])

    def _tell(
        self,
        type: EventType,
        data: dict[str, Any],
        turn_id: UUID | None = None,
        attempt_id: UUID | None = None,
    ) -> None:
        self.session.last_seq += 1
        self.rows[Event].append(
            {
                "session_id": self.session.pk,
                "seq": self.session.last_seq,
                "type": type.value,
                "turn_id": turn_id,
                "attempt_id": attempt_id,
                "data": data,
                "actor": self._actor,
                "created_at": self._now,
            }
        )

    def announce(self) -> None:
        """The change that sums it up. It needs no lock, since nobody else sees the session yet."""
        change = Change(self.session, self._actor)
        if self.current_turn:
            change.track_turn(self.current_turn)
        change.emit(self.session, EventType.SESSION_UPDATED, **writer.session_facts(self.mirror))
        if self.mirror.quiet:
            writer.dismiss_quietly(change, self.session, self.mirror)
        change.finish()


def _facts(attempt: dict[str, Any]) -> dict[str, Any]:
    error = {"kind": attempt["error_kind"], "message": attempt["error_message"]}
    return {
        "state": attempt["state"],
        "error": error if attempt["error_kind"] else None,
        "finish": attempt["finish"] or None,
        "usage": attempt["usage"],
    }


def _groups(arrivals: Iterable[_Arrival]) -> Iterator[list[_Arrival]]:
    group: list[_Arrival] = []
    for arrival in arrivals:
        if group and sum(each.weight for each in group) + arrival.weight > room():
            yield group
            group = []
        group.append(arrival)
    if group:
        yield group


def _store(group: list[_Arrival], actor: str) -> None:
    inserts = [Inserts(m, [row for each in group for row in each.rows[m]]) for m in _MODELS]
    entries = [SearchEntry(**row) for each in group for row in each.rows[SearchEntry]]
    with transaction.atomic():
        for each in inserts:
            each.run()
        # As one statement, since SQLite writes a segment of its text index for each.
        SearchEntry.objects.bulk_create(entries)
        for arrival in group:
            arrival.announce()
    names = [each.session.external_id for each in group]
    awaited = Original.objects.filter(parent_external_id__in=names)
    parents = set(awaited.values_list("parent_external_id", flat=True))
    for arrival in group:
        parent = arrival.mirror.transcript.parent_id
        if parent or arrival.session.external_id in parents:
            writer.reunite(arrival.session.pk, parent, actor)
