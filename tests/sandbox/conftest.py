"""A machine in a temporary folder: a home with a key, Turnwatch's data and two projects."""

import os
import subprocess
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from msgspec.structs import replace

from sessions_app import sandbox
from sessions_app.config.schema import SandboxSettings, Tools
from sessions_app.ids import new_id
from sessions_app.models import Session
from sessions_app.tools import REGISTRY, Context, ToolError
from sessions_app.values import ToolResult
from tests.support.shared import unavailable

SECRET = "marzipan"


def put(path, text=SECRET, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def git(folder, *arguments):
    who = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    command = ["git", "-C", str(folder), *who, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def repository(folder):
    put(folder / "src/app.py", "print('hello')\n")
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Begin")
    return folder


class Machine:
    def __init__(self, home, settings, is_sandboxed):
        self.home, self._settings, self.is_sandboxed = home, settings, is_sandboxed
        self.id = new_id()
        self.data = settings.DATA_DIR = home / ".local/share/turnwatch"
        self.workspaces = settings.WORKSPACES_DIR = self.data / "workspaces"
        self.workspace = put(home / "projects/app/README", "An app.\n").parent
        self.key = put(home / ".ssh/id_ed25519")
        self.secret_key = put(self.data / "secret_key")
        self.other_project = put(home / "projects/other/notes")
        self.other_scratch = put(self.workspaces / str(new_id()) / "notes")
        self.configure()

    def configure(self, roots=("~/projects",), **chosen):
        self._settings.TURNWATCH = replace(
            self._settings.TURNWATCH,
            tools=Tools(workspace_roots=list(map(str, roots))),
            sandbox=SandboxSettings(**{key: list(map(str, chosen[key])) for key in chosen}),
        )

    def use_scratch_folder(self):
        self.workspace = self.workspaces / str(self.id)
        self.workspace.mkdir()

    @property
    def session(self):
        mode = "on" if self.is_sandboxed else "off"
        return Session(id=self.id, root_id=self.id, workspace=str(self.workspace), sandbox=mode)

    def context(self, session=None, on_output=lambda text: None):
        session = session or self.session
        bounds = sandbox.bounds_for(session)
        return Context(Path(session.workspace), frozenset(), on_output, bounds=bounds)

    def use(self, name, context=None, **input):
        tool = REGISTRY[name]
        try:
            return tool.run(tool.parse(input), context or self.context())
        except ToolError as error:
            return ToolResult(False, str(error), error.summary)

    def sh(self, command, **more):
        return self.use("shell", command=command, **more)

    def succeeds(self, command, **more):
        result = self.sh(command, **more)
        assert result.ok, result.output
        return result.output.strip()


@pytest.fixture
def machine(tmp_path, settings, monkeypatch):
    home = tmp_path.resolve() / "home"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", os.defpath)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    made = Machine(home, settings, is_sandboxed=True)
    if cause := sandbox.unavailable():
        unavailable(f"bubblewrap ({cause})")
    return made


@pytest.fixture(params=["sandboxed", "control"])
def either(request, machine):
    """The control has the sandbox off, and shows that the same attempt would otherwise succeed."""
    machine.is_sandboxed = request.param == "sandboxed"
    return machine


@pytest.fixture
def serve(tmp_path):
    """Starts a server of files on loopback. It keeps the requests that it got in `seen`."""

    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def log_request(self, *_):
            self.server.seen.append((self.path, self.headers))

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ExitStack() as stack:

        def start(tls=None):
            folder = put(tmp_path / "served/page").parent
            server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *a: Handler(*a, directory=folder))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.seen, server.folder = [], folder
            server.address = f"127.0.0.1:{server.server_port}"
            stack.enter_context(server)
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start
