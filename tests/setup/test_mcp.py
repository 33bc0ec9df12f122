import asyncio

import psutil
import pytest
from msgspec.structs import replace

from sessions_app import tool_names
from sessions_app.tools.context import Memory
from tests.mcp.test_servers import FIND, awkward, calls_in
from tests.support.waiting import wait_until
from workers import mcp


@pytest.mark.slow
def test_a_changed_server_finishes_its_call_and_the_next_goes_to_the_new_one(settings, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"

    async def call_with(**servers):
        settings.TURNWATCH = replace(settings.TURNWATCH, mcp=servers)
        return await mcp.call(FIND, {tool_names.fit("$filter"): "open"}, print, Memory())

    async def story():
        settings.TURNWATCH = replace(settings.TURNWATCH, mcp={"t": awkward(old)})
        await mcp.servers._current().connect(["t"])
        results = await asyncio.gather(call_with(t=awkward(old)), call_with(t=awkward(new)))
        results.append(await call_with())
        await asyncio.gather(*mcp.servers._current().retiring)
        await mcp.close()
        return results

    results = asyncio.run(story())

    assert [result.ok for result in results] == [True, True, False]
    assert calls_in(old) == calls_in(new) == ["issues.find"]
    pids = [int(log.read_text().split()[0]) for log in (old, new)]
    wait_until(lambda: not any(map(psutil.pid_exists, pids)), "both servers to end")
