import errno
import os
import shutil
from pathlib import Path

import pytest

from sessions_app import actions
from sessions_app.refusals import Refused
from sessions_app.review import cloning, copying, origin
from tests.review.repositories import commit, contents, git, make_repository, try_git, write


def test_a_clone_has_the_commit_and_the_copied_files_but_no_uncommitted_work(source, isolate):
    write(source, {"a.txt": "edited", "new.txt": "", ".env": "KEY=1", "build/x/y": "built"})

    session, clone = isolate(source, copy=[".env", "bui*", "a.txt", ".absent"])

    assert (clone / "a.txt").read_text() == "a\n"
    assert sorted(contents(clone)) == [
        *(".env", ".gitignore", "a.txt", "b.txt", "build/x/y", "src/c.txt")
    ]
    assert git(clone, "branch", "--show-current") == f"turnwatch/fix-it-{session.pk.hex[-6:]}"
    assert git(clone, "status", "--porcelain") == ""
    assert "Copied .env, build.\nNothing matches .absent" in cloning.prepare(session)
    assert cloning.borrowed(session) == [source / ".git/objects"]


def test_nothing_that_git_does_in_a_clone_reaches_its_source_or_another_clone(source, isolate):
    (_, clone), (_, other) = isolate(source), isolate(source)
    before = [contents(folder, with_git=True) for folder in (source, other)]

    commit(clone, {"a.txt": "mine"})
    write(clone, {"b.txt": "stashed"})
    for words in ("stash", "tag v1", "branch -D main", "config user.name X", "gc --prune=now"):
        git(clone, *words.split())
    pushes = [
        try_git(clone, "push", to, "HEAD:taken") for to in ("origin", source, source / ".git")
    ]

    assert all(b"this clone cannot push" in push.stderr for push in pushes)
    assert [contents(folder, with_git=True) for folder in (source, other)] == before


@pytest.mark.slow
def test_the_source_may_collect_the_commit_that_a_clone_began_from(source, isolate):
    commit(source, {"a.txt": "soon undone"})
    _, clone = isolate(source)

    for words in ("reset --hard HEAD~", "reflog expire --expire=now --all", "gc --prune=now"):
        git(source, *words.split())

    assert git(clone, "show", "HEAD:a.txt") == "soon undone"


@pytest.mark.slow
def test_a_subfolder_maps_to_the_same_subfolder(source, isolate):
    write(source, {"src/.env": "inner"})

    session, workspace = isolate(source / "src", copy=[".env"])

    assert workspace == cloning.top_of(session) / "src"
    assert sorted(contents(workspace)) == [".env", "c.txt"]


@pytest.mark.slow
def test_preparing_again_keeps_the_work_and_never_hides_that_it_is_gone(source, isolate):
    session, clone = isolate(source)
    write(clone, {"a.txt": "work"})

    cloning.prepare(session)
    assert (clone / "a.txt").read_text() == "work"

    shutil.rmtree(clone)
    with pytest.raises(Refused, match="is gone"):
        cloning.prepare(session)


@pytest.mark.slow
def test_a_folder_that_cannot_be_cloned_is_refused_at_once(projects, source, isolate):
    (projects / "plain").mkdir()
    git(projects, "init", "--quiet", "empty")
    write(source, {"build/x": ""})
    merging = make_repository(projects / "merging")
    (merging / ".git/MERGE_HEAD").write_text(git(merging, "rev-parse", "HEAD"))

    for folder, cause in [
        ("plain", "not in a git repository"),
        ("empty", "no commit yet"),
        ("app/build", "no committed file"),
        ("merging", "A merge is in progress"),
    ]:
        with pytest.raises(Refused, match=cause):
            isolate(projects / folder)


@pytest.mark.slow
def test_a_failed_preparation_leaves_no_clone_and_can_be_tried_again(source, record, monkeypatch):
    write(source, {".env": "KEY=1"})
    session = record.start(None, workspace=str(source), isolation="branch", copy=[".env"])

    source.rename(source.with_name("moved"))
    with pytest.raises(Refused, match="was moved or deleted"):
        cloning.prepare(session)
    source.with_name("moved").rename(source)
    with monkeypatch.context() as patch:
        patch.setattr(copying, "MAX_BYTES", 3)
        with pytest.raises(Refused, match="copy names over"):
            cloning.prepare(session)
    assert not Path(session.workspace).exists()

    cloning.prepare(session)
    assert Path(session.workspace, ".env").read_text() == "KEY=1"


def test_a_full_disk_is_named_and_leaves_no_part_of_a_clone(source, record, monkeypatch):
    def fill_the_disk(*arguments):
        assert list(origin.folder_of(session.pk).glob("draft-*/a.txt"))
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    session = record.start(None, workspace=str(source), isolation="branch")
    monkeypatch.setattr(copying, "bring", fill_the_disk)

    with pytest.raises(Refused, match=r"^The workspace was not prepared\. The disk is full\.$"):
        cloning.prepare(session)

    assert not Path(session.workspace).exists()
    assert list(origin.folder_of(session.pk).glob("draft-*")) == []
    actions.discard(session.pk, "admin")
    assert git(source, "for-each-ref", "refs/turnwatch") == ""


def test_copy_follows_no_link_out_of_the_roots(source, isolate, tmp_path):
    write(tmp_path, {"private": "secret"})
    (source / ".env").symlink_to(tmp_path / "private")

    with pytest.raises(Refused, match=r"outside tools\.workspace_roots"):
        isolate(source, copy=[".env"])


def test_a_repository_that_begins_above_the_roots_is_not_cloned(projects, isolate):
    make_repository(projects.parent, {"projects/inner/a.txt": "", "private.txt": ""})

    with pytest.raises(Refused, match=r"Its repository, .* is outside tools\.workspace_roots"):
        isolate(projects / "inner")
