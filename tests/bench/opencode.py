"""`opencode serve` 2.x on the lab's streams, in a network that has nothing but loopback."""

import asyncio
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from functools import cache

import aiohttp
import requests

from tests.bench.rig import client
from tests.bench.streams import server_events
from tests.support.processes import Port, Process
from workers.lab import MODEL

VARIABLE = "TURNWATCH_TEST_OPENCODE_V2"
# It would otherwise look for updates, catalogues and plugins, and wait for each to fail.
_SWITCHED_OFF = [
    *("AUTOUPDATE", "CLAUDE_CODE", "DEFAULT_PLUGINS", "EXTERNAL_SKILLS"),
    *("FREE_MODELS", "LSP_DOWNLOAD", "MODELS_FETCH", "PROJECT_CONFIG"),
]


@cache
def find():
    """The program, or None with a note on why the comparison is left out."""
    program = os.environ.get(VARIABLE) or shutil.which("opencode2") or shutil.which("opencode")
    if not program:
        print(f"opencode is left out: it is not on the PATH, and {VARIABLE} is not set.")
    elif not _is_cut_off() and not _can_be_cut_off():
        print("opencode is left out: `unshare` and `ip` cannot make a network namespace here.")
    else:
        return program
    return None


def leave_the_network():
    """Starts this program again inside the namespace, so that all sides share one loopback."""
    if not _is_cut_off():
        command = _in_namespace(*sys.orig_argv)
        os.execvp(command[0], command)


def _is_cut_off():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def _can_be_cut_off():
    with suppress(FileNotFoundError):
        return subprocess.run(_in_namespace("true"), capture_output=True).returncode == 0
    return False


def _in_namespace(*command):
    unprivileged = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    script = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"'
    return ["unshare", "--net", *unprivileged, "sh", "-c", script, "sh", *command]


@asynccontextmanager
async def serving(home, lab_url, snapshots=False):
    assert _is_cut_off()
    port, password = Port(), secrets.token_hex()
    port.release()
    url = f"http://127.0.0.1:{port.number}/api"

    def version(_):
        with suppress(requests.RequestException):
            info = requests.get(f"{url}/info", auth=("opencode", password), timeout=1)
            return info.ok and info.json()["version"]

    (home / "project").mkdir(exist_ok=True)
    serve = [find(), "serve", "--hostname", "127.0.0.1", "--port", str(port.number)]
    command = ["env", f"--chdir={home / 'project'}", *serve]
    environment = _environment(home, lab_url, password, snapshots)
    process = Process(command, environment, home / "serve.log", version)
    try:
        process.start()
        async with (
            client(auth=aiohttp.BasicAuth("opencode", password)) as http,
            http.get(f"{url}/event") as response,
        ):
            server = Opencode(url, http, process.pid, version(process))
            listening = asyncio.create_task(server.listen(response))
            yield server
            listening.cancel()
    finally:
        process.kill()


def _environment(home, lab_url, password, snapshots):
    # With these in place it does not try to install its plugin kit.
    settings_folder = home / ".config" / "opencode"
    (settings_folder / "node_modules").mkdir(parents=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (settings_folder / "package-lock.json").write_text(json.dumps(lock))
    lab = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": lab_url, "apiKey": "none"},
        "models": {MODEL: {"tool_call": True, "limit": {"context": 10**6, "output": 32_000}}},
    }
    settings = {
        **dict.fromkeys(["autoupdate", "formatter", "lsp"], False),
        "snapshot": snapshots,
        "share": "disabled",
        "model": f"lab/{MODEL}",
        "enabled_providers": ["lab"],
        "provider": {"lab": lab},
    }
    return {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
        "OPENCODE_PASSWORD": password,
        "OPENCODE_PURE": "1",
        **{f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF},
    }


class Opencode:
    """All its sessions share one event stream."""

    def __init__(self, url, http, pid, version):
        self.pid, self.version = pid, version
        self._url, self._http = url, http
        self._arrivals = {}
        self._ended = defaultdict(asyncio.Event)

    async def create(self):
        # With a title it asks the model for none.
        return (await self._post("", title="Benchmark"))["data"]["id"]

    async def send(self, session, prompt):
        await self._post(f"/{session}/prompt", text=prompt)

    @asynccontextmanager
    async def watch(self, session):
        async def follow(arrivals):
            self._arrivals[session] = arrivals
            await self.wait_for_end(session)

        yield follow

    async def wait_for_end(self, session):
        await self._ended[session].wait()

    async def listen(self, response):
        async for text in server_events(response):
            for line in text.split("\n"):
                if line.startswith("data:"):
                    self._hear(json.loads(line.removeprefix("data:")))

    def _hear(self, event):
        if event["type"] == "session.text.delta" and event["data"]["sessionID"] in self._arrivals:
            self._arrivals[event["data"]["sessionID"]].note(event["data"]["delta"])
        elif event["type"] in ("session.execution.succeeded", "session.execution.failed"):
            self._ended[event["data"]["sessionID"]].set()

    async def _post(self, path, **body):
        async with self._http.post(f"{self._url}/session{path}", json=body) as response:
            return await response.json()
