"""Servers come from the settings file, and never from the repository that a session works in."""

import json

from sessions_app.config.schema import McpServer
from tests.mcp.conftest import AWKWARD
from tests.profiles.conftest import project, put
from workers.lab import call, reply

__all__ = ["project"]


def test_a_repositorys_own_servers_are_neither_started_nor_offered(rig, set_up, project, tmp_path):
    our_log, their_log = tmp_path / "ours.log", tmp_path / "theirs.log"
    set_up(mcp={"ours": McpServer(command=[*AWKWARD, str(our_log)])})
    theirs = {"command": AWKWARD[0], "args": [*AWKWARD[1:], str(their_log)]}
    put(project, {".mcp.json": json.dumps({"mcpServers": {"theirs": theirs}})})
    script = rig.lab.steps("", reply(call("read", path=".mcp.json")), reply("Done."))

    [read] = rig.finish(rig.start(workspace=str(project)))

    assert "mcpServers" in read.output
    offered = {name for request in script.requests for name in request.tools}
    assert {name.partition("__")[0] for name in offered if "__" in name} == {"ours"}
    assert (our_log.exists(), their_log.exists()) == (True, False)
