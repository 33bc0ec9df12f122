"""Repositories as people configure them. Keep does what their own git would."""

import os
import shutil
import subprocess

import pytest

from sessions_app import actions
from sessions_app.files import reading
from sessions_app.refusals import Conflict, Refused
from tests.review.repositories import changed_on, commit, contents, git, make_repository, write

pytestmark = pytest.mark.slow


def keep(session, **how):
    return actions.keep(session.pk, "olive", **how)


def shown(session):
    return [file.change.path for file in reading.changes_of(session).files]


def check_out_anew(source):
    for name in git(source, "ls-files").splitlines():
        (source / name).unlink()
    git(source, "checkout", "--", ".")


@pytest.mark.parametrize(
    ("rules", "autocrlf"),
    [
        ({".gitattributes": "* text=auto\n"}, "false"),
        ({".gitattributes": "*.txt eol=crlf\n"}, "false"),
        ({".gitattributes": "*.txt ident\n"}, "false"),
        ({".git/info/attributes": "*.txt text eol=crlf\n"}, "false"),
        ({}, "true"),
        ({}, "input"),
    ],
)
def test_keep_and_the_patch_give_what_the_persons_own_add_would(source, isolate, rules, autocrlf):
    write(source, {**rules, "a.txt": "$Id$\n1\n2\n3\n4\n"})
    git(source, "config", "core.autocrlf", autocrlf)
    git(source, "add", "--all")
    git(source, "commit", "--quiet", "--message", "Rules")
    check_out_anew(source)
    session, clone = isolate(source)
    write(clone, {"a.txt": (clone / "a.txt").read_bytes().replace(b"\n4", b"\nfour")})
    write(clone, {"new.txt": "x\r\ny\r\n"})

    kept = keep(session)

    subprocess.run(["git", "apply"], cwd=source, input=reading.patch_of(session), check=True)
    git(source, "add", "--all")
    assert git(source, "write-tree") == git(source, "rev-parse", f"{kept.branch}^{{tree}}")


def test_a_file_that_nobody_touched_keeps_its_line_endings(source, isolate):
    commit(source, {"old.txt": "x\r\n"})
    commit(source, {".gitattributes": "*.txt text\n"})
    session, clone = isolate(source)
    os.utime(clone / "old.txt", (1, 1))
    write(clone, {"a.txt": "mine\n"})

    assert changed_on(source, keep(session).branch) == shown(session) == ["a.txt"]


def test_what_the_agent_committed_in_the_index_alone_is_not_undone(source, isolate):
    commit(source, {"build/out": "built\n", "old.txt": "x\r\n"})
    session, clone = isolate(source)
    write(clone, {".gitattributes": "* text=auto\n"})
    git(clone, "rm", "--quiet", "--cached", "build/out")
    git(clone, "add", "--renormalize", ".")
    commit(clone, {".gitattributes": "* text=auto\n"})

    [remark] = actions.preview_keep(session.pk).remarks

    assert remark.endswith("so a merge deletes yours: build/out.")
    assert keep(session).commit == git(clone, "rev-parse", "HEAD")


def test_other_branches_a_stash_and_ignored_files_that_were_committed_are_named(source, isolate):
    session, clone = isolate(source)
    git(clone, "switch", "--quiet", "--create", "side")
    commit(clone, {"b.txt": "aside"})
    git(clone, "switch", "--quiet", "-")
    commit(clone, {"build/out": "forced", "new.txt": "plain"})
    write(clone, {"a.txt": "stashed"})
    git(clone, "stash")

    remarks = actions.preview_keep(session.pk).remarks

    assert [remark.rpartition(": ")[2] for remark in remarks] == ["side, stash.", "build/out."]


def test_the_patch_outlives_a_deleted_clone(source, agent, record):
    session = agent.start(source, isolation="branch")
    agent.change(session, {"a.txt": "mine\n"})
    record.stop(session)
    shutil.rmtree(session.workspace)

    with pytest.raises(Conflict, match="patch is still on record"):
        keep(session)

    subprocess.run(["git", "apply"], cwd=source, input=reading.patch_of(session), check=True)
    assert (source / "a.txt").read_text() == "mine\n"


def test_a_filter_is_named_where_it_is_not_run_and_runs_from_the_persons_files(source, isolate):
    commit(source, {".gitattributes": "*.up filter=case\n", "smudge.sh": "tr a-z A-Z\n"})
    git(source, "config", "filter.case.clean", "tr A-Z a-z")
    git(source, "config", "filter.case.smudge", "sh smudge.sh")
    session, clone = isolate(source)
    write(clone, {"x.up": "quiet\n", "a.txt": "mine\n"})

    remarks = actions.preview_keep(session.pk).remarks
    keep(session, merge=True)

    assert (source / "x.up").read_text() == "QUIET\n"
    assert [remark.rpartition(": ")[2] for remark in remarks] == ["x.up."]


def test_a_merge_keeps_to_the_merge_attributes(source, isolate):
    lines = "1\n2\n3\n4\n5\n"
    commit(source, {"src/.gitattributes": "lock -merge\nlog merge=union\n"})
    commit(source, {"src/lock": lines, "src/log": ""})
    session, clone = isolate(source)
    write(clone, {"src/lock": f"0\n{lines}", "src/log": "mine\n"})
    commit(source, {"src/lock": f"{lines}6\n", "src/log": "theirs\n"})

    with pytest.raises(Conflict, match=r"conflicts with main in: src/lock\. "):
        keep(session, merge=True)


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_merge_leaves_a_sparse_checkout_sparse(source, isolate, index):
    commit(source, {"far/x": "x\n", "far/y": "y\n"})
    git(source, "sparse-checkout", "set", "--cone", index, "src")
    session, clone = isolate(source)
    write(clone, {"far/x": "mine\n", "far/y": None, "src/c.txt": "mine\n"})

    keep(session, merge=True)

    assert changed_on(source, "main", since="main~") == ["far/x", "far/y", "src/c.txt"]
    assert ((source / "src/c.txt").read_text(), (source / "far").exists()) == ("mine\n", False)
    assert git(source, "status", "--porcelain") == ""


def test_a_partial_clone_that_lacks_files_is_refused(projects, source, isolate):
    git(source, "config", "uploadpack.allowFilter", "true")
    git(projects, "clone", "--quiet", "--filter=blob:none", "--sparse", f"file://{source}", "part")

    with pytest.raises(Refused, match="partial clone"):
        isolate(projects / "part")


def test_sha256_is_followed_and_merged(projects, isolate):
    git(projects, "init", "--quiet", "--object-format=sha256", "--initial-branch=main", "app")
    commit(source := projects / "app", {".gitignore": "build/\n", "build/x": "x\n", "a": "a\n"})
    session, clone = isolate(source)
    commit(clone, {"a": "mine\n"})
    write(clone, {"build/x": "mine\n"})

    keep(session, merge=True)

    assert changed_on(source, "main", since="main~2") == shown(session) == ["a", "build/x"]
    assert contents(source) == contents(clone)


def test_the_agents_commits_outlive_packed_refs_and_a_collected_branch(source, isolate):
    git(source, "switch", "--quiet", "--create", "doomed")
    commit(source, {"doomed": "x"})
    git(source, "switch", "--quiet", "main")
    session, clone = isolate(source)
    commit(clone, {"a.txt": "mine"})
    git(clone, "pack-refs", "--all")
    for words in ("branch -D doomed", "reflog expire --expire=now --all", "gc --prune=now"):
        git(source, *words.split())

    assert keep(session, merge=True).commit == git(clone, "rev-parse", "HEAD")
    git(source, "fsck")


@pytest.mark.parametrize("ignore_case", ["true", "false"])
def test_names_that_differ_in_case_or_in_unicode_form_stay_apart(source, isolate, ignore_case):
    git(source, "config", "core.ignoreCase", ignore_case)
    session, clone = isolate(source)
    (clone / "a.txt").rename(clone / "A.txt")
    write(clone, {"\u00e9": "composed", "e\u0301": "decomposed", "SRC/c.txt": "upper"})

    keep(session, merge=True)

    assert contents(source) == contents(clone)
    assert changed_on(source, "main", since="main~") == shown(session)
    assert git(source, "status", "--porcelain") == ""


@pytest.mark.parametrize(("staged", "new"), [("x/y", "x"), ("x", "x/y")])
def test_staged_work_is_in_the_way_of_a_file_or_folder_of_its_name(source, isolate, staged, new):
    session, clone = isolate(source)
    write(clone, {new: "mine"})
    write(source, {staged: "only in the index"})
    git(source, "add", staged)
    write(source, {staged: None})

    with pytest.raises(Conflict, match=f"in the way of the merge: {staged}"):
        keep(session, merge=True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_another_users_repository_needs_safe_directory(source, isolate, tmp_path, monkeypatch):
    subprocess.run(["chown", "-R", "12345", source], check=True)
    with pytest.raises(Refused, match=r"safe\.directory"):
        isolate(source)
    write(tmp_path, {"config": f"[safe]\ndirectory = {source}\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))

    session, clone = isolate(source)
    write(clone, {"a.txt": "mine"})
    keep(session, merge=True)

    assert (source / "a.txt").read_text() == "mine"


def test_an_old_git_is_refused_by_name(projects, isolate, tmp_path, monkeypatch):
    source = make_repository(projects / "app")
    # rev-parse prints an option that it does not know.
    old = f'#!/bin/sh\necho --path-format=absolute\nexec {shutil.which("git")} "$@"\n'
    write(tmp_path, {"old/git": old})
    (tmp_path / "old/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/old", prepend=":")

    with pytest.raises(Refused, match=r"needs git 2\.31 or newer"):
        isolate(source)
