"""What the recorders share: a sandbox with an empty home and no network but loopback."""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from workers.lab import Lab

HOME = Path("/home/dev")
WORKSPACE = HOME / "app"


def main(module, cases, tool, save, depth):
    """Each case gets a `tool(binary, lab)`. All of `binary.parents[depth]` is in the sandbox."""
    binary, folder = (Path(each).resolve() for each in sys.argv[1:3])
    if not os.environ.get("IN_THE_SANDBOX"):
        _enter_the_sandbox(module, binary, binary.parents[depth], folder)
    for name in sys.argv[3:] or cases:
        for each in HOME.iterdir():
            shutil.rmtree(each) if each.is_dir() else each.unlink()
        WORKSPACE.mkdir()
        (WORKSPACE / "notes").write_text("old\n")
        with Lab() as lab:
            program = tool(binary, lab)
            status = cases[name](program, lab)
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            runs = sum(log.read_text().count("x") for log in WORKSPACE.glob("log"))
            asked = [seen for seen in lab.requests if not seen.is_warm_up]
            truth = {"requests": len(asked), "commands_run": runs, "exit": status}
            if over_a_socket := sum(seen.transport == "websocket" for seen in asked):
                truth["over_websocket"] = over_a_socket
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
        save(program, folder / name)
        (folder / name / "truth.txt").write_text(json.dumps(truth) + "\n")
        print(name, truth, flush=True)


def copy_rows(source, target, trimmed):
    rows = (trimmed(json.loads(line)) for line in source.read_bytes().splitlines())
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def _enter_the_sandbox(module, binary, package, folder):
    folder.mkdir(parents=True, exist_ok=True)
    repository = Path(__file__).parents[2]
    shared = ["/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, repository]
    command = [
        *("bwrap", "--unshare-all", "--clearenv", "--die-with-parent"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", HOME),
        *(word for path in shared for word in ("--ro-bind-try", path, path)),
        *("--ro-bind", package, "/opt/tool", "--bind", folder, "/out"),
        *("--setenv", "IN_THE_SANDBOX", "1", "--chdir", repository),
        *(sys.executable, "-m", module, "/opt/tool" / binary.relative_to(package)),
        *("/out", *sys.argv[3:]),
    ]
    os.execvp("bwrap", list(map(str, command)))
