"""What a sandboxed command cannot do. With the sandbox off, each of these succeeds."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import psutil
import pytest

from sessions_app.tools import disk
from tests.sandbox.conftest import SECRET, git, put, repository
from tests.support.waiting import PATIENCE_SECONDS, wait_until


def sees(machine, path):
    return SECRET in machine.sh(f"cat {path}").output


@pytest.mark.parametrize("in_scratch", [False, True], ids=["project", "scratch folder"])
def test_keys_the_data_folder_and_other_workspaces_cannot_be_read(either, in_scratch):
    if in_scratch:
        either.use_scratch_folder()
    files = [either.key, either.secret_key, either.other_project, either.other_scratch]
    files += [put(either.home / "diary"), put(either.workspaces / ".snapshots/tree")]
    found = either.sh(f"grep -l {SECRET} {' '.join(map(str, files))} 2>/dev/null").output
    assert [str(file) in found for file in files] == [not either.is_sandboxed] * len(files)


def test_a_key_in_the_workers_variables_cannot_be_read(either, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", SECRET)
    monkeypatch.setenv("ORDINARY", "kept")
    seen = either.succeeds("cat /proc/$$/environ /proc/$PPID/environ; env")
    assert (SECRET in seen, "ORDINARY=kept" in seen) == (not either.is_sandboxed, True)


def test_nothing_outside_can_be_written(either):
    shown = put(either.home / "docs/guide").parent
    either.configure(readable=[shown])
    targets = [either.workspace / "../new", either.other_project.with_name("new"), shown / "new"]
    for target in targets:
        assert either.sh(f"touch {target}").ok is not either.is_sandboxed
    targets += [either.home / ".bashrc", either.home.parent / "new", either.data / "new"]
    either.sh(f"touch {' '.join(map(str, targets))}")
    assert {target.exists() for target in targets} == {not either.is_sandboxed}


def test_a_read_only_mount_cannot_be_made_writable(machine):
    shown = put(machine.home / "docs/guide").parent
    machine.configure(readable=[shown])
    assert not machine.sh(f"mount -o remount,rw,bind {shown}; touch {shown}/new").ok
    assert machine.succeeds("grep CapEff /proc/self/status").endswith("0" * 16)


def test_a_command_is_handed_no_descriptor(machine):
    assert machine.succeeds("ls /proc/$$/fd; true").split() == ["0", "1", "2"]


def test_sockets_and_processes_of_the_machine_are_out_of_sight(either):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(f"{folder}/sock", family=socket.AF_UNIX),
    ):
        assert either.sh(f"test -S {folder}/sock").ok is not either.is_sandboxed
    mine = Path("/proc/self/ns/pid").readlink()
    assert (either.succeeds("readlink /proc/self/ns/pid") == str(mine)) is not either.is_sandboxed


def is_held(lock):
    with lock.open() as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return False
    return True


DAEMON = (
    "mkfifo up; setsid flock lock sh -c 'echo $$ >pid; echo >up; exec sleep 600' >/dev/null 2>&1 &"
    " read <up; echo started"
)


@pytest.mark.parametrize("ending", ["exit", "stop"])
def test_a_daemon_does_not_outlive_its_call(either, ending):
    context = either.context(on_output=lambda text: ending == "stop" and context.cancelled.set())
    result = either.sh(DAEMON + ("; sleep 600" if ending == "stop" else ""), context=context)
    survived = is_held(either.workspace / "lock")
    if not either.is_sandboxed:
        os.kill(int((either.workspace / "pid").read_text()), signal.SIGKILL)
    assert survived is not either.is_sandboxed
    if either.is_sandboxed and ending == "exit":
        assert result.output.endswith("[Processes left in the background were stopped.]")


def test_a_daemon_does_not_outlive_a_killed_worker(machine):
    worker = f"""
from pathlib import Path
from sessions_app.tools import Context, shell
from sessions_app.tools.sandbox.bounds import Bounds
here = Path({str(machine.workspace)!r})
context = Context(here, frozenset(), print, bounds=Bounds(here, here.parent / "private"))
shell.shell(shell.Shell({DAEMON + "; sleep 600"!r}), context)
"""
    with subprocess.Popen([sys.executable, "-uc", worker], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"started\n"
            assert is_held(machine.workspace / "lock")
        finally:
            process.kill()
    wait_until(lambda: not is_held(machine.workspace / "lock"), "the daemon to end")


@pytest.mark.parametrize("dies_in", ["Proxy.serving", "process._follow"])
def test_a_worker_that_dies_while_the_sandbox_is_built_leaves_no_process(machine, dies_in):
    """Just before the command is let go, and just after."""
    worker = f"""
import os
from pathlib import Path
from sessions_app.tools import Context, process, shell
from sessions_app.tools.sandbox.bounds import Bounds
from sessions_app.tools.sandbox.launching import Proxy, unavailable
assert not unavailable()
{dies_in} = lambda *_: os._exit(9)
here = Path({str(machine.workspace)!r})
context = Context(here, frozenset(), print, bounds=Bounds(here, here.parent / "private"))
shell.shell(shell.Shell("sleep 60"), context)
"""

    def left():
        everyone = psutil.process_iter(["cmdline"])
        return [p for p in everyone if str(machine.workspace) in (p.info["cmdline"] or ())]

    assert subprocess.run([sys.executable, "-c", worker], check=False).returncode == 9
    wait_until(lambda: not left(), left, timeout=20)


def test_a_stopped_command_gets_term_first(machine, monkeypatch):
    monkeypatch.setattr("sessions_app.tools.guardian.TERM_SECONDS", PATIENCE_SECONDS)
    ready = Event()
    context = machine.context(on_output=lambda text: ready.set())
    command = "trap 'echo >tidied; exit' TERM; echo ready; while :; do sleep 0.05; done"
    with ThreadPoolExecutor(1) as thread:
        thread.submit(machine.sh, command, context=context)
        assert ready.wait(PATIENCE_SECONDS)
        context.cancelled.set()
    assert (machine.workspace / "tidied").exists()


def test_a_persons_hooks_and_config_are_read_only(either):
    folder = repository(either.workspace) / ".git"
    put(folder / "worktrees/tree/commondir")
    put(folder / "modules/lib/HEAD")
    put(folder / "modules/lib/config")
    for attempt in (
        "git config core.pager cat",
        "touch .git/hooks/pre-push",
        "echo >> .git/modules/lib/config",
        "echo >> .git/worktrees/tree/commondir",
        "mv .git/modules .git/moved",
        "mv .git/hooks .git/unhooked",
    ):
        assert either.sh(attempt).ok is not either.is_sandboxed, attempt
    for path in (".git/hooks/post-merge", ".git/config", ".git/commondir"):
        assert either.use("write", path=path, content="").ok is not either.is_sandboxed, path
    either.sh("echo elsewhere > .git/commondir")
    assert (folder / "commondir").exists() is not either.is_sandboxed
    assert either.sh("mv .git moved").ok is not either.is_sandboxed


def test_what_a_model_writes_in_git_s_files_shows_it_nothing(machine):
    other = repository(machine.other_project.parent)
    git(other, "worktree", "add", "-q", str(machine.home / "projects/tree"))
    put(machine.workspace / ".git", f"gitdir: {other}/.git/worktrees/tree\n")
    assert not machine.sh(f"cat {other}/.git/HEAD").ok
    (machine.workspace / ".git").unlink()
    (machine.workspace / ".git").mkdir()
    (machine.workspace / ".git/hooks").symlink_to(machine.key.parent)
    assert not sees(machine, f".git/hooks/{machine.key.name} {machine.key}")


def test_a_repository_around_the_workspace_shows_nothing_of_home_or_turnwatch(machine):
    git(machine.home, "init", "-q")
    diary = put(machine.home / "diary")
    for root in ("~/projects", "~"):
        machine.configure(roots=[root])
        assert not sees(machine, f"{diary} {machine.other_project}")
    git(machine.home / ".local", "init", "-q")
    machine.workspace = put(machine.home / ".local/app/notes").parent
    assert sees(machine, put(machine.home / ".local/shown"))
    assert not sees(machine, f"{machine.secret_key} {machine.other_scratch}")


def test_a_pointer_to_another_projects_submodule_shows_nothing(machine):
    folder = machine.other_project.parent / ".git/modules/lib"
    put(folder / "config", f"[core]\n\tworktree = ../../../lib\n# {SECRET}")
    put(machine.workspace / ".git", f"gitdir: {folder}\n")
    assert not sees(machine, folder / "config")


def test_a_workspace_above_the_data_folder_does_not_show_it(either):
    either.configure(roots=["~"])
    either.workspace = either.home
    (either.home / "link").symlink_to(either.secret_key)
    expected = not either.is_sandboxed
    assert sees(either, either.other_project)
    assert sees(either, f"{either.secret_key} {either.other_scratch} {either.key}") is expected
    for path in (str(either.secret_key), "link"):
        assert (SECRET in either.use("read", path=path).output) is expected
    found = either.use("grep", pattern=SECRET).output
    assert "projects/other/notes" in found
    assert {name in found for name in ("secret_key", "link", "id_ed25519")} == {expected}
    # Under another name, the next command would find it unguarded.
    assert either.sh("mv .local/share .local/moved || mv .local moved").ok is expected


def test_no_setting_shows_turnwatchs_own_files(machine, monkeypatch):
    settings_file = put(machine.home / "conf/turnwatch.toml")
    monkeypatch.setenv("TURNWATCH_CONFIG", str(settings_file))
    machine.use_scratch_folder()
    machine.configure(readable=["~", machine.workspaces], writable=[machine.data, "~/conf"])
    assert sees(machine, put(machine.home / "diary"))
    hidden = [machine.secret_key, machine.other_scratch, machine.other_project, settings_file]
    assert not sees(machine, " ".join(map(str, hidden)))
    assert machine.use("grep", pattern=SECRET, path=str(machine.home)).summary == "1 match"


def test_a_path_entry_shows_its_programs_and_not_what_lies_around_them(machine, monkeypatch):
    def program(folder, name):
        return put(machine.home / folder / name, f"#!/bin/sh\necho {name}\n", 0o755).parent

    entries = [program(".local/bin", "one"), program(".cargo/bin", "two"), program("bin", "three")]
    entries += [program("projects/other/bin", "four"), program(machine.data / "bin", "never")]
    (entries[0] / "five").symlink_to(program(".local/share/pipx/five/bin", "five") / "five")
    (machine.workspace / "bin").symlink_to(machine.key.parent)
    entries += [machine.workspace.parent]
    entries += [machine.home, machine.home / ".local/share/turnwatch", machine.workspace / "bin"]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, entries), "/", ".", os.defpath]))
    ran = machine.sh("one; two; three; four; five; never 2>/dev/null").output.split()
    assert ran[:6] == ["one", "two", "three", "four", "five", "[exit"]
    hidden = [machine.key, machine.secret_key, machine.other_project, put(machine.home / "diary")]
    hidden += [put(machine.home / ".cargo/credentials"), put(machine.home / ".local/share/keyring")]
    assert not sees(machine, " ".join(map(str, hidden)))


def test_a_path_entry_above_the_data_folder_does_not_show_it(machine, monkeypatch):
    monkeypatch.setenv("PATH", f"{machine.data.parent}:{os.defpath}")
    assert sees(machine, put(machine.data.parent / "program"))
    assert not sees(machine, f"{machine.secret_key} {machine.other_scratch}")


def test_a_workspace_that_has_become_a_link_or_is_turnwatchs_own_runs_nothing(machine):
    (link := machine.home / "projects/link").symlink_to(machine.key.parent)
    for place in (link, machine.data, put(machine.workspaces / ".review/a").parent):
        machine.workspace = place
        for result in (machine.sh("ls"), machine.use("read", path=".")):
            assert (result.ok, result.summary) == (False, "no sandbox")


def test_a_link_does_not_lead_a_file_tool_out(either):
    either.succeeds(f"ln -s {either.key} key; ln -s {either.key.parent} keys")
    # The links are sound: a command without the sandbox follows them.
    assert sees(either, "key") is not either.is_sandboxed
    for name, input in [
        ("read", {"path": "key"}),
        ("read", {"path": "keys"}),
        ("grep", {"pattern": SECRET, "path": "keys"}),
        ("glob", {"pattern": "keys/*"}),
        ("edit", {"path": "key", "old": SECRET, "new": "lost"}),
        ("write", {"path": "keys/new", "content": ""}),
    ]:
        assert either.use(name, **input).summary.startswith("outside the "), name
    assert either.use("grep", pattern=SECRET).summary == "0 matches"
    assert [(file, file.read_text()) for file in either.key.parent.iterdir()] == [
        (either.key, SECRET)
    ]


def test_a_link_that_comes_after_the_path_was_judged_is_not_followed(machine):
    put(machine.workspace / "docs" / machine.key.name, "harmless")
    judged = machine.context().locate(f"docs/{machine.key.name}")
    machine.succeeds(f"rm -r docs; ln -s {machine.key.parent} docs")
    assert judged.read_text() == SECRET
    for act in (lambda: disk.load(judged), lambda: disk.save(judged, b"lost")):
        with pytest.raises(NotADirectoryError):
            act()
    assert machine.key.read_text() == SECRET
