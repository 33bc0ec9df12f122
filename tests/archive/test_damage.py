import json
from uuid import uuid4

import pytest

from sessions_app import archive
from sessions_app.archive import batches
from sessions_app.models import Event, SearchEntry, Session
from sessions_app.refusals import Invalid
from tests.archive.test_round_trip import VERSION_1

TURN = "sessions.0.turns.0"
ATTEMPT = f"{TURN}.attempts.0"
CALL = f"{ATTEMPT}.parts.1"
STRANGER = str(uuid4())


def with_value(path, value):
    document = holder = json.loads(VERSION_1.read_text())
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = value
    return document


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("version", 2, "has version 2"),
        ("sessions", [], "$.sessions: "),
        ("sessions.0.title", "x" * 201, "$.sessions[0].title"),
        ("sessions.0.created_at", "2026-01-01T00:00:00", "timezone"),
        ("sessions.0.created_at", "0001-01-01T00:00:00+10:00", "refuses its rows"),
        ("sessions.0.cost_usd", float("nan"), "cost_usd"),
        ("sessions.0.usage", {"tokens": 1}, "usage"),
        ("sessions.0.usage", {"input": 1}, "usage"),
        ("sessions.0.parent_id", STRANGER, "names no earlier session"),
        ("sessions.1.parent_id", None, "$.sessions[1].parent_id"),
        ("sessions.0.current_turn_id", STRANGER, "current_turn_id"),
        ("sessions.0.last_seq", 3, "last_seq"),
        ("sessions.0.events.0.type", "a\nevent: b", "events[0].type"),
        ("sessions.0.request_blocks.0.data", "AAAA", "zlib"),
        (f"{TURN}.state", "finished", "turns[0].state"),
        (f"{TURN}.state", "failed", "turn_has_reason_unless_success"),
        (f"{TURN}.error_kind", "oops", "error_kind"),
        (f"{ATTEMPT}.capture.last_block", "f" * 32, "last_block"),
        (f"{CALL}.arguments", "[1]", "parts[1].arguments"),
        (f"{CALL}.child_id", STRANGER, "parts[1].child_id"),
        (f"{CALL}.arguments", "", "Law 2"),
    ],
    ids=lambda value: str(value)[-24:].replace(STRANGER[-24:], "stranger"),
)
def test_damage_is_named_by_place_and_cause_and_nothing_is_stored(db, path, value, named):
    with pytest.raises(Invalid) as refusal:
        archive.restore(with_value(path, value), "importer")
    assert named in str(refusal.value)
    assert not Session.objects.exists()


def test_damage_that_shows_only_after_many_batches_leaves_nothing(db, monkeypatch):
    monkeypatch.setattr(batches, "ROWS_PER_BATCH", 20)
    with pytest.raises(Invalid, match="Law 2"):
        archive.restore(with_value(f"{CALL}.arguments", ""), "importer")
    assert [model.objects.count() for model in (Session, Event, SearchEntry)] == [0, 0, 0]


def test_unstorable_text_is_made_safe(record):
    archive.restore(with_value("sessions.0.title", "a\0b\ud83d"), "importer")
    assert Session.objects.get(parent=None).title == "a\ufffdb\ufffd"


@pytest.mark.parametrize("document", [None, [], {"info": {}, "messages": []}])
def test_other_documents_are_not_recognized(document):
    assert not archive.recognizes(document)
