"""Records the real Claude Code: python -m tests.live.record_claude_code BINARY FOLDER [CASE...]

Each case of `claude_code_cases.py` becomes a folder with its transcripts and `truth.txt`.
"""

import json
import shutil
import socket
import subprocess

from tests.live import recording
from tests.live.claude_code_cases import CASES
from tests.live.codex import Terminal
from tests.live.recording import HOME, WORKSPACE
from tests.support.waiting import wait_until

_LEFT_OUT = {
    *("cacheControl", "cache_creation", "entrypoint", "gitBranch", "inference_geo", "iterations"),
    *("promptId", "rendered", "requestDigest", "requestId", "server_tool_use", "service_tier"),
    *("shapeHash", "signature", "speed", "stop_details", "tail", "toolStats", "userType"),
}


class ClaudeCode:
    folder, workspace = HOME / ".claude", WORKSPACE

    def __init__(self, binary, lab):
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        self._command = [binary, "--model", "claude-sonnet-5-5", "--permission-mode", "default"]
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(HOME),
            "TERM": "xterm",
            "ANTHROPIC_BASE_URL": lab.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "2",
        }
        welcomed = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(WORKSPACE): {"hasTrustDialogAccepted": True}},
        }
        (HOME / ".claude.json").write_text(json.dumps(welcomed))

    def start(self, prompt, *options, allowed="Bash,Agent,Edit,Write"):
        return self._spawn(["-p", prompt, "--allowedTools", allowed, *options], subprocess.DEVNULL)

    def terminal(self, *arguments):
        return Terminal(lambda stream: self._spawn(arguments, stream))

    def transcripts(self):
        return sorted(self.folder.glob("projects/**/*.jsonl"), key=lambda each: len(each.parts))

    def wait_for(self, text, times=1):
        count = lambda: sum(path.read_text().count(text) for path in self.transcripts())  # noqa: E731
        wait_until(lambda: count() >= times, f"{text} in a transcript")

    def _spawn(self, arguments, stream):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], stream)
        command = [*self._command, *arguments]
        return subprocess.Popen(
            command, cwd=WORKSPACE, env=self.env, start_new_session=True, **streams
        )


def trimmed(row):
    if row["type"] in ("api-request-blob", "api-request-shape", "cost-state"):
        return {"type": row["type"], "sessionId": row["sessionId"]}
    if row["type"] == "attachment":
        row["attachment"] = {"type": row["attachment"]["type"]}
    elif row["type"] == "api-request":
        row["params"] = {"model": row["params"]["model"]}
    elif row.get("isMeta") and "message" in row:
        row["message"]["content"] = row["message"]["content"][:50]
    return _without_bulk(row)


def _without_bulk(value):
    if isinstance(value, list):
        return list(map(_without_bulk, value))
    if isinstance(value, dict):
        return {key: _without_bulk(each) for key, each in value.items() if key not in _LEFT_OUT}
    return value


def save(claude, folder):
    for path in claude.transcripts():
        recording.copy_rows(path, folder / path.relative_to(claude.folder), trimmed)
    for path in claude.folder.glob("projects/**/*.meta.json"):
        shutil.copy(path, folder / path.relative_to(claude.folder))


if __name__ == "__main__":
    recording.main(__spec__.name, CASES, ClaudeCode, save, depth=0)
