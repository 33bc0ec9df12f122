import os
from datetime import timedelta
from pathlib import Path

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import transaction
from django.utils import timezone

from sessions_app import actions, archive
from sessions_app.archive import batches
from sessions_app.models import Session
from tests.archive.trees import eventful_tree
from tests.support.record import MODEL, task, text


def age_everything(days=31):
    Session.objects.update(updated_at=timezone.now() - timedelta(days=days))


def test_prune_says_how_many_and_leaves_no_row_of_them(record, capsys):
    eventful_tree(record)
    age_everything()
    call_command("prune", "--older-than=30", "--dry-run")
    assert Session.objects.count() == 3
    call_command("prune", "--older-than=30")
    would, will, did = capsys.readouterr().out.splitlines()
    assert would.startswith("Would delete 1 settled session tree,")
    assert (will.startswith("Deleting 1 "), did) == (True, "Deleted 1.")
    tables = apps.get_app_config("sessions_app").get_models()
    assert [table.__name__ for table in tables if table.objects.exists()] == ["Worker"]


def test_recent_trees_and_those_with_anything_open_stay(record):
    parent = record.start("Its child was restarted")
    record.reply(parent, task("Child"))
    [child] = record.children(parent)
    record.drop(child, text("Half"))
    record.reply(parent, text("Done."))
    actions.resume(child.pk, "admin")
    held = record.start("A prompt is held")
    actions.submit_prompt(held.pk, "Next.", "admin")
    record.drop(held, text("Half"))
    age_everything()
    record.reply(record.start("Recent"), text("Done."))
    call_command("prune", "--older-than=30")
    assert Session.objects.count() == 4


def test_a_tree_that_wakes_after_it_was_counted_stays(record):
    root = eventful_tree(record)
    before = timezone.now()
    listed = list(archive.prunable(before).values_list("pk", flat=True))
    actions.resume(root.pk, "admin")
    assert (listed, archive.prune(listed, before)) == ([root.pk], 0)


def test_a_prune_that_was_cut_off_is_finished_by_the_next(record):
    eventful_tree(record)
    Session.objects.update(source=batches.PRUNING)
    call_command("prune", "--older-than=30")
    assert not Session.objects.exists()


@pytest.mark.parametrize("days", ["-1", "nan", "inf", "soon"])
def test_days_must_be_a_sensible_number(db, days):
    with pytest.raises(CommandError, match="older-than"):
        call_command("prune", f"--older-than={days}")


def test_the_empty_folder_of_a_start_that_was_never_stored_goes(record, settings, tmp_path):
    settings.WORKSPACES_DIR = tmp_path

    def folder_of_a_lost_start():
        with transaction.atomic():
            session = actions.create_session(model=MODEL, actor="admin")
            transaction.set_rollback(True)
        return Path(session.workspace)

    lost, used, being_made = (folder_of_a_lost_start() for _ in range(3))
    (used / "notes.txt").touch()
    owned = Path(actions.create_session(model=MODEL, actor="admin").workspace)
    (foreign := tmp_path / "lost+found").mkdir()
    for folder in (lost, used, owned, foreign):
        os.utime(folder, (0, 0))

    call_command("prune", "--older-than=30", "--dry-run")
    assert lost.exists()
    call_command("prune", "--older-than=30")
    assert set(tmp_path.iterdir()) == {used, being_made, owned, foreign}
