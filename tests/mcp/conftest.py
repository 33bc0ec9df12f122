import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from sessions_app.config.schema import McpServer
from tests.pages.conftest import operator
from tests.profiles.conftest import rig, set_up
from tests.support.processes import Port, Process, accepts
from tests.support.shared import program, unavailable

__all__ = ["operator", "rig", "set_up"]

EVERYTHING = Path(sys.prefix, "everything/node_modules/@modelcontextprotocol/server-everything")
AWKWARD = [sys.executable, "-I", "-S", str(Path(__file__).with_name("awkward.py"))]
# It has no option for this, and would listen on every address.
_ON_LOOPBACK = (
    "data:text/javascript,import net from 'node:net'; const {listen} = net.Server.prototype;"
    "net.Server.prototype.listen = function (port, done) {"
    " return listen.call(this, Number(port), '127.0.0.1', done) }"
)


@pytest.fixture
def everything(tmp_path):
    """Gives the settings of the MCP project's own test server, and its process if we started it."""
    script = EVERYTHING / "dist/index.js"
    if not script.exists():
        unavailable("server-everything, which `make test` installs with npm,")
    with ExitStack() as teardown:

        def make(transport, **settings):
            if transport == "stdio":
                return McpServer(command=[program("node"), str(script)], **settings), None
            port = Port()
            port.release()
            process = Process(
                [program("node"), "--import", _ON_LOOPBACK, str(script), "streamableHttp"],
                {"PORT": str(port.number), "PATH": os.defpath},
                tmp_path / "everything.log",
                ready=lambda process: accepts(port.number),
            )
            teardown.callback(process.kill)
            process.start()
            return McpServer(url=f"http://127.0.0.1:{port.number}/mcp", **settings), process

        yield make
