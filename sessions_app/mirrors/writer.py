"""Brings a mirror's rows into line with its source. Imports and the watcher both come here."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction

from sessions_app import attention, search
from sessions_app.archive.batches import batch, erase
from sessions_app.lifecycle.change import Change, changing_session
from sessions_app.lifecycle.validation import MAX_TITLE_CHARACTERS, title_from
from sessions_app.mirrors import family, rows, sources
from sessions_app.mirrors.contents import SliceWriter, clear_the_way
from sessions_app.mirrors.difference import Difference, Written
from sessions_app.mirrors.judged import JudgedTurn, TranscriptHead
from sessions_app.mirrors.packing import Packed
from sessions_app.models import Original, Session
from sessions_app.text import clip
from sessions_app.vocabulary import EventType, ToolState

# Stands in for the id of a session that its file does not name.
UNNAMED = "unnamed:"


@dataclass
class Mirror:
    transcript: TranscriptHead
    turns: list[JudgedTurn]
    # Called only when the original is stored.
    original: Callable[[], bytes]
    file_name: str = ""
    watch: str = ""
    # What a watcher saw and the source does not store, as anything that msgspec can encode.
    witnessed: Any = field(default_factory=dict)
    # Old history: if its last turn would need a person, it arrives dismissed and alerts nobody.
    quiet: bool = False
    # The original, if the source has compressed it already.
    packed: Packed | None = None
    # A source that hands over the same one each time has only the session's end looked at.
    written: Written = field(default_factory=Written)


def find(transcript: TranscriptHead) -> Session | None:
    """By its id, or by its first message where either side has no id."""
    if named := family.mirror_of(transcript.external_id, transcript.source):
        return named
    alike = Session.objects.filter(
        source=transcript.source, original__first_message=transcript.first_key
    )
    if transcript.external_id:
        alike = alike.filter(external_id__startswith=UNNAMED)
    same_start = alike.order_by("created_at").first() if transcript.first_key else None
    return same_start or family.mirror_of(UNNAMED + transcript.first_key, transcript.source)


def new_session_id(transcript: TranscriptHead) -> UUID:
    return rows.session_id(_external_id(transcript), min(transcript.times()), transcript.source)


def as_of(transcript: TranscriptHead) -> datetime:
    """The latest time that it mentions."""
    return rows.moment(max(transcript.times()))


def write(mirror: Mirror, actor: str = "") -> UUID:
    """One transaction, unless it is large. Writing the same mirror twice changes nothing."""
    known = find(mirror.transcript)
    session_id = known.pk if known else new_session_id(mirror.transcript)
    was = Original.objects.defer("compressed").filter(pk=session_id).first()
    written = mirror.written
    is_as_left = (
        known and was and was.stored_at == written.stored_at and known.watch == mirror.watch
    )
    difference = Difference(session_id, mirror.turns, written.turns if is_as_left else ())
    facts, original = session_facts(mirror, known, was), original_facts(mirror, was)
    if known and was and difference.is_empty and _holds(known, facts) and _holds(was, original):
        written.turns, written.stored_at = mirror.turns, was.stored_at
        return session_id
    written.stored_at = None
    is_working = bool(mirror.turns) and mirror.turns[-1].ended_at is None
    if was is None or difference.adds_turns or difference.gone_turns or not is_working:
        original |= original_content(mirror)

    is_small = len(difference.slices) == 1
    for work in difference.slices:
        writer = SliceWriter(session_id, work)
        is_first, is_last = work is difference.slices[0], work is difference.slices[-1]
        with transaction.atomic() if is_small else batch():
            is_new = is_first and not known and _create(session_id, mirror, actor, is_small)
            with changing_session(session_id, actor) as (change, session):
                if is_new:
                    change.emit(session, EventType.SESSION_CREATED)
                if is_first:
                    clear_the_way(change, session, difference)
                writer.write(change, session)
                if is_last:
                    session.current_turn_id = difference.current_turn
                    _finish(change, session, facts, original)
                    family.add_up(change, session, mirror.turns)
                    if mirror.quiet and difference.changes_turns:
                        dismiss_quietly(change, session, mirror)
    written.turns, written.stored_at = mirror.turns, change.now
    reunite(session_id, original["parent_external_id"], actor)
    return session_id


def remove(session_id: UUID) -> None:
    """Takes back a session that an import could not finish. Its children stay."""
    if not Session.objects.filter(pk=session_id, source__in=sources.registry()).exists():
        return
    with changing_session(session_id) as (change, session):
        parent_id = session.parent_id
        for each in [*session.children.all(), session]:
            family.detach(change, change.track(each))
    erase([session_id])
    if parent_id:
        with changing_session(parent_id) as (change, parent):
            change.emit(parent, EventType.SESSION_REWRITTEN)
            family.add_up(change, parent)


def _external_id(transcript: TranscriptHead) -> str:
    return transcript.external_id or UNNAMED + transcript.first_key


def _holds(row: Session | Original, facts: dict[str, Any]) -> bool:
    return all(getattr(row, name) == value for name, value in facts.items())


def _title(mirror: Mirror, was: Original | None) -> str:
    own = clip(" ".join(mirror.transcript.title.split()), MAX_TITLE_CHARACTERS)
    prompts = (title_from(turn.prompt) for turn in mirror.turns if turn.prompt.strip())
    return (
        own
        or (was.title if was else "")
        or next(prompts, "")
        or clip(mirror.file_name, MAX_TITLE_CHARACTERS)
    )


def session_facts(
    mirror: Mirror, known: Session | None = None, was: Original | None = None
) -> dict[str, Any]:
    transcript = mirror.transcript
    models = (each.model for turn in reversed(mirror.turns) for each in reversed(turn.attempts))
    # With no original to compare it with, a title may have been given here.
    renamed_here = known and known.title != (was.title if was else "")
    given = {
        "title": "" if renamed_here else _title(mirror, was),
        "external_id": transcript.external_id,
        "workspace": transcript.directory,
        "model": clip(next(filter(None, models), ""), 300),
    }
    # A bare list of messages says less than an export, and must not erase what that said.
    return {"watch": mirror.watch, **{name: value for name, value in given.items() if value}}


def original_facts(mirror: Mirror, was: Original | None = None) -> dict[str, Any]:
    transcript = mirror.transcript
    # A bare list of messages does not date the title and the rest that an export brought.
    dates = [as_of(transcript), *([was.as_of] if was and not transcript.created else [])]
    return {
        "generation": transcript.generation,
        "file_name": mirror.file_name,
        "title": _title(mirror, was),
        "parent_external_id": transcript.parent_id or (was.parent_external_id if was else ""),
        "first_message": transcript.first_key,
        "as_of": max(dates),
        "witnessed": msgspec.to_builtins(mirror.witnessed, order="sorted"),
    }


def original_content(mirror: Mirror) -> dict[str, Any]:
    packed = mirror.packed or Packed(mirror.original())
    return {"compressed": packed.compressed(), "size": packed.size}


def dismiss_quietly(change: Change, session: Session, mirror: Mirror) -> None:
    turn = change.current_turn(session)
    if turn is None or turn.is_open or turn.dismissed_at:
        return
    parts = (part for attempt in mirror.turns[-1].attempts for part in attempt.parts)
    if turn.answered and all(part.state != ToolState.DROPPED for part in parts):
        return  # As most do, which spares the queries.
    # Its parent may come later.
    is_dropped = bool(mirror.transcript.parent_id) and attention.is_dropped(turn)
    if is_dropped or attention.holding(session, turn):
        change.update(turn, dismissed_at=turn.ended_at)
        change.emit(session, EventType.SESSION_DISMISSED, turn)


def _create(session_id: UUID, mirror: Mirror, actor: str, under_parent: bool) -> bool:
    """A large session stays a tree of its own until it is whole, so that it can be erased."""
    source = mirror.transcript.source
    parent = family.mirror_of(mirror.transcript.parent_id, source) if under_parent else None
    # The parent's tree may be adopted at any moment, unless it is locked.
    with changing_session(parent.pk) if parent else nullcontext((None, None)) as (_, locked):
        defaults = {
            "parent": locked,
            "root_id": locked.root_id if locked else session_id,
            "depth": locked.depth + 1 if locked else 0,
            "external_id": _external_id(mirror.transcript),
            "watch": mirror.watch,
            "created_by": actor,
            "created_at": rows.moment(min(mirror.transcript.times())),
        }
        return Session.objects.get_or_create(defaults, id=session_id, source=source)[1]


def _finish(
    change: Change, session: Session, facts: dict[str, Any], original: dict[str, Any]
) -> None:
    changed = {name: value for name, value in facts.items() if getattr(session, name) != value}
    for name, value in changed.items():
        setattr(session, name, value)
    if changed:
        change.emit(session, EventType.SESSION_UPDATED, **changed)
    if "title" in changed:
        search.index_title(session)
    if not Original.objects.filter(pk=session.pk).update(**original, stored_at=change.now):
        Original.objects.create(session=session, stored_at=change.now, **original)
    family.adopt_orphans(change, session)
    family.link_calls(change, session)
    if session.parent_id:
        family.link_calls(change, change.session(session.parent_id))


def reunite(session_id: UUID, parent_external_id: str, actor: str) -> None:
    """A parent and a child that are written at once see each other only after they commit."""
    session = Session.objects.get(pk=session_id)
    for parent in (session, family.mirror_of(parent_external_id, session.source)):
        if parent and family.orphans_of(parent).exists():
            with changing_session(parent.pk, actor) as (change, locked):
                family.adopt_orphans(change, locked)
                family.link_calls(change, locked)
                family.add_up(change, locked)
