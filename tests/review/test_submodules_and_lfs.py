import shutil

import pytest

from sessions_app import actions
from sessions_app.review import cloning
from tests.review.repositories import changed_on, commit, contents, git, make_repository, write


@pytest.mark.slow
def test_a_submodule_is_cloned_and_kept_too_and_an_absent_one_is_named(projects, source, isolate):
    library = make_repository(projects / "library")
    for name in ("lib", "absent"):
        git(source, "submodule", "--quiet", "add", str(library), name)
    git(source, "commit", "--quiet", "--message", "Add them")
    git(source, "submodule", "--quiet", "deinit", "absent")

    session, clone = isolate(source)
    assert contents(clone) == contents(source)
    assert "The submodule absent is empty" in cloning.prepare(session)
    assert git(clone, "status", "--porcelain") == ""
    write(clone, {"lib/a.txt": "mine"})
    kept = actions.keep(session.pk, "olive", merge=True)

    assert changed_on(source, kept.branch, since="main~") == ["lib"]
    assert git(source, "rev-parse", "main:lib") == git(source / "lib", "rev-parse", kept.branch)
    assert git(source / "lib", "show", f"{kept.branch}:a.txt") == "mine"
    assert (source / "lib/a.txt").read_text() == "a\n"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
@pytest.mark.slow
def test_lfs_files_are_whole_in_the_clone_and_pointers_in_the_branch(source, isolate):
    git(source, "lfs", "install", "--local", "--skip-repo")
    rule = {".gitattributes": "*.bin filter=lfs -text\n"}
    commit(source, {**rule, "here.bin": "here", "absent.bin": "absent", "same.bin": "same"})
    stored = list((source / ".git/lfs/objects").glob("*/*/*"))
    next(path for path in stored if path.read_text() == "absent").unlink()

    session, clone = isolate(source)
    assert (clone / "here.bin").read_text() == "here"
    assert "only pointers: absent.bin." in cloning.prepare(session)
    assert git(clone, "status", "--porcelain") == ""
    assert {path.stat().st_nlink for path in stored if path.exists()} == {1}
    commit(clone, {"here.bin": "between"})
    write(clone, {"here.bin": "changed", "new.bin": "new"})
    kept = actions.keep(session.pk, "olive", merge=True)

    assert changed_on(source, kept.branch, since="main~2") == ["here.bin", "new.bin"]
    assert git(source, "show", "main:new.bin").startswith("version https://git-lfs")
    assert [(source / name).read_text() for name in ("here.bin", "new.bin")] == ["changed", "new"]
    assert git(source, "cat-file", "--filters", "main~:here.bin") == "between"
    assert git(source, "status", "--porcelain") == ""
