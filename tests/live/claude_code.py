"""The real Claude Code, whose only provider is the lab. It sees no home but an empty one."""

import json
import os
import pty
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.live.opencode import is_isolated
from tests.support.waiting import wait_until

VARIABLE = "TURNWATCH_TEST_CLAUDE_CODE"


def binary():
    if not Path(os.environ.get(VARIABLE, "")).is_file():
        pytest.skip(f"{VARIABLE} does not name a Claude Code binary")
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    return str(Path(os.environ[VARIABLE]).resolve())


class ClaudeCode:
    def __init__(self, stack):
        assert is_isolated()
        self._stack, self.home, self.workspace = stack, stack.path / "home", stack.workspace()
        self.folder = self.home / ".claude"
        self.folder.mkdir(parents=True)
        welcomed = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(self.workspace): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(welcomed))
        options = ["--model", "claude-sonnet-5-5", "--permission-mode", "default"]
        self.command = [*self._sandbox(), binary(), *options]
        # Killing this one kills all that is in the sandbox.
        self._mortal = ["bwrap", "--die-with-parent", *self.command[1:]]
        self.screen = ""

    def run(self, prompt, allowed="Bash,Agent"):
        return self._stack.spawn("claude", [*self._mortal, "-p", prompt, "--allowedTools", allowed])

    def run_in_a_terminal(self, prompt):
        """The caller ends the process."""
        self._keyboard, terminal = pty.openpty()
        self.screen = ""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        command = [*self._mortal, prompt]
        process = subprocess.Popen(command, cwd=self.workspace, start_new_session=True, **streams)
        os.close(terminal)
        threading.Thread(target=self._read_screen, daemon=True).start()
        return process

    def wait_for_dialog(self):
        wait_until(lambda: "proceed?" in self.screen, lambda: f"a dialog in {self.screen[-900:]}")

    def press_enter(self):
        os.write(self._keyboard, b"\r")

    def _read_screen(self):
        with suppress(OSError):
            while shown := os.read(self._keyboard, 65536):
                self.screen += shown.decode(errors="replace")

    def _sandbox(self):
        """It shares the test's network, which has only loopback."""
        variables = {
            "PATH": "/usr/bin:/bin",
            "HOME": self.home,
            "TERM": "xterm",
            "ANTHROPIC_BASE_URL": self._stack.lab.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        words = ["bwrap", "--unshare-all", "--share-net", "--clearenv", "--chdir", self.workspace]
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc", binary()):
            words += ["--ro-bind-try", path, path]
        for path in (self.home, self.workspace):
            words += ["--bind", path, path]
        for name, value in variables.items():
            words += ["--setenv", name, value]
        return list(map(str, words))
