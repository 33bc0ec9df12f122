import errno
import stat

import pytest

from sessions_app import lifecycle
from sessions_app.files import disk, finishing, recording, reverting
from sessions_app.lifecycle.steps import TakeSnapshot
from sessions_app.models import Event, Session
from sessions_app.refusals import Conflict
from tests.files.desk import in_all, sh
from tests.review.repositories import contents
from tests.support.record import call, task

FILES = {"a": "a\n", "b": "b\n", "dir/c": "c\n"}
COMMAND = "echo x >> a; rm -r b dir; echo x > dir; mkdir -p new/deep; echo x > new/deep/d"


class Killed(BaseException):
    pass


def test_revert_happens_once_is_recorded_and_the_models_are_told(desk, record):
    root, folder = desk.start(files=FILES)
    (folder / "b").chmod(0o600)
    as_found = contents(folder)
    record.reply(root, task("Child"))
    [child] = record.children(root)
    changed = desk.shell(child, COMMAND)
    assert reverting.preview(changed.pk).refusal == ""

    assert reverting.revert(changed.pk, "pat").call_files.reverted_by == "pat"

    assert (contents(folder), (folder / "new").exists()) == (as_found, False)
    assert stat.S_IMODE((folder / "b").stat().st_mode) == 0o600
    assert (in_all(root), record.fresh(root).files_changed) == ({}, 0)
    again = desk.shell(child, COMMAND)
    assert (again.call_files.outside, len(again.changes)) == ([], 5)
    assert not reverting.revert(changed.pk, "sam").can_revert
    assert contents(folder) != as_found
    assert [event.actor for event in Event.objects.filter(type="tool.reverted")] == ["pat"]
    assert "reverted your shell call" in child.notes.get().text
    assert "before it: a, b, dir, dir/c, new/deep/d." in root.notes.get().text


@pytest.mark.parametrize(
    ("since", "named"),
    [("echo y >> a", "a"), ("chmod +x a", "a"), ("echo y > b", "b")],
)
def test_a_file_that_changed_since_stops_all_of_it(desk, since, named):
    session, folder = desk.start(files=FILES)
    changed = desk.shell(session, COMMAND)
    sh(folder, since)
    as_left = contents(folder)
    with pytest.raises(Conflict, match=f"^{named} has changed since"):
        reverting.revert(changed.pk, "pat")
    assert "changed since" in reverting.preview(changed.pk).refusal
    assert (contents(folder), session.notes.exists()) == (as_left, False)


def test_a_link_put_in_a_folders_place_is_not_written_through(desk, tmp_path):
    session, folder = desk.start(files=FILES)
    changed = desk.shell(session, "rm dir/c")
    (tmp_path / "outside").mkdir()
    sh(folder, f"rmdir dir; ln -s {tmp_path}/outside dir")
    with pytest.raises(Conflict, match="in the way of dir/c"):
        reverting.revert(changed.pk, "pat")
    assert not any((tmp_path / "outside").iterdir())


def test_a_call_at_work_on_the_files_stops_it_and_one_on_another_file_does_not(desk):
    session, folder = desk.start(files=FILES)
    changed = desk.shell(session, "echo x > a")
    other, _ = desk.start(folder, title="Other")
    for name, arguments in (("shell", {"command": "make"}), ("write", {"path": "a"})):
        running = desk.begin(other, name, **arguments)
        with pytest.raises(Conflict, match="“Other” is at work"):
            reverting.revert(changed.pk, "pat")
        running.end()
    desk.begin(other, "write", path="b")
    assert reverting.revert(changed.pk, "pat").call_files.reverted_at


def test_a_call_whose_snapshot_is_older_than_the_revert_takes_another(desk, record):
    session, _ = desk.start(files=FILES)
    changed = desk.shell(session, "echo x > a")
    record.stream(session, call("shell", command="make")).end()
    lease = record.lease(session)
    before = desk.look(session, lifecycle.advance(lease, follows_files=True))
    reverting.revert(changed.pk, "pat")
    assert isinstance(lifecycle.advance(lease, follows_files=True, before=before), TakeSnapshot)
    assert desk.begin_pending(session).end().changes == []


@pytest.mark.parametrize(
    ("owner", "name", "number"),
    [
        (disk, "write", 2),
        *(
            pytest.param(*point, marks=pytest.mark.slow)
            for point in [(disk, "delete", 1), (disk, "delete", 2), (recording, "record", 1)]
        ),
    ],
)
def test_a_worker_finishes_a_revert_that_was_killed(desk, monkeypatch, owner, name, number):
    session, folder = desk.start(files=FILES)
    as_found = contents(folder)
    changed = desk.shell(session, COMMAND)
    with monkeypatch.context() as patch:
        fail_on(patch, owner, name, number, Killed())
        with pytest.raises(Killed):
            reverting.revert(changed.pk, "pat")
    finishing.finish()
    assert (contents(folder), session.notes.get().created_by) == (as_found, "pat")


def fail_on(patch, owner, name, number, error):
    original, calls = getattr(owner, name), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            raise error
        return original(*arguments)

    patch.setattr(owner, name, failing)


@pytest.mark.slow
def test_a_full_disk_leaves_the_files_as_they_were_and_revert_can_be_tried_again(desk, monkeypatch):
    session, folder = desk.start(files=FILES)
    as_found = contents(folder)
    changed = desk.shell(session, COMMAND)
    as_left = contents(folder)
    fail_on(monkeypatch, disk, "write", 2, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(Conflict, match="No space left"):
        reverting.revert(changed.pk, "pat")
    assert contents(folder) == as_left
    reverting.revert(changed.pk, "pat")
    assert contents(folder) == as_found


@pytest.mark.parametrize("command", ["rm .gitignore", "git add -f .env"])
def test_a_persons_ignored_file_that_only_came_into_view_is_not_deleted(desk, source, command):
    session, _ = desk.start(source, {".env": "SECRET=1\n"})
    as_found = contents(source)
    reverting.revert(desk.shell(session, command).pk, "pat")
    assert contents(source) == as_found
    assert "were left, being ignored or changed since: .env." in session.notes.get().text


@pytest.mark.slow
def test_a_write_to_an_ignored_file_is_reverted_and_stays_out_of_the_changes(desk, source):
    session, _ = desk.start(source, {".env": "SECRET=1\n"})
    as_found = contents(source)
    for path in (".env", "build/new"):
        reverting.revert(desk.write(session, path, "x").pk, "pat")
    assert (contents(source), in_all(session)) == (as_found, {})


@pytest.mark.slow
def test_what_cannot_be_taken_back_is_refused_with_the_cause(desk, monkeypatch):
    monkeypatch.setattr(disk, "MAX_KEPT_BYTES", 100)
    session, _ = desk.start(files={"big": "x" * 200})
    cases = {
        "changed no files": desk.shell(session, "true"),
        "too large to keep": desk.shell(session, "rm big"),
        "git's own files": desk.write(session, ".git/config", "x"),
        "outside the folder": desk.write(session, "../elsewhere", "x"),
    }
    for cause, part in cases.items():
        with pytest.raises(Conflict, match=cause):
            reverting.revert(part.pk, "pat")


@pytest.mark.slow
def test_a_revert_makes_a_check_stale(desk, record):
    session, _ = desk.start()
    changed = desk.shell(session, "echo x > a")
    Session.objects.update(check_state="failed")
    reverting.revert(changed.pk, "pat")
    assert record.fresh(session).check_state == "stale"
