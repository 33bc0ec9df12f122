"""Turns a parsed file into an export that refers to nothing outside itself, or says why not."""

import json
import zlib
from collections.abc import Container
from typing import TypeVar
from uuid import UUID

import msgspec

from sessions_app.archive import format
from sessions_app.mirrors import sources
from sessions_app.refusals import Invalid
from sessions_app.text import clip, storable_json
from sessions_app.vocabulary import Source

Shape = TypeVar("Shape")

MAX_INFLATED_BYTES = 16 * 1024 * 1024


def recognizes(document: object) -> bool:
    return isinstance(document, dict) and document.get("format") == format.NAME


def parse(document: object) -> format.Export:
    """An `Export` is taken to have been checked."""
    if isinstance(document, format.Export):
        return document
    try:
        export = convert(storable_json(document))
    except RecursionError:
        raise damaged("$", "it is nested too deeply") from None
    check_links(export)
    return export


def convert(document: object) -> format.Export:
    if not (isinstance(document, dict) and recognizes(document)):
        raise Invalid("This is not a Turnwatch export.")
    require_version(document.get("version"))
    return checked(document, format.Export, "$")


def require_version(version: object) -> None:
    if version != format.VERSION:
        raise Invalid(
            f"This export has version {clip(ascii(version), 20)}, "
            f"and this Turnwatch reads version {format.VERSION}."
        )


def checked(value: object, shape: type[Shape], place: str) -> Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        cause, _, within = str(error).rpartition(" - at ")
        place += within.strip("`").removeprefix("$") if cause else ""
        raise damaged(place, clip(cause or within, 300)) from None


def check_links(export: format.Export) -> None:
    _Links(export).check()


def damaged(place: str, cause: str) -> Invalid:
    return Invalid(f"The export is damaged at {place}: {cause}.")


class _Links:
    def __init__(self, export: format.Export) -> None:
        self.sessions = export.sessions
        self.parents = {session.id: session.parent_id for session in export.sessions}
        self.turns = {s.id: {turn.id for turn in s.turns} for s in export.sessions}
        self.parts = {
            s.id: {part.id for t in s.turns for a in t.attempts for part in a.parts}
            for s in export.sessions
        }

    def check(self) -> None:
        earlier: set[UUID] = set()
        for index, session in enumerate(self.sessions):
            place = f"$.sessions[{index}]"
            if session.id in earlier:
                raise damaged(f"{place}.id", "two sessions have this id")
            if index and session.parent_id is None:
                raise damaged(f"{place}.parent_id", "only the first session may have no parent")
            if session.source not in sources.names():
                raise damaged(f"{place}.source", "this Turnwatch has no such source")
            if session.source != self.sessions[0].source:
                raise damaged(f"{place}.source", "a tree has one source")
            _within(earlier, session.parent_id, f"{place}.parent_id", "earlier session")
            earlier.add(session.id)
        for index, session in enumerate(self.sessions):
            self._check_session(session, f"$.sessions[{index}]")

    def _check_session(self, session: format.Session, place: str) -> None:
        turns = self.turns[session.id]
        _within(turns, session.current_turn_id, f"{place}.current_turn_id", "turn of its own")
        for index, piece in enumerate(session.output_pieces):
            at = f"{place}.output_pieces[{index}]"
            _within(self.parts[session.id], piece.part_id, at, "call of its session")
        if original := session.original:
            _check_compressed(original.compressed, f"{place}.original", original.size)
        for index, content in enumerate(session.file_contents):
            _check_compressed(content.compressed, f"{place}.file_contents[{index}]")
        if session.snapshots and session.parent_id:
            raise damaged(f"{place}.snapshots", "only the first session may have them")
        blocks = {""}
        for index, block in enumerate(session.request_blocks):
            at = f"{place}.request_blocks[{index}]"
            _within(blocks, block.previous, f"{at}.previous", "earlier block")
            _check_compressed(block.data, f"{at}.data")
            blocks.add(block.digest)

        earlier: set[UUID] = set()
        attempts: set[UUID] = set()
        for index, turn in enumerate(session.turns):
            at = f"{place}.turns[{index}]"
            _within(earlier, turn.resumes_id, f"{at}.resumes_id", "earlier turn")
            earlier.add(turn.id)
            self._check_turn(session, turn, at)
            for number, attempt in enumerate(turn.attempts):
                self._check_attempt(session, attempt, blocks, f"{at}.attempts[{number}]")
                attempts.add(attempt.id)
        for index, note in enumerate(session.notes):
            _within(attempts, note.attempt_id, f"{place}.notes[{index}]", "attempt of its session")
        self._check_events(session, turns | attempts | self.parts[session.id], place)

    def _check_events(self, session: format.Session, own: set[UUID], place: str) -> None:
        # A mirror's rows are replaced from its source, and its older events outlive them.
        is_native = session.source == Source.NATIVE
        for index, event in enumerate(session.events):
            for link in (event.turn_id, event.attempt_id, event.part_id) if is_native else ():
                _within(own, link, f"{place}.events[{index}]", "row of its session")
            if event.seq > session.last_seq:
                raise damaged(f"{place}.last_seq", "there are events after it")

    def _check_turn(self, session: format.Session, turn: format.Turn, place: str) -> None:
        calls = self.parts[session.parent_id] if session.parent_id else set()
        _within(calls, turn.call_id, f"{place}.call_id", "call of the parent")
        if delivery := turn.delivery:
            turns = self.turns[session.parent_id] if session.parent_id else set()
            _within(calls, delivery.call_id, f"{place}.delivery", "call of the parent")
            _within(turns, delivery.late_turn_id, f"{place}.delivery", "turn of the parent")

    def _check_attempt(
        self, session: format.Session, attempt: format.Attempt, blocks: set[str], place: str
    ) -> None:
        if capture := attempt.capture:
            _within(blocks, capture.last_block, f"{place}.capture.last_block", "request block")
            _check_compressed(capture.response_head, f"{place}.capture.response_head")
            _check_compressed(capture.response_tail, f"{place}.capture.response_tail")
        for index, part in enumerate(attempt.parts):
            at = f"{place}.parts[{index}]"
            if part.child_id and self.parents.get(part.child_id) != session.id:
                raise damaged(f"{at}.child_id", "it names no child of its session")
            if part.arguments and not _is_object(part.arguments):
                raise damaged(f"{at}.arguments", "they are not a JSON object")


def _within(known: Container[object], link: object, place: str, what: str) -> None:
    if link is not None and link not in known:
        raise damaged(place, f"it names no {what}")


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _check_compressed(data: bytes, place: str, limit: int = MAX_INFLATED_BYTES) -> None:
    inflater, size = zlib.decompressobj(), 0
    try:
        while size <= limit and (piece := inflater.decompress(data, MAX_INFLATED_BYTES // 4)):
            data, size = inflater.unconsumed_tail, size + len(piece)
    except zlib.error:
        raise damaged(place, "it is not zlib data") from None
    if size > limit or not inflater.eof:
        raise damaged(place, "it is cut short, or too large")
