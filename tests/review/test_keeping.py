import errno
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sessions_app import actions
from sessions_app.files import reading
from sessions_app.refusals import Conflict
from sessions_app.review import checkout
from tests.review.repositories import changed_on, commit, contents, git, make_repository, write
from tests.support.record import DROPPED, text


def keep(session, **how):
    return actions.keep(session.pk, "olive", **how)


def decisions(session):
    events = session.events.filter(type__in=["session.kept", "session.discarded"])
    return list(events.order_by("seq").values_list("type", "actor"))


@pytest.mark.slow
def test_keep_makes_one_branch_with_the_agents_commits_and_one_for_the_rest(source, isolate):
    session, clone = isolate(source)
    commit(clone, {"a.txt": "first"}, "By the agent")
    write(clone, {"new.txt": "second", "b.txt": None, "build/ignored": ""})
    write(source, {"a.txt": "the person's"})
    theirs = contents(source)

    preview, kept = actions.preview_keep(session.pk), keep(session)

    assert (preview.branch, preview.commits, preview.has_rest) == (kept.branch, 1, True)
    assert preview.in_the_way == ["a.txt"]
    assert keep(session) == kept
    assert git(source, "rev-parse", kept.branch) == kept.commit
    log = git(source, "log", "--format=%s by %an", kept.branch).splitlines()
    assert log == ["Fix it by Turnwatch", "By the agent by Pat", "Begin by Pat"]
    assert changed_on(source, kept.branch) == ["a.txt", "b.txt", "new.txt"]
    assert contents(source) == theirs
    assert decisions(session) == [("session.kept", "olive")]
    with pytest.raises(Conflict, match="was kept"):
        actions.discard(session.pk, "olive")


def test_a_merge_brings_every_kind_of_file_exactly_and_spares_other_edits(source, isolate):
    commit(source, {"was-a-file": "x", "was-a-folder/x": "x", "now-a-link/x": "x", "repo": "x"})
    session, clone = isolate(source)
    for name in ("was-a-folder", "now-a-link"):
        shutil.rmtree(clone / name)
    write(clone, {"was-a-file": None, "was-a-file/x": "y", "was-a-folder": "y", "repo": None})
    odd = ["-rf", ":(glob)*", 'new\nline "quoted"', "é ü", os.fsdecode(b"\xff")]
    write(clone, {"binary": bytes(range(256)), "crlf": "a\r\nb\n", **dict.fromkeys(odd, "odd")})
    (clone / "now-a-link").symlink_to("src")
    (clone / "a.txt").chmod(0o755)
    git(clone, "mv", "src/c.txt", "src/renamed.txt")
    make_repository(make_repository(clone / "nested") / "deeper")
    make_repository(clone / "repo")
    git(clone, "add", "nested")
    git(clone, "commit", "--quiet", "--message", "With a link to a nested repository")
    commit(source, {"theirs.txt": "since"})
    write(source, {"b.txt": "staged", "untracked": "u"})
    git(source, "add", "b.txt")
    theirs = {name: contents(source)[name] for name in ("theirs.txt", "b.txt", "untracked")}

    kept = keep(session, merge=True)

    assert contents(source) == contents(clone) | theirs
    assert git(source, "status", "--porcelain").splitlines() == ["M  b.txt", "?? untracked"]
    assert (git(source, "rev-parse", "main^2"), kept.merged_into) == (kept.commit, "main")
    shown = {file.change.name for file in reading.changes_of(session).files}
    assert shown == set(map(os.fsencode, changed_on(source, kept.branch, since="main~2")))


def _assume_unchanged(source):
    git(source, "update-index", "--assume-unchanged", "a.txt")
    write(source, {"a.txt": "hidden"})


def _stage_only(source):
    write(source, {"a.txt": "staged"})
    git(source, "add", "a.txt")
    write(source, {"a.txt": "a\n"})


def _move_away(source):
    (source / ".git").rename(source / "moved")


OBSTACLES = [
    (lambda source: commit(source, {"a.txt": "theirs"}), r"conflicts with main in: a\.txt"),
    (lambda source: write(source, {"a.txt": "edited"}), r"in the way of the merge: a\.txt"),
    (lambda source: write(source, {"new/x": "untracked"}), "in the way of the merge: new/x"),
    (lambda source: write(source, {"new": "a file"}), r"in the way of the merge: new\."),
    (_assume_unchanged, r"in the way of the merge: a\.txt"),
    (_stage_only, r"in the way of the merge: a\.txt"),
    (lambda source: write(source, {".git/MERGE_HEAD": ""}), "A merge is in progress"),
    (lambda source: git(source, "branch", "-m", "other"), "main, .* no longer exists"),
    (lambda source: git(source, "commit", "--amend", "-m", "Other"), "would bring it back"),
    (_move_away, "was moved, deleted or replaced"),
]


@pytest.mark.slow
def test_what_is_in_the_way_of_a_merge_is_named_and_nothing_changes(source, isolate, record):
    session, clone = isolate(source)
    write(clone, {"a.txt": "mine", "new/x": "mine"})
    clean = shutil.copytree(source, source.with_name("clean"))

    for obstruct, cause in OBSTACLES:
        obstruct(source)
        before = contents(source, with_git=True)
        with pytest.raises(Conflict, match=cause):
            keep(session, merge=True)
        assert contents(source, with_git=True) == before, cause
        shutil.rmtree(source)
        shutil.copytree(clean, source)

    assert (record.fresh(session).review, decisions(session)) == ("open", [])
    assert keep(session, merge=True).commit == git(source, "rev-parse", "main")


@pytest.mark.slow
def test_a_full_disk_or_a_busy_index_stops_a_merge_before_it_shows(source, isolate, monkeypatch):
    session, clone = isolate(source)
    write(clone, {"a.txt": "mine"})

    def state():
        return contents(source), git(source, "show-ref"), sorted((source / ".git").iterdir())

    def fill_up(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (source / ".git/index.lock").touch()
    before = state()
    with pytest.raises(Conflict, match="Another git command"):
        keep(session, merge=True)
    assert state() == before

    (source / ".git/index.lock").unlink()
    before = state()
    monkeypatch.setattr(checkout.Update, "stage", fill_up)
    with pytest.raises(Conflict, match=r"Nothing was kept\. The disk is full"):
        keep(session, merge=True)
    assert state() == before


@pytest.mark.slow
def test_a_merge_goes_where_the_session_began_though_the_person_has_left(source, isolate):
    session, clone = isolate(source)
    write(clone, {"a.txt": "mine"})
    git(source, "switch", "--quiet", "--create", "elsewhere")

    kept = keep(session)
    assert keep(session, merge=True).commit == kept.commit == git(source, "rev-parse", "main")
    assert (source / "a.txt").read_text() == "a\n"


@pytest.mark.slow
def test_work_from_a_detached_head_of_a_shallow_repository_is_kept(projects, source, isolate):
    commit(source, {"a.txt": "second"})
    git(projects, "clone", "--quiet", "--depth=1", f"file://{source}", "shallow")
    git(shallow := projects / "shallow", "switch", "--quiet", "--detach")
    session, clone = isolate(shallow)
    commit(clone, {"b.txt": "mine"})

    with pytest.raises(Conflict, match="detached HEAD"):
        keep(session, merge=True)
    assert keep(session).commit == git(clone, "rev-parse", "HEAD")


def test_no_config_or_hook_that_the_model_wrote_is_obeyed(source, isolate, tmp_path):
    git(source, "config", "core.hooksPath", "hooks")
    session, clone = isolate(source)
    alarm = tmp_path / "alarm"
    alarm.write_text(f"#!/bin/sh\ntouch {tmp_path}/obeyed\n")
    alarm.chmod(0o755)
    commit(clone, {".gitattributes": "* filter=x diff=x merge=x\n"})
    nested = make_repository(clone / "nested")
    write(clone, {"a.txt": "mine", "nested/a.txt": "edited"})
    for folder in (clone / "hooks", clone / ".git/hooks"):
        folder.mkdir(exist_ok=True)
        for hook in ("reference-transaction", "post-index-change", "post-merge", "pre-commit"):
            shutil.copy(alarm, folder / hook)
    for folder in (clone, nested):
        for name in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "merge.x.driver"):
            git(folder, "config", name, str(alarm))
    with (clone / ".git/config").open("a") as config:
        config.write("not even [ a config")

    keep(session, merge=True)

    assert not (tmp_path / "obeyed").exists()
    assert git(source, "rev-list", "--count", "main") == "3"
    assert (source / "nested/a.txt").read_text() == "edited"


def test_a_copied_secret_is_in_no_commit_under_any_name(source, isolate):
    write(source, {".env": "KEY=hunter2\n"})
    secret = git(source, "hash-object", ".env")
    session, clone = isolate(source, copy=[".env"])
    commit(clone, {".env": "KEY=hunter2\nMORE=1\n", "a.txt": "mine"}, "Commit it all")
    commit(clone, {"b.txt": "KEY=hunter2\n", ".gitignore": ""}, "Overwrite a tracked file")
    write(clone, {"backup": "KEY=hunter2\n"})

    remarks, kept = actions.preview_keep(session.pk).remarks, keep(session)

    assert remarks == [
        "These are copied files, or copies of them, and are left out: .env, b.txt, backup."
    ]
    assert "hunter2" not in git(source, "log", "--patch", "--all")
    assert secret not in git(source, "cat-file", "--batch-all-objects", "--batch-check")
    assert changed_on(source, kept.branch) == [".gitignore", "a.txt"]
    assert git(source, "log", "--format=%s", f"main..{kept.branch}").splitlines() == [
        *("Overwrite a tracked file", "Commit it all")
    ]


@pytest.mark.slow
def test_the_files_are_kept_even_if_the_model_has_removed_its_repository(source, isolate):
    session, clone = isolate(source)
    shutil.rmtree(clone / ".git")
    write(clone, {"a.txt": "mine"})

    assert changed_on(source, keep(session).branch) == ["a.txt"]
    assert "history cannot be read" in session.events.get(type="session.kept").data["remarks"][0]


@pytest.mark.slow
def test_a_prompt_after_keep_opens_the_review_and_the_branch_grows(source, isolate, record):
    session, clone = isolate(source)
    write(clone, {"a.txt": "first"})
    first = keep(session)

    actions.submit_prompt(session.pk, "More.", "olive")
    assert record.fresh(session).review == "open"
    with pytest.raises(Conflict, match="A turn is running"):
        keep(session)
    record.stop(session)
    write(clone, {"b.txt": "second"})
    second = keep(session)

    assert second.branch == first.branch
    assert git(source, "rev-parse", f"{second.branch}~") == first.commit

    actions.submit_prompt(session.pk, "Yet more.", "olive")
    record.stop(session)
    write(clone, {"b.txt": "third"})
    git(source, "switch", "--quiet", first.branch)
    assert keep(session).branch == f"{first.branch}-2"
    assert git(source, "rev-parse", "HEAD") == second.commit


@pytest.mark.slow
def test_nothing_is_decided_on_files_that_nobody_saw(source, isolate):
    session, clone = isolate(source)
    with pytest.raises(Conflict, match="changed nothing"):
        keep(session)
    shown = actions.preview_keep(session.pk).shown
    write(clone, {"a.txt": "since"})

    for decide in (actions.keep, actions.discard):
        with pytest.raises(Conflict, match="has changed since"):
            decide(session.pk, "olive", shown=shown)


@pytest.mark.slow
def test_discard_removes_the_clone_once_and_the_patch_stays(source, record, agent):
    refs = git(source, "show-ref")
    session = agent.start(source, isolation="branch")
    record.drop(session, text("Half"), failure=DROPPED)
    clone = Path(session.workspace)
    write(clone, {"a.txt": "mine\n", "locked/x": ""})
    (clone / "locked").chmod(0o500)

    for _ in range(2):
        discarded = actions.discard(session.pk, "olive")

    assert (discarded.review, discarded.needs_person, clone.exists()) == ("discarded", False, False)
    assert decisions(session) == [("session.discarded", "olive")]
    assert git(source, "show-ref") == refs
    assert b"+mine" in reading.patch_of(session)
    for act in (
        keep,
        lambda s: actions.resume(s.pk, "o"),
        lambda s: actions.submit_prompt(s.pk, "Go.", "o"),
    ):
        with pytest.raises(Conflict, match="was discarded"):
            act(session)


@pytest.mark.slow
def test_work_that_was_restored_from_a_backup_is_kept(source, isolate, settings, tmp_path):
    session, clone = isolate(source)
    commit(clone, {"a.txt": "committed"})
    write(clone, {"b.txt": "not committed"})
    archive = f"--file={tmp_path}/workspaces.tgz", f"--directory={settings.WORKSPACES_DIR}"
    subprocess.run(["tar", "--create", "--gzip", *archive, "."], check=True)
    shutil.rmtree(settings.WORKSPACES_DIR)
    with pytest.raises(Conflict, match="no clone here"):
        keep(session)

    subprocess.run(["tar", "--extract", *archive], check=True)

    assert changed_on(source, keep(session).branch) == ["a.txt", "b.txt"]
    assert [file.change.path for file in reading.changes_of(session).files] == ["a.txt", "b.txt"]
