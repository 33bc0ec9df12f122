import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.utils import timezone

from dashboard.access.roles import Role
from sessions_app import actions, archive, captures, models, search, workspaces
from sessions_app.archive import batches, columns, restoring
from sessions_app.importing import import_file
from sessions_app.models import Attempt, Event, Session, Turn
from sessions_app.models.process import lease_length
from sessions_app.models.snapshots import Snapshots
from sessions_app.refusals import Conflict
from tests.api.caller import Caller
from tests.archive.trees import EXCHANGE, as_read, eventful_tree, exported, moved
from tests.support.record import RATE_LIMITED, call, task, text

VERSION_1 = Path(__file__).with_name("version-1.json")


@pytest.mark.parametrize("rows_per_batch", [500, 7], ids=["at once", "in batches"])
def test_a_tree_reads_the_same_after_a_round_trip_and_can_be_resumed(
    record, monkeypatch, rows_per_batch
):
    monkeypatch.setattr(batches, "ROWS_PER_BATCH", rows_per_batch)
    root = eventful_tree(record)
    before = as_read(root)
    assert moved(root) == [root.pk, *(child.pk for child in record.children(root))]
    assert as_read(root) == before
    assert captures.load(Attempt.objects.get(capture__isnull=False)) == EXCHANGE
    assert search.matching(Session.objects.filter(title="Survey"), "ledger").exists()
    assert Event.objects.get(session=root, type="session.imported").actor == "importer"
    actions.resume(root.pk, "admin")
    record.reply(root, text("Done."))
    assert record.fresh(root).state == "completed"


def test_every_table_and_column_is_exported_or_listed_as_left_out():
    # Chunks travel inside their parts, and the search index is made anew.
    left_out = "Chunk SearchEntry Handover LastCommit Sweeper WatchedServer WebhookMessage Worker"
    left_out += " ApprovalRequest HookToken"
    tables = set(apps.get_app_config("sessions_app").get_models())
    assert {table.__name__ for table in tables - columns.TABLES.keys()} == set(left_out.split())
    for table, (shape, unexported) in columns.TABLES.items():
        stored = {field.attname for field in table._meta.concrete_fields}
        assert stored - set(shape.__struct_fields__) == unexported, table


def test_every_exported_column_comes_back_with_its_value(record):
    root = eventful_tree(record)
    models.OutputPiece.objects.create(part=record.calls(root)[0], offset=7, data=b"\xff\0")
    change = {"path": "a", "status": "added", "added": 1, "removed": 0}
    Snapshots.objects.create(root=root, changes=[change], count=1, outside=["a"], number=7)

    def stored():
        return {
            table: sorted(
                repr({name: value for name, value in row.items() if name not in unexported})
                for row in table.objects.values()
            )
            for table, (_, unexported) in columns.TABLES.items()
            if table not in (Session, Event)  # An import adds an event to each session.
        }

    before = stored()
    moved(root)
    assert stored() == before
    assert [table for table, rows in before.items() if not rows] == [models.Original]


def test_an_export_of_the_first_version_is_still_read(record):
    root_id, *children = archive.restore(json.loads(VERSION_1.read_text()), "importer")
    root = Session.objects.get(pk=root_id)
    assert (root.title, root.state) == ("Migrate the billing tables", "interrupted")
    assert [child.state for child in Session.objects.filter(pk__in=children)] == ["completed"] * 2
    assert [part.state for part in record.calls(root)] == [
        *("completed", "completed", "dropped", "not_run")
    ]
    assert [part.effect for part in record.calls(root)][:2] == ["changes", "delegates"]


def test_importing_again_changes_nothing(record):
    root = eventful_tree(record)
    document, events = exported(root), Event.objects.count()
    assert archive.restore(document, "importer")[0] == root.pk
    assert (Session.objects.count(), Event.objects.count()) == (3, events)


def test_a_subagent_alone_becomes_a_root_and_its_whole_tree_is_then_refused(record):
    root = eventful_tree(record)
    whole, [child_id] = exported(root), moved(record.children(root)[1])
    child = Session.objects.get()
    assert (child.pk, child.parent, child.root, child.depth) == (child_id, None, child, 0)
    with pytest.raises(Conflict, match=f"{child_id} of this export is already here"):
        archive.restore(whole, "importer")


def test_open_work_is_settled_as_it_stood_and_nothing_is_left_to_run(record):
    root = record.start(on_interrupt="resume")
    record.reply(root, *(task(name) for name in ("Text", "Tool", "Retry", "Queued", "Done")))
    writing, working, retrying, _, done = record.children(root)
    record.stream(writing, text("Half a sen"))
    record.reply(working, call("shell", command="make"), call("read", path="x"))
    record.drop(retrying, failure=RATE_LIMITED)
    record.reply(done, text("Done."))
    actions.submit_prompt(root.pk, "And then.", "admin")
    moved(root)

    assert not Turn.objects.filter(ended_at=None).exists()
    assert not Turn.objects.exclude(wake_at=None, lease_expires_at=None).exists()
    assert [turn.state for turn in root.turns.order_by("position")] == ["aborted", "cancelled"]
    assert [part.state for part in record.calls(root)] == [*["dropped"] * 4, "completed"]
    assert [part.state for part in record.calls(working)] == ["interrupted", "not_run"]
    assert writing.parts.get().text == "Half a sen"
    assert "saved" in record.turn(root).error_message
    assert record.fresh(root).on_interrupt == "resume"
    assert actions.resume(root.pk, "admin").state == "queued"


def test_a_call_that_awaited_approval_did_not_run(record):
    session = record.start(approvals="ask")
    record.reply(session, call("shell", command="make"))
    moved(session)
    assert [part.state for part in record.calls(session)] == ["not_run"]
    assert record.fresh(session).attention == ["aborted"]


def test_a_workspace_outside_the_roots_is_replaced_and_the_model_is_told(record):
    session = record.start(None)
    Session.objects.update(workspace="/")
    scratch = workspaces.scratch_folder(session.pk)
    scratch.rmdir()
    moved(session)
    assert (record.fresh(session).workspace, scratch.is_dir()) == (str(scratch), True)
    assert str(scratch) in session.notes.get().text


def test_an_import_that_crashed_runs_nothing_and_is_finished_by_the_next(record):
    root = eventful_tree(record)
    before, document = as_read(root), exported(root)
    batches.erase([root.pk])
    crashed = restoring._Import(restoring.parse(document))
    crashed.store()
    with pytest.raises(Conflict):
        actions.submit_prompt(root.pk, "Go.", "admin")
    archive.restore(document, "importer")
    crashed.undo()
    assert as_read(root) == before


@pytest.mark.django_db(transaction=True)
def test_the_command_and_the_route_give_the_same_export(record, capsysbinary):
    root = record.start("Grüße")
    call_command("export", str(root.pk))
    printed = json.loads(capsysbinary.readouterr().out)
    served = Caller.with_role(Role.ADMIN).get(f"/sessions/{root.pk}/export").json()
    assert printed["sessions"] == served["sessions"]
    assert printed["sessions"][0]["title"] == "Grüße"
    for wrong in ("7", "0" * 32):
        with pytest.raises(CommandError, match="session"):
            call_command("export", wrong)


def test_importing_a_tree_that_is_here_says_that_it_changed_nothing(record):
    assert import_file(VERSION_1, "admin")[0].remark == ""
    assert "already here" in import_file(VERSION_1, "admin")[0].remark


@pytest.mark.parametrize("worker_is_alive", [True, False])
def test_a_command_that_ran_at_the_export_ends_when_it_was_last_known_alive(
    record, worker_is_alive
):
    session = record.start()
    record.reply(session, call("shell", command="make deploy"))
    last_beat = timezone.now()
    Turn.objects.update(lease_expires_at=last_beat + lease_length())
    if not worker_is_alive:
        hour = timedelta(hours=1)
        last_beat -= hour / 2
        Turn.objects.update(lease_expires_at=last_beat + lease_length())
        Turn.objects.update(started_at=last_beat - hour, progress_at=last_beat - hour)
        session.parts.update(started_at=last_beat - hour)
    document = exported(session)
    batches.erase([session.pk])
    archive.restore(document, "importer")

    turn, [command] = record.turn(session), record.calls(session)
    alive = datetime.fromisoformat(document["exported_at"]) if worker_is_alive else last_beat
    assert (turn.state, turn.error_kind) == ("aborted", "unfinished")
    assert (turn.ended_at, command.ended_at) == (alive, alive)
    assert turn.error_message.endswith("running: make deploy")
