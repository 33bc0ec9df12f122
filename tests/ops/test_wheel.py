"""Turnwatch as people install it, far from this checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import requests

from tests.support.demo import changed_files, demo_session
from tests.support.stack import REPOSITORY
from workers.demo import fleet


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def a_wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=REPOSITORY)
    [wheel] = folder.glob("*.whl")
    return wheel


def a_git_url(folder):
    """It has what a commit of the work tree would have."""
    listed = run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY
    )
    for name in listed.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "--message=All of it"]):
        run(*git, *words, cwd=folder)
    return f"git+{folder.as_uri()}"


def install(source, folder):
    """The dependencies are borrowed, so that no registry is asked. Their folder is only put on the
    path, so the .pth file in it that names this checkout is not read."""
    venv.create(folder, with_pip=True, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(folder / "bin/pip", "--isolated", "install", *offline, source, cwd=folder)
    return site


@pytest.mark.slow
@pytest.mark.parametrize("make_source", [a_wheel, a_git_url])
def test_an_installed_copy_plays_the_demo_through_to_keep(
    new_stack, tmp_path, monkeypatch, make_source
):
    monkeypatch.chdir(tmp_path)
    site = install(make_source(tmp_path / "source"), tmp_path / "venv")
    packages = {path.name for path in site.iterdir() if (path / "__init__.py").exists()}
    assert packages >= {"dashboard", "sessions_app", "workers"}
    assert not {"tests", "docs", "static", "templates"} & {path.name for path in site.iterdir()}

    stack = new_stack(runner={"lease_seconds": 60})
    stack.configure(providers={})
    del stack.env["PYTHONPATH"]
    port = stack.url.rpartition(":")[2]
    command = [str(tmp_path / "venv/bin/turnwatch"), "up", "--demo", "--port", port]
    stack.spawn("up", command, lambda up: "Sign in: " in up.log).wait_until_ready()

    cookie = stack.people["admin"]["cookie"]
    page = requests.get(stack.url, cookies={cookie["name"]: cookie["value"]})
    assets = re.findall(r'"(/static/[^"]+)"', page.text)
    assert (page.status_code, page.history) == (200, [])
    assert assets
    assert {requests.get(stack.url + asset).status_code for asset in assets} == {200}

    fixed = stack.api.wait_for(demo_session(stack, fleet.CLEAN_RUN), "completed")
    assert (fixed["check_state"], changed_files(stack, fixed)) == ("passed", ["ledger/invoice.py"])
    branch = stack.api.act(fixed, "keep")["branch"]
    repository = fixed["repository"]
    assert "ROUND_HALF_UP" in run("git", "show", f"{branch}:ledger/invoice.py", cwd=repository)
    assert "ROUND_HALF_UP" not in Path(repository, "ledger/invoice.py").read_text()
    # The worker that the demo kills is started from the installed copy too.
    stack.api.wait_for(demo_session(stack, fleet.KILLED_COMMAND), "aborted")
