"""A second source, whole in this file. It can import, watch and approve, but not stop or resume."""

import asyncio
import json
import threading

import pytest
from msgspec.structs import replace

from sessions_app import actions, archive
from sessions_app.config.schema import Watch
from sessions_app.mirrors import servers, sources, writer
from sessions_app.mirrors.judged import JudgedAttempt, JudgedPart, JudgedTurn, TranscriptHead
from sessions_app.mirrors.sources import Ability
from sessions_app.mirrors.watching import watcher
from sessions_app.mirrors.watching.claim import off_loop
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from tests.archive.trees import moved
from tests.mirrors.made import START, V1, export, load, outline, parts_of, shown
from tests.pages.visitor import Visitor


class Errands(sources.MirrorSource):
    """Its session is one command, which waits for approval until it has an `output`."""

    name = "errands"
    abilities = frozenset({Ability.IMPORT, Ability.WATCH, Ability.APPROVE})
    file_kinds = "an errand"
    file_help = "From errands: any errand."

    def __init__(self):
        self.errands, self.answers = {}, []

    def recognizes(self, values):
        return "errand" in values[0]

    def read(self, values):
        return [self.mirror(errand) for errand in values]

    async def follow(self, watch, claim, caught_up_to):
        while True:
            mirrors = [self.mirror(errand, watch.name) for errand in list(self.errands.values())]
            ids = [await off_loop(writer.write, mirror) for mirror in mirrors]
            await off_loop(claim.confirm_contact, ids, version="1")
            await asyncio.sleep(0.05)

    def answer(self, watch, session, request, decision, reason):
        self.answers.append((request, decision))
        self.errands[session.external_id] |= {"output": "Bought."}

    def mirror(self, errand, watch=""):
        ended = START + 1000 if "output" in errand else None
        call = JudgedPart(
            key="call",
            type="tool",
            name="shell",
            arguments=json.dumps({"command": errand["command"]}),
            state="completed" if ended else "awaiting_approval",
            permission="" if ended else "ticket-7",
            output=errand.get("output", ""),
            started_at=ended and START,
            ended_at=ended,
        )
        attempt = JudgedAttempt(
            key="reply",
            purpose="reply",
            model="acme/m",
            variant="",
            state="completed",
            finish="tool_calls",
            usage=None,
            cost_usd=None,
            parts=[call],
            started_at=START,
            ended_at=START,
        )
        turn = JudgedTurn(
            key="turn",
            trigger="prompt",
            prompt="Run my errand.",
            state="completed" if ended else "waiting",
            waiting_for="" if ended else "approval",
            attempts=[attempt],
            created_at=START,
            ended_at=ended,
        )
        head = TranscriptHead(source=self.name, external_id=errand["errand"], created=START)
        return writer.Mirror(head, [turn], lambda: json.dumps(errand).encode(), watch=watch)


@pytest.fixture
def errands(monkeypatch, audited):
    monkeypatch.setitem(sources.registry(), "errands", Errands())
    return sources.registry()["errands"]


@pytest.fixture
def watched(transactional_db, errands, settings):
    watch = Watch(name="desk", url="http://127.0.0.1", kind="errands")
    settings.TURNWATCH = replace(settings.TURNWATCH, watch=[watch])
    stopping = threading.Event()
    thread = threading.Thread(target=watcher.run, args=[watch, stopping])
    thread.start()
    yield errands
    stopping.set()
    thread.join()


def test_its_file_is_imported_shown_and_exported(errands):
    session = load({"errand": "ses_1", "command": "buy milk", "output": "Bought."})
    operator = Visitor("operator")
    page = operator.get(session).text
    assert "buy milk" in page
    assert "Imported from errands" in page
    assert "opencode" not in page
    assert "From errands: any errand." in operator.get("/import/").text
    assert moved(session) == [session.pk]
    assert json.loads(archive.export(session.pk))["sessions"][0]["source"] == "errands"


def test_the_same_id_in_another_source_is_another_session(errands):
    load({"errand": "ses_1", "command": "buy milk", "output": "Bought."})
    first = V1.user()
    first["info"]["time"]["created"] = START
    load(export(first, id="ses_1"))
    assert sorted(Session.objects.values_list("source", flat=True)) == ["errands", "opencode"]


def test_it_is_watched_and_approved_from_the_page_and_does_only_what_it_can(watched):
    watched.errands["e1"] = {"errand": "e1", "command": "buy milk"}
    session = shown("e1", "waiting: completed[awaiting_approval]")
    operator = Visitor("operator")
    assert {"Approve", "Stop", "Send"} & set(operator.get(session).buttons) == {"Approve"}
    with pytest.raises(Conflict, match="cannot stop for errands"):
        actions.stop(session.pk, "ann")

    operator.press(f"/tool-calls/{parts_of(session, 'tool')[0].id}/approve/")

    assert watched.answers == [("ticket-7", "once")]
    assert outline(session) == "completed: completed[completed]"
    assert "Bought." in operator.get(session).text
    assert servers.statuses()[0].sentence == "Watching errands on desk."
