"""Records the real Codex: python -m tests.live.record_codex BINARY FOLDER [CASE...]

Each case of `codex_cases.py` becomes a folder with its rollouts and `truth.txt`. It all runs
under bubblewrap, with an empty home and no network but loopback.
"""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.live.codex import Codex
from tests.live.codex_cases import CASES
from workers.lab import Lab

HOME = Path("/home/dev")
# Codex's own prompts, and bulk that says nothing of what happened.
_LEFT_OUT = {
    *("base_instructions", "collaboration_mode", "context_window", "developer_instructions"),
    *("internal_chat_message_metadata_passthrough", "latest_token_usage_record", "metadata"),
    *("parsed_cmd", "permission_profile", "rate_limits", "replacement_history", "state"),
    *("replacement_history_metadata", "resume_metadata", "retained_context", "root_turn_id"),
    *("thread_settings", "thread_token_usage", "turn_attribution", "turn_token_usage"),
    *("user_instructions", "sandbox_policy", "file_system_sandbox_policy", "truncation_policy"),
    *("tools", "thread_id", "runtime_workspace_roots", "annotations", "logprobs", "text_elements"),
}
_ADVICE = re.compile(r"(?s)\AAnother language model.*:\n|\n\nThis agent's turn failed.*")


def trimmed(value):
    if isinstance(value, list):
        return list(map(trimmed, value))
    if not isinstance(value, dict):
        return _ADVICE.sub("", value) if isinstance(value, str) else value
    is_context = value.get("role") in ("developer", "user")
    if is_context and "<subagent_notification>" not in json.dumps(value):
        value = value | {"content": [{"type": "input_text", "text": "[cut]"}]}
    return {key: trimmed(each) for key, each in value.items() if key not in _LEFT_OUT}


def save(rollouts, truth, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path in rollouts:
        rows = (trimmed(json.loads(line)) for line in path.read_bytes().splitlines())
        lines = (json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
        (folder / path.name).write_text("".join(lines))
    (folder / "truth.txt").write_text(json.dumps(truth) + "\n")


def record(binary, name, folder):
    for each in HOME.iterdir():
        shutil.rmtree(each)
    workspace = HOME / "app"
    workspace.mkdir()
    (workspace / "notes").write_text("old\n")
    with Lab() as lab:
        codex = Codex(binary, HOME, workspace, lab)
        status = CASES[name](codex, lab)
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        runs = sum(log.read_text().count("x") for log in workspace.glob("log"))
        truth = {"requests": len(lab.requests), "commands_run": runs, "exit": status}
    save(codex.rollouts(), truth, folder / name)
    print(name, truth, flush=True)


def enter_the_sandbox(binary, folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    repository = Path(__file__).parents[2]
    shared = ["/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, repository]
    command = [
        *("bwrap", "--unshare-all", "--clearenv", "--die-with-parent"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", HOME),
        *(word for path in shared for word in ("--ro-bind-try", path, path)),
        *("--ro-bind", binary.parents[1], "/opt/codex", "--bind", folder, "/out"),
        *("--setenv", "IN_THE_SANDBOX", "1", "--chdir", repository),
        *(sys.executable, "-m", __spec__.name, f"/opt/codex/{binary.parent.name}/{binary.name}"),
        *("/out", *names),
    ]
    os.execvp("bwrap", list(map(str, command)))


if __name__ == "__main__":
    binary, folder = (Path(each).resolve() for each in sys.argv[1:3])
    if not os.environ.get("IN_THE_SANDBOX"):
        enter_the_sandbox(binary, folder, sys.argv[3:])
    for name in sys.argv[3:] or CASES:
        record(binary, name, folder)
