"""Runs a release, leaves work open in it, and keeps what it stored, for `test_stores.py`.

    python tests/promises/make_stores.py CHECKOUT tests/promises/releases/VERSION

Everything here runs on that checkout's code, its test support included.
"""

import gzip
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

# Workspaces' paths are stored, so they should say nothing about the machine.
SCRATCH = Path("/tmp/turnwatch-release")


def leave_work_open(stack):
    from tests.mirrors.made import V1, export
    from workers.lab import call, http_error, reasoning, reply, reset

    lab, api = stack.lab, stack.api
    mark = call("shell", command="echo ran >> marks")
    write = call("write", path="café.txt", content="支付模块\n")
    lab.steps("Finished", reply(reasoning("Plan it."), "First a file.", write), reply("Aqueduct."))
    lab.script("Approval", reply("May I?", mark))
    lab.script("Retry", http_error(429, retry_after=1500))
    lab.script("Interrupted", reply("Half a sentence", fault=reset("in_text")))
    lab.steps("Survey", reply(mark), reply("I found two of", fault=reset("in_text")))
    survey = call("task", description="Count tables", prompt="Survey")
    lab.steps("Parent", reply(survey), reply("Finished without it."))

    sessions = {
        "finished": api.run("Finished", "anthropic/simulated", title="A café", budget_usd=5),
        "approval": api.wait_for(api.start("Approval", approvals="ask"), "waiting"),
        "retry": api.wait_for(api.start("Retry"), "waiting"),
        "interrupted": api.run("Interrupted", "gemini/simulated"),
        "parent": api.run("Parent", "openai-responses/simulated"),
    }
    api.act(sessions["approval"], "notes", text="Mind the viaduct.")
    api.act(sessions["approval"], "turns", prompt="And then this.")
    ids = {name: session["id"] for name, session in sessions.items()}
    [child] = api.get("/sessions", parent_id=ids["parent"])["items"]
    file = stack.path / "opencode.json"
    file.write_text(json.dumps(export(V1.user(), V1.reply(V1.ran()), V1.reply(V1.text("Built.")))))
    mirror = stack.cli("import", file).stdout.strip()
    return ids | {"child": child["id"], "mirror": mirror}


def dump(stack):
    stack.query("Worker.objects.update(name='example:1'), Sweeper.objects.all().delete()")
    if stack.postgres:
        command = [stack.postgres.programs / "pg_dump", "--no-owner", "--inserts"]
        lines = subprocess.check_output([*command, stack.database_url]).splitlines(keepends=True)
        return b"".join(line for line in lines if not line.startswith((b"\\restr", b"\\unrestr")))
    with closing(sqlite3.connect(stack.folder.database)) as store:
        store.execute("VACUUM INTO ?", [str(stack.path / "copy")])
    return (stack.path / "copy").read_bytes()


def keep(database, postgres, folder):
    from tests.support.stack import Stack, Template

    template = Template.make(SCRATCH / f"{database}-template", postgres)
    with closing(Stack(SCRATCH / database, template, runner={"lease_seconds": 60})) as stack:
        ids = leave_work_open(stack.up())
        said = {name: stack.api.session(session) for name, session in ids.items()}
        exports = {n: stack.api.get(f"/sessions/{ids[n]}/export") for n in ids if n != "child"}
        stack.supervisor.stop(signal.SIGINT)
        facts = {"token": stack.people["admin"]["token"], "sessions": said}
        files = {f"{database}.store": dump(stack), f"{database}.json": json.dumps(facts).encode()}
    if not postgres:
        files["exports.json"] = json.dumps(exports).encode()
    for name, content in files.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


def main(checkout, folder):
    sys.path.insert(0, str(checkout))
    from tests.support.environment import isolate
    from tests.support.postgres import Postgres

    os.chdir(checkout)
    SCRATCH.mkdir()
    try:
        isolate(os.environ)["TURNWATCH_DATA_DIR"] = str(SCRATCH / "own")
        from dashboard.cli.startup import set_up_django

        set_up_django()
        keep("sqlite", None, folder)
        with closing(Postgres()) as postgres:
            keep("postgres", postgres, folder)
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
