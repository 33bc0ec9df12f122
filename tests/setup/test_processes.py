import os
import signal

import psutil
import pytest

from tests.mcp.test_servers import AWKWARD
from tests.support.waiting import wait_until
from tests.webhooks.receiver import Receiver
from workers.lab import reply

WORKERS = "list(Worker.objects.alive().order_by('-started_at').values('name', 'mcp_servers'))"


@pytest.mark.slow
def test_up_follows_the_file_and_replaces_a_worker_while_it_is_broken(new_stack, tmp_path):
    stack, receiver = new_stack().up(), Receiver()
    stack.lab.script("", reply("One."), reply("Two."))
    try:
        stack.configure(
            mcp={"t": {"command": [*AWKWARD, str(tmp_path / "log"), ""]}},
            webhooks=[{"url": receiver.url, "events": ["finished"]}],
        )
        wait_until(lambda: stack.query(WORKERS)[0]["mcp_servers"], "the new MCP server")
        stack.api.run("First")
        wait_until(lambda: receiver.requests, "the new webhook")

        pid = int(stack.query(WORKERS)[0]["name"].rpartition(":")[2])
        assert stack.supervisor.pid in [parent.pid for parent in psutil.Process(pid).parents()]
        (stack.folder.path / "turnwatch.toml").write_text("[runner")
        os.kill(pid, signal.SIGKILL)

        assert stack.api.run("Second")["status"] == "completed"
    finally:
        receiver.close()
        stack.configure()
