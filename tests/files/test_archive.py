import io
import json
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command
from django.utils import timezone

from sessions_app import actions, archive
from sessions_app.archive.batches import erase
from sessions_app.archive.spooling import read_export
from sessions_app.files import finishing, reading, recording, reverting
from sessions_app.files.store import Store
from sessions_app.lifecycle.change import changing
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Invalid
from sessions_app.review import cloning
from tests.files.desk import in_all, summary
from tests.review.repositories import git
from tests.support.record import text


def elsewhere(session, settings):
    """As another installation, with a workspaces folder of its own, would have it."""
    data = archive.export(session.pk)
    erase([session.pk])
    settings.WORKSPACES_DIR = settings.WORKSPACES_DIR.with_name("other")
    with read_export(io.BytesIO(data)) as export:
        archive.restore(export, "importer")
    return Session.objects.get(pk=session.pk)


def test_an_export_carries_the_changes_and_their_diffs(desk, record, settings):
    session, _ = desk.start(files={"a": "a\n", "unchanged": "not exported\n"})
    first = desk.shell(session, "echo b >> a; printf '\\0' > $'caf\\xe9'")
    desk.write(session, "a", "c\n")
    record.reply(session, text("Done."))

    def as_read():
        calls = [call.changes for call in record.calls(session)]
        diff = reading.diff_of(session, "a", first)
        return reading.changes_of(session), reading.patch_of(session), calls, diff

    before = as_read()
    assert len(json.loads(archive.export(session.pk))["sessions"][0]["file_contents"]) == 4
    assert elsewhere(session, settings).files_changed == 2
    assert as_read() == before
    with pytest.raises(Conflict, match="did not run here"):
        reverting.revert(record.calls(session)[1].pk, "pat")

    actions.submit_prompt(session.pk, "More.", "admin")
    assert list(summary(desk.shell(session, "echo x > b").changes)) == ["b"]
    assert reading.changes_of(session).unknown == reading.BEGAN_LATE


def test_a_call_that_was_running_is_unknown_after_an_import(desk, record, settings):
    session, _ = desk.start()
    desk.shell(session, "echo x > a")
    running = desk.begin(session, command="make")
    elsewhere(session, settings)
    finishing.finish()
    assert "exported before" in running.fresh().changes_unknown
    assert "exported before" in reading.changes_of(session).unknown
    assert list(in_all(session)) == ["a"]


@pytest.mark.parametrize("field", ["new", "compressed"])
@pytest.mark.slow
def test_damaged_changes_are_refused_and_leave_nothing(desk, record, field):
    session, _ = desk.start()
    desk.shell(session, "echo x > a")
    document = json.loads(archive.export(session.pk))
    [entry] = document["sessions"]
    spoiled = entry["snapshots"]["changes"][0] if field == "new" else entry["file_contents"][0]
    spoiled[field] = "--output" if field == "new" else "AAAA"
    erase([session.pk])
    Store(session.pk).remove()
    with pytest.raises(Invalid, match="damaged at"):
        archive.restore(document, "importer")
    assert not Store(session.pk).path.exists()


def isolated(record, source):
    session = record.start(None, workspace=str(source), isolation="branch", title="Fix")
    cloning.prepare(session)
    recording.refresh(session)
    return session


@pytest.mark.slow
def test_an_imported_clone_that_is_not_here_is_no_longer_called_isolated(
    desk, record, source, settings
):
    session = elsewhere(isolated(record, source), settings)
    assert (session.isolation, Path(session.workspace).is_dir()) == ("none", True)
    assert "none of the earlier files" in session.notes.get().text
    assert session.review == "", "It would wait for a Keep that can never be done"


@pytest.mark.slow
def test_kept_work_that_goes_on_without_its_clone_does_not_await_review(record, source, settings):
    session = isolated(record, source)
    Path(session.workspace, "a.txt").write_text("new")
    actions.keep(session.pk, "pat")
    assert elsewhere(session, settings).review == "kept"
    actions.submit_prompt(session.pk, "More.", "pat")
    assert record.fresh(session).review == ""


def test_prune_frees_clones_and_snapshots_but_not_what_awaits_review(desk, record, source, capsys):
    waiting, edited, empty, kept = (isolated(record, source) for _ in range(4))
    for session in (waiting, edited):
        Path(session.workspace, "new.txt").touch()
    recording.refresh(waiting)
    with changing(kept.pk, "pat") as change:
        change.root.review = "kept"
        change.emit(change.root, "session.kept")
    plain, folder = desk.start()
    desk.shell(plain, "echo x > a")
    record.reply(plain, text("Done."))
    Session.objects.update(updated_at=timezone.now() - timedelta(days=31))

    call_command("prune", "--older-than=30")

    assert "Leaving 1 whose work awaits Keep or Discard." in capsys.readouterr().out
    left = {waiting, edited}
    assert set(Session.objects.all()) == left
    assert set(Store(waiting.pk).path.parent.iterdir()) == {Store(each.pk).path for each in left}
    everyone = (*left, empty, kept, plain)
    assert {each for each in everyone if Path(each.workspace).exists()} == {*left, plain}
    pins = git(source, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/turnwatch")
    assert set(pins.split()) == {str(each.pk) for each in left}
    assert (folder / "a").exists()


def test_prune_spares_a_hand_edit_that_was_made_after_keep(desk, record, source):
    session = isolated(record, source)
    edited = Path(session.workspace) / "by-hand.txt"
    edited.write_text("first\n")
    actions.keep(session.pk, "pat")
    edited.write_text("first\nsecond\n")
    Session.objects.update(updated_at=timezone.now() - timedelta(days=31))

    call_command("prune", "--older-than=30")

    assert edited.read_text() == "first\nsecond\n"
    reopened = record.fresh(session)
    assert (reopened.review, reopened.lines_added) == ("open", 2)
