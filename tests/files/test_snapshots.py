"""What a call is said to have changed, in folders as people really have them."""

import errno
import os

import pytest

from sessions_app.files import disk, git, reading, recording, reverting, scanning, store
from sessions_app.files.store import Store
from sessions_app.refusals import Conflict, NotFound
from tests.files.desk import in_all, sh, summary
from tests.review.repositories import commit, contents, make_repository, write
from tests.support.record import call

pytestmark = pytest.mark.usefixtures("every_way")
ADDED, GONE = ("added", 1, 0), ("deleted", 0, 1)


def test_calls_and_the_tree_list_their_files_in_a_folder_with_no_git(desk, record):
    session, folder = desk.start(files={"a": "1\n2\n", "b": "b\n"})
    first = desk.shell(session, "echo 3 >> a; mv b c; printf '\\0' > bin; ln -s a link")
    second = desk.write(session, "a", "2\n3\n4\n")
    idle = desk.shell(session, "touch a c")

    rest = {"b": GONE, "c": ADDED, "bin": ("added", None, None), "link": ADDED}
    assert summary(first.changes) == {"a": ("modified", 1, 0), **rest}
    assert (summary(second.changes), idle.changes) == ({"a": ("modified", 1, 1)}, [])
    assert in_all(session) == {"a": ("modified", 2, 1), **rest}
    links = reading.changes_of(session).files[0].calls
    assert [link.part_id for link in links] == [first.pk, second.pk]
    root = record.fresh(session)
    assert (root.files_changed, root.lines_added, root.lines_removed) == (5, 4, 2)
    assert reading.diff_of(session, "a", second).endswith("-1\n 2\n 3\n+4\n")
    assert not (folder / ".git").exists()
    with pytest.raises(NotFound):
        reading.diff_of(session, "../state")


def test_nothing_of_the_workspaces_git_is_obeyed_or_touched(desk, source, tmp_path):
    trap = f"touch {tmp_path}/obeyed; tr a-z A-Z"
    attributes = "* filter=x diff=x text eol=crlf ident\n*.txt -diff\n"
    write(source, {".gitattributes": attributes, ".git/hooks/post-index-change": trap})
    (source / ".git/hooks/post-index-change").chmod(0o755)
    for name in ("filter.x.clean", "diff.x.textconv", "core.fsmonitor", "diff.external"):
        sh(source, f"git config {name} '{trap}'")
    their_git = contents(source / ".git")
    session, _ = desk.start(source)

    [change] = desk.shell(session, "printf 'a\\r\\n$Id: x $\\n' > a.txt").changes

    assert Store(session.pk).blob(change.new[7:]) == b"a\r\n$Id: x $\n"
    assert "+a\r\n" in reading.diff_of(session, "a.txt")
    assert (contents(source / ".git"), (tmp_path / "obeyed").exists()) == (their_git, False)


@pytest.mark.slow
def test_commits_and_a_deleted_git_folder_change_no_file(desk, source):
    session, _ = desk.start(source)
    desk.shell(session, "echo x > a.txt")
    assert desk.shell(session, "git checkout -qb other; git commit -qam x").changes == []
    assert desk.shell(session, "rm -rf .git").changes == []
    assert list(in_all(session)) == ["a.txt"]


def test_nested_repositories_are_followed_as_plain_files(desk):
    session, folder = desk.start(files={"was-a-file": "x\n"})
    make_repository(folder / "old", {"kept": "k\n"})
    made = desk.shell(
        session,
        "rm was-a-file; for d in new new/deeper was-a-file; do git init -q $d; echo x > $d/f; done;"
        "git init -q empty; git -C new add f; git -C new commit -qm x; echo more >> old/kept",
    )
    new = dict.fromkeys(["new/f", "new/deeper/f", "was-a-file/f"], ADDED)
    assert summary(made.changes) == {**new, "was-a-file": GONE, "old/kept": ("modified", 1, 0)}
    assert desk.shell(session, "true").changes == []


def test_ignored_files_are_not_followed_unless_tracked_or_named(desk, source):
    commit(source, {"build/tracked": "t\n"})
    write(source, {".git/info/exclude": "mine\n"})
    session, _ = desk.start(source)
    command = "for f in .env mine build/out build/tracked; do echo x >> $f; done"
    assert list(summary(desk.shell(session, command).changes)) == ["build/tracked"]

    [named] = (edit := desk.write(session, ".env", "y\n")).changes
    assert (named.ignored, named.added, named.removed) == (True, 1, 1)
    assert reading.diff_of(session, ".env", edit).endswith("-x\n+y\n")
    desk.shell(session, "git add -f build/out")
    assert list(in_all(session)) == ["build/out", "build/tracked"]


def test_a_new_file_that_comes_to_be_ignored_leaves_the_changes_and_is_not_deleted(desk):
    session, _ = desk.start(files={"old.pyc": "o\n"})
    desk.shell(session, "echo x | tee new.pyc > old.pyc")
    assert summary(desk.shell(session, "echo '*.pyc' > .gitignore").changes) == {
        ".gitignore": ADDED
    }
    assert list(in_all(session)) == [".gitignore", "old.pyc"]


@pytest.mark.slow
def test_a_subfolder_keeps_the_rules_from_above_unless_all_of_it_is_ignored(desk, source):
    commit(source, {".gitignore": "*.log\n/src/out/\n/top\nbuild/\n"})
    command = "mkdir out; for f in a.log out/x top; do echo x > $f; done"
    inside, _ = desk.start(source / "src")
    assert list(summary(desk.shell(inside, command).changes)) == ["top"]
    ignored, _ = desk.start(source / "build")
    assert len(desk.shell(ignored, command).changes) == 3


def test_what_copy_brought_stays_out_even_if_it_is_no_longer_ignored(desk, source):
    session, _ = desk.start(source, {".env": "SECRET=1\n"})
    recording.refresh(session, left_out=[".env"])
    assert list(summary(desk.shell(session, "rm .gitignore").changes)) == [".gitignore"]


@pytest.mark.slow
def test_turnwatchs_own_folders_inside_a_workspace_are_not_followed(desk, settings):
    session, folder = desk.start()
    settings.WORKSPACES_DIR = folder / "our [own]"
    assert list(summary(desk.shell(session, "echo x > a").changes)) == ["a"]


def test_a_large_file_is_listed_without_its_content(desk, monkeypatch):
    monkeypatch.setattr(disk, "MAX_KEPT_BYTES", 100)
    session, _ = desk.start(files={"big": "x" * 200, "grows": "x\n"})
    assert desk.shell(session, "touch big").changes == []
    changed = desk.shell(session, "echo >> big; cat big >> grows; echo x > small")
    assert [change.is_large for change in changed.changes] == [True, True, False]
    assert reading.diff_of(session, "big") == ""
    patch = reading.patch_of(session)
    assert (patch.count(b"diff --git"), b"'big', 'grows'" in patch) == (1, True)
    last = desk.shell(session, "rm big; mkdir big; echo x > big/a; echo x > grows")
    assert list(summary(last.changes)) == ["big", "big/a", "grows"]
    assert list(in_all(session)) == ["big", "big/a", "small"]


def too_many(patch):
    patch.setattr(scanning, "MAX_FILES", 0)


def too_heavy(patch):
    patch.setattr(scanning, "MAX_NEW_BYTES", 1)


def too_slow(patch):
    patch.setattr(scanning, "MAX_SECONDS", 0)


def no_git(patch):
    patch.setattr(git, "environment", lambda: {"PATH": "/nowhere"})


def full_disk(patch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    patch.setattr(Store, "write", refuse)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (too_many, "more than 0 files"),
        pytest.param(too_heavy, "MB of new files", marks=pytest.mark.slow),
        pytest.param(too_slow, "takes more than", marks=pytest.mark.slow),
        (no_git, "git is not installed"),
        pytest.param(full_disk, "No space left", marks=pytest.mark.slow),
    ],
)
def test_what_cannot_be_followed_is_unknown_until_it_can(desk, record, monkeypatch, fault, cause):
    monkeypatch.setattr(scanning, "_REST", 0)
    session, _ = desk.start(files={"a": "a\n"})
    recording.refresh(session)
    with monkeypatch.context() as patch:
        fault(patch)
        blind = desk.shell(session, "echo x > b")
    assert (blind.state, blind.changes, cause in blind.changes_unknown) == ("completed", None, True)
    assert cause in reading.changes_of(session).unknown
    assert record.fresh(session).files_changed is None
    with pytest.raises(Conflict, match=cause):
        reading.patch_of(session)

    seeing = desk.write(session, "c", "x\n")
    assert (summary(seeing.changes), seeing.call_files.outside) == ({"c": ADDED}, [])
    assert (list(in_all(session)), record.fresh(session).files_changed) == (["b", "c"], 2)


@pytest.mark.slow
def test_a_folder_that_was_refused_is_not_read_again_for_each_call(desk, monkeypatch):
    too_many(monkeypatch)
    monkeypatch.setattr(scanning, "_REST", 10**6)
    session, _ = desk.start(files={"a": "a\n"})
    desk.shell(session, "true")
    monkeypatch.setattr(scanning, "_Scan", None)
    assert "too large" in desk.shell(session, "true").changes_unknown


def test_a_write_knows_its_file_where_the_folder_cannot_be_followed(desk, monkeypatch):
    too_many(monkeypatch)
    session, folder = desk.start(files={"a": "a\n"})
    written = desk.write(session, "a", "b\n")
    assert summary(written.changes) == {"a": ("modified", 1, 1)}
    reverting.revert(written.pk, "pat")
    assert (folder / "a").read_text() == "a\n"
    assert "too large" in desk.shell(session, "true").changes_unknown


def test_a_write_outside_the_folder_is_unknown_and_not_nothing(desk):
    session, _ = desk.start()
    assert "outside the folder" in desk.write(session, "../elsewhere", "x").changes_unknown


def test_calls_from_before_snapshots_are_unknown_and_so_is_the_whole(desk, record):
    session, _ = desk.start()
    record.reply(session, call("read", path="a"))
    record.run_tool(session)
    assert (reading.changes_of(session).unknown, reading.patch_of(session)) == (None, b"")
    record.reply(session, call("shell", command="make"))
    record.run_tool(session)
    assert [part.changes for part in record.calls(session)] == [[], None]
    assert "No snapshots" in reading.changes_of(session).unknown

    assert summary(desk.shell(session, "echo x > a").changes) == {"a": ADDED}
    assert reading.changes_of(session).unknown == reading.BEGAN_LATE
    assert record.fresh(session).files_changed is None
    with pytest.raises(Conflict, match="unknown"):
        reading.tree_before(record.calls(session)[1].attempt)


@pytest.mark.parametrize(
    "damage", ["rm -r $PWD", "echo torn > index", "rm -f index", "touch index.lock"]
)
@pytest.mark.slow
def test_a_damaged_store_wedges_nothing(desk, damage):
    session, _ = desk.start(files={"a": "a\n"})
    desk.shell(session, "echo x > b")
    sh(Store(session.pk).path, damage)
    assert summary(desk.shell(session, "rm a").changes) == {"a": GONE}
    is_lost = damage.startswith("rm -r")
    assert (bool(reading.changes_of(session).unknown), "b" in in_all(session)) == (
        is_lost,
        not is_lost,
    )


@pytest.mark.slow
def test_a_store_from_an_older_backup_goes_on(desk, tmp_path):
    session, _ = desk.start(files={"a": "a\n"})
    desk.shell(session, "echo x > b")
    sh(Store(session.pk).path, f"cp -a . {tmp_path}/backup")
    desk.shell(session, "echo x > c")
    sh(tmp_path, f"rm -rf {Store(session.pk).path}; mv backup {Store(session.pk).path}")
    sh(session.workspace, "rm c")
    assert summary(desk.shell(session, "rm a").changes) == {"a": GONE}
    assert list(in_all(session)) == ["a", "b"]


@pytest.mark.slow
def test_a_frozen_holder_of_the_store_stops_no_call(desk, monkeypatch):
    monkeypatch.setattr(store, "_STAMP_SECONDS", 0)
    session, _ = desk.start()
    recording.refresh(session)
    with (Store(session.pk).path / "lock").open("ab") as held:
        assert store.is_free(held.fileno())
        os.utime(held.fileno(), (0, 0))
        assert "Another process" in desk.shell(session, "true").changes_unknown


def test_a_long_list_is_cut(desk, record, monkeypatch):
    monkeypatch.setattr(recording, "MAX_LISTED_FOR_A_CALL", 2)
    monkeypatch.setattr(recording, "MAX_LISTED_FOR_A_TREE", 3)
    session, _ = desk.start(files={"a": "a\n"})
    many = desk.shell(session, "for n in $(seq 120); do echo $n > $n; done")
    assert (len(many.changes), many.call_files.count) == (2, 120)
    assert reading.changes_of(session).unknown == "Only 3 of 120 changed files are listed."
    assert (
        reading.patch_of(session).count(b"diff --git") == record.fresh(session).lines_added == 120
    )


@pytest.mark.slow
def test_contents_that_a_repository_lends_are_not_taken_on_trust(desk, source, monkeypatch):
    monkeypatch.setattr(scanning, "_MANY", 1)
    objects = {
        name: source / ".git/objects" / blob_id[:2] / blob_id[2:]
        for name in ("a", "b")
        for blob_id in [disk.blob_id(f"{name}\n".encode())]
    }
    objects["a"].unlink()
    objects["a"].write_bytes(objects["b"].read_bytes())
    session, _ = desk.start(source, {"src/c.txt": "uncommitted\n"})
    desk.shell(session, "rm -rf .git a.txt src")
    assert reading.diff_of(session, "a.txt").endswith("\n-a\n")
    assert reading.diff_of(session, "src/c.txt").endswith("\n-uncommitted\n")


@pytest.mark.slow
@pytest.mark.parametrize("afterwards", ["true", "touch -d 2001-01-01 a"])
def test_edits_of_one_size_within_one_second_are_each_seen(desk, afterwards):
    session, _ = desk.start(files={"a": "a\n"})
    calls = [desk.shell(session, f"echo {n} > a; {afterwards}") for n in range(6)]
    assert [call.changes[0].new[7:] for call in calls if call.changes] == [
        disk.blob_id(b"%d\n" % n) for n in range(6)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", ["update-index --split-index", "sparse-checkout set --cone --sparse-index build"]
)
def test_tracked_files_that_are_ignored_are_followed_in_any_form_of_index(desk, source, form):
    commit(source, {"build/tracked": "t\n"})
    sh(source, f"git {form}")
    session, _ = desk.start(source)
    assert list(summary(desk.shell(session, "echo x > build/tracked").changes)) == ["build/tracked"]


@pytest.mark.slow
def test_a_broken_list_of_submodules_stops_no_snapshot(desk, monkeypatch):
    monkeypatch.setattr(disk, "MAX_KEPT_BYTES", 100)
    session, _ = desk.start(files={"big": "x" * 200})
    desk.shell(session, "echo '<<<<<<<' > .gitmodules")
    assert list(summary(desk.shell(session, "echo >> big").changes)) == ["big"]
    desk.shell(session, r"printf '[submodule.s]\npath=big\nignore=all' > .gitmodules")
    assert list(summary(desk.shell(session, "echo >> big").changes)) == ["big"]
