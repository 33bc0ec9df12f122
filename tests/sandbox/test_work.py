"""Real work succeeds in the sandbox."""

import ensurepip
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import pytest

from sessions_app import sandbox
from sessions_app.review import cloning
from tests.sandbox.conftest import SECRET, git, put, repository

COMMIT = "echo more >> src/app.py && git commit -qam 'Add more'"


def test_results_read_as_they_do_without_the_sandbox(either):
    result = either.sh("pwd; echo oops >&2; cat; exit 3")
    assert (result.output, result.exit_code) == (f"{either.workspace}\noops\n[exit 3]", 3)
    assert either.sh("kill -9 $$").exit_code == 137
    assert either.sh("sleep 600", timeout_seconds=0.1).summary == "timed out after 0.1 s"
    assert either.sh("#" * 200_000).summary == "command too long"


def test_home_and_tmp_last_as_long_as_the_tree(machine):
    machine.succeeds("echo one > ~/note; mkdir -m 500 ~/sealed; echo two > $TMPDIR/note")
    assert machine.succeeds("cat ~/note /tmp/note") == "one\ntwo"
    first, machine.id = machine.id, type(machine.id)(int=1)
    assert not machine.sh("cat ~/note || cat /tmp/note").ok
    sandbox.forget(first)
    assert not list(machine.workspaces.glob(f"*/{first}"))


def test_readable_and_writable_hold_for_commands_and_file_tools(machine):
    guide = put(machine.home / "projects/docs/guide")
    (machine.home / ".cache").symlink_to(put(machine.home.parent / "disk/cache/a").parent)
    machine.configure(readable=["~/projects/docs", "~/missing"], writable=["~/.cache/uv"])
    assert machine.succeeds(f"cat {guide} && echo one > ~/.cache/uv/one") == SECRET
    assert SECRET in machine.use("read", path=str(guide)).output
    assert machine.use("glob", pattern=f"{guide.parent}/*").output == f"{guide}\n"
    assert machine.use("write", path=str(guide), content="").summary == "read-only in the sandbox"
    assert machine.use("write", path=f"{machine.home}/.cache/uv/two", content="").ok
    assert {file.name for file in (machine.home / ".cache/uv").iterdir()} == {"one", "two"}


def test_a_commit_in_a_persons_checkout(machine):
    machine.succeeds(f"test -d {repository(machine.workspace)} && {COMMIT} && git switch -qc next")
    assert git(machine.workspace, "log", "--format=%s", "next") == "Add more\nBegin"


def test_a_commit_in_a_linked_worktree(machine):
    main, machine.workspace = repository(machine.workspace), machine.home / "projects/tree"
    git(main, "worktree", "add", "-q", str(machine.workspace))
    machine.succeeds(COMMIT)
    assert git(main, "log", "--format=%s", "tree") == "Add more\nBegin"
    assert not machine.sh(f"git config a.b c || echo >> .git || cat {main}/README").ok


@pytest.mark.parametrize("kind", ["checkout", "worktree", "submodule"])
def test_a_commit_in_a_subfolder_takes_nothing_else_away(machine, kind):
    main = top = repository(machine.workspace)
    if kind == "worktree":
        git(main, "worktree", "add", "-q", top := machine.home / "projects/tree")
    elif kind == "submodule":
        put(machine.home / "lib/README")
        added = repository(machine.home / "lib")
        git(main, "-c", "protocol.file.allow=always", "submodule", "add", added, "lib")
        top = main / "lib"
    machine.workspace = top / "src"
    assert machine.succeeds("git status --short") == ""
    machine.succeeds(COMMIT.replace("src/", ""))
    assert git(top, "show", "--format=%s", "--name-status") == "Add more\n\nM\tsrc/app.py"
    hook = "$(git rev-parse --git-path hooks)/pre-push"
    for attempt in ("echo >> ../README", "touch ../new", "git config a.b c", f"touch {hook}"):
        assert not machine.sh(attempt).ok, attempt
    assert not machine.sh(f"cat {machine.other_project}").ok
    assert machine.use("read", path="../README").ok
    assert machine.use("write", path="../new", content="").summary == "read-only in the sandbox"


def test_git_works_whatever_config_the_workers_variables_give_it(machine, monkeypatch):
    repository(machine.workspace)
    given = {"COUNT": "1", "KEY_0": "http.extraHeader", "VALUE_0": SECRET, "GLOBAL": "/elsewhere"}
    for name, value in given.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert SECRET not in machine.succeeds(f"{COMMIT} && env")


@pytest.mark.parametrize("name", [".config/git/ignore", "ignored"])
def test_what_a_person_ignores_everywhere_is_not_committed(machine, monkeypatch, name):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    put(machine.home / name, ".envrc\n")
    if name == "ignored":
        put(machine.home / ".gitconfig", "[core]\nexcludesFile = ~/ignored\n")
    put(repository(machine.workspace) / ".envrc")
    assert machine.succeeds("touch new; git add -A; git status --short") == "A  new"


@pytest.mark.parametrize("needed", ["Cellar/zlib/lib", "pkg/tool/compile", "conda-meta/history"])
def test_homebrew_go_and_conda_find_their_own_files(machine, monkeypatch, needed):
    put(machine.home / "kit" / needed)
    program = put(machine.home / "kit/bin/build", f"#!/bin/sh\ncat ~/kit/{needed}", 0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    assert machine.succeeds("build") == SECRET


def test_a_commit_in_a_subfolder_of_a_clone_that_borrows_its_objects(machine, record):
    source = repository(machine.workspace)
    put(source / "uncommitted")
    session = record.start(workspace=str(source / "src"), isolation="branch", sandbox="on")
    cloning.prepare(session)
    context = machine.context(session)
    done = machine.succeeds(f"cd .. && git config a.b c && {COMMIT} && git log", context=context)
    assert "Begin" in done
    assert "Add more" in done
    assert "An app." in machine.use("read", context, path="../README").output
    attempts = f"cat {source}/uncommitted || touch {source}/.git/objects/new"
    assert not machine.sh(attempts, context=context).ok
    assert git(source, "log", "--all", "--format=%s") == "Begin"


def wheel(folder):
    folder.mkdir(parents=True)
    files = {
        "greeting.py": "WORD = 'hello'\n",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / "greeting-1.0-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)


def test_a_package_is_installed_from_a_listed_index_and_the_tests_pass(machine, serve):
    index = serve()
    wheel(index.folder / "simple/greeting")
    machine.configure(hosts=[index.address])
    machine.succeeds(f"{Path(sys.executable).resolve()} -m venv --without-pip .venv")
    check = "class Test(TestCase):\n def test_word(self): self.assertEqual(WORD, 'hello')"
    put(
        machine.workspace / "test_a.py",
        f"from unittest import TestCase\nfrom greeting import *\n{check}",
    )
    assert not machine.sh(".venv/bin/python -m unittest").ok

    wheels = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(*ensurepip.__path__, "_bundled")
    pip = next(Path(wheels).glob("pip-*.whl"))
    install = f".venv/bin/python {pip}/pip --isolated --disable-pip-version-check install"
    machine.succeeds(f"{install} --no-compile --index-url http://{index.address}/simple greeting")

    assert "Ran 1 test" in machine.succeeds(". .venv/bin/activate && python -m unittest")


@pytest.mark.skipif(os.getuid() != 0, reason="The other tests are running as a plain user.")
def test_it_works_for_a_plain_user(machine):
    """The user changes after the imports, since the checkout may be closed to it."""
    program = """
import os, shutil, sys
from pathlib import Path
from sessions_app.tools import Context, guardian, process, shell
from sessions_app.tools.sandbox import bounds, launching, namespaces
import encodings.idna
home = Path(os.environ["HOME"])
for module in (guardian, namespaces):
    module.__file__ = shutil.copy(module.__file__, home)
process.PYTHON = launching._helper._python = ("/usr/bin/python3", "-I", "-S")
os.setgid(65534); os.setuid(65534)
(here := home / "app").mkdir()
context = Context(here, frozenset(), len, bounds=bounds.Bounds(here, home / "private"))
print(shell.shell(shell.Shell(sys.argv[1]), context).output)
"""
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, 65534)
        put(Path(home, "diary"))
        command = "id -u; touch made; cat ~/diary; curl -s http://a.test/"
        env = {"HOME": home, "PATH": os.defpath}
        ran = subprocess.run([sys.executable, "-c", program, command], env=env, capture_output=True)
        said = (ran.stdout + ran.stderr).decode()
        assert said.startswith("65534\n"), said
        assert (SECRET in said, "The sandbox blocked a.test" in said) == (False, True)
        assert Path(home, "app/made").stat().st_uid == 65534
