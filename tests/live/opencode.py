"""A real `opencode serve` whose only provider is the lab, in a namespace with no network."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from tests.support.processes import Port
from tests.support.waiting import PATIENCE_SECONDS

PASSWORD = "test-password"
_INSIDE = "TURNWATCH_TEST_NAMESPACE"
_OFFLINE = (
    *("DISABLE_AUTOUPDATE", "DISABLE_CLAUDE_CODE", "DISABLE_DEFAULT_PLUGINS", "PURE"),
    *("DISABLE_EXTERNAL_SKILLS", "DISABLE_FREE_MODELS", "DISABLE_LSP_DOWNLOAD"),
    *("DISABLE_MODELS_FETCH", "DISABLE_PROJECT_CONFIG"),
)


def binary_of(generation):
    variable = f"TURNWATCH_TEST_OPENCODE_V{generation}"
    if not Path(os.environ.get(variable, "")).is_file():
        pytest.skip(f"{variable} does not name an opencode {generation}.x binary")
    return str(Path(os.environ[variable]).resolve())


def is_isolated():
    if not os.environ.get(_INSIDE):
        return False
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    return True


def run_isolated(node):
    """Runs this one test again, in a network namespace that has only loopback."""
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    inside = [
        *unshare,
        "sh",
        "-c",
        'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"',
        "sh",
    ]
    try:
        subprocess.run([*inside, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("`unshare` and `ip` cannot make a network namespace here")
    command = [
        *inside,
        sys.executable,
        "-m",
        "pytest",
        "-qrP",
        "--tb=short",
        "-m",
        "live",
        node.nodeid,
    ]
    env = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    done = subprocess.run(
        command, cwd=node.config.rootpath, env=env | {_INSIDE: "1"}, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "1 passed" in done.stdout


class Opencode:
    def __init__(self, generation, stack):
        self.generation, self._stack, self._port = generation, stack, Port()
        self.url = f"http://127.0.0.1:{self._port.number}"
        self.shell, self.task = ("bash", "task") if generation == 1 else ("shell", "subagent")
        self.workspace = stack.workspace()
        self._prefix = "" if generation == 1 else "/api"

    def start(self):
        serve = ["serve", "--hostname", "127.0.0.1", "--port", str(self._port.number)]
        settings = [f"{name}={value}" for name, value in self._environment().items()]
        command = [
            "env",
            "-i",
            "-C",
            str(self._stack.path),
            *settings,
            binary_of(self.generation),
            *serve,
        ]
        self.process = self._stack.spawn("opencode", command, lambda _: self._answers())
        self.process.wait_until_ready()

    def begin(self, prompt):
        """In a directory other than the server's own. The title spares a request for one."""
        place = {"location": {"directory": str(self.workspace)}} if self._prefix else {}
        created = self._post("/session", {"title": prompt, **place})
        path = f"/session/{created.get('data', created)['id']}"
        if self.generation == 1:
            self._post(f"{path}/prompt_async", {"parts": [{"type": "text", "text": prompt}]})
        else:
            self._post(f"{path}/prompt", {"text": prompt})

    def command(self, command):
        return {"command": command, **({} if self._prefix else {"description": "A command"})}

    def delegation(self, description, prompt):
        agent = "agent" if self._prefix else "subagent_type"
        return {"description": description, "prompt": prompt, agent: "general"}

    def _post(self, path, body):
        response = requests.post(
            self.url + self._prefix + path,
            params={} if self._prefix else {"directory": self.workspace},
            json=body,
            auth=("opencode", PASSWORD),
            timeout=PATIENCE_SECONDS,
        )
        assert response.ok, response.text
        return response.json() if response.content else None

    def _answers(self):
        health = self.url + ("/api/info" if self._prefix else "/global/health")
        with suppress(requests.RequestException):
            return requests.get(health, auth=("opencode", PASSWORD), timeout=2).ok
        return False

    def _environment(self):
        home = self._stack.path / "home"
        # With these in place, opencode does not try to install its plugin library.
        (home / ".config/opencode/node_modules").mkdir(parents=True, exist_ok=True)
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        (home / ".config/opencode/package-lock.json").write_text(json.dumps(lock))
        lab = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {
                "baseURL": self._stack.lab.provider("openai-chat").base_url,
                "apiKey": "none",
            },
            "models": {
                "simulated": {"tool_call": True, "limit": {"context": 10**6, "output": 8000}}
            },
        }
        config = {
            "provider": {"lab": lab},
            "enabled_providers": ["lab"],
            "model": "lab/simulated",
            "permission": {"bash": {"*": "allow", "touch *": "ask"}},
            **dict.fromkeys(["autoupdate", "formatter", "lsp", "snapshot"], False),
        }
        return {
            "PATH": "/usr/bin:/bin",
            "HOME": home,
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            "OPENCODE_PASSWORD": PASSWORD,
            "OPENCODE_SERVER_PASSWORD": PASSWORD,
            **{f"OPENCODE_{flag}": "1" for flag in _OFFLINE},
        }
