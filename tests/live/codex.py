"""The real Codex, whose only provider is the lab. It must run where there is only loopback."""

import fcntl
import os
import pty
import socket
import struct
import subprocess
import termios
import threading
from contextlib import suppress

from tests.support.waiting import wait_until

_SETTINGS = """\
model = "{model}"
model_provider = "lab"
sandbox_mode = "{sandbox}"
check_for_update_on_startup = false
{more}
[model_providers.lab]
name = "lab"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 1
stream_max_retries = 2
stream_idle_timeout_ms = {idle}
supports_websockets = {websocket}

[projects."{workspace}"]
trust_level = "trusted"

[features]
plugins = false
shell_snapshot = false
"""


class Codex:
    def __init__(self, binary, home, workspace, lab):
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        self.binary, self.folder, self.workspace = binary, home / ".codex", workspace
        self.env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "TERM": "xterm-256color"}
        self.url = lab.provider("openai-responses").base_url
        self.folder.mkdir(parents=True)
        self.configure()

    def configure(
        self, model="lab-model", sandbox="danger-full-access", idle=60_000, more="", websocket=False
    ):
        given = {"model": model, "sandbox": sandbox, "idle": idle, "more": more}
        given["websocket"] = str(websocket).lower()
        settings = _SETTINGS.format(url=self.url, workspace=self.workspace, **given)
        (self.folder / "config.toml").write_text(settings)

    def start(self, *arguments):
        """`codex exec`, in a process group of its own."""
        return self._spawn(["exec", "--skip-git-repo-check", *arguments], subprocess.DEVNULL)

    def terminal(self, *arguments):
        return Terminal(lambda stream: self._spawn(arguments, stream))

    def rollouts(self):
        return sorted(self.folder.glob("sessions/*/*/*/rollout-*.jsonl"))

    def wait_for(self, text, times=1):
        """Until its rollouts hold `text` so many times."""
        count = lambda: sum(path.read_text().count(text) for path in self.rollouts())  # noqa: E731
        wait_until(lambda: count() >= times, f"{text} in a rollout")

    def _spawn(self, arguments, stream):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], stream)
        command = [self.binary, *arguments]
        return subprocess.Popen(
            command, cwd=self.workspace, env=self.env, start_new_session=True, **streams
        )


class Terminal:
    def __init__(self, spawn):
        self._descriptor, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        self.process, self.shown = spawn(theirs), b""
        os.close(theirs)
        threading.Thread(target=self._read, daemon=True).start()

    def press(self, keys, until=""):
        self.shown = b""
        os.write(self._descriptor, keys.encode())
        self.wait_for(until)

    def say(self, text):
        """As a paste, after which Enter is not taken for a part of the text."""
        self.press(f"\x1b[200~{text}\x1b[201~", until=text.split()[-1])
        self.press("\r")

    def wait_for(self, text):
        wait_until(lambda: text.encode() in self.shown, f"{text} on the screen")

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._descriptor, 65536):
                self.shown += data
                if b"\x1b[6n" in data:  # It asks where the cursor is.
                    os.write(self._descriptor, b"\x1b[1;1R")
