"""A model that calls a tool at every step and answers at once, so all the time is the agent's.

The lab checks each request whole, which on two cores would be counted against both products.
This one looks only for its order, "Take N steps as NAME", and runs as a process of its own.
"""

import json
import re
import time
from collections import Counter

from aiohttp import web

from tests.support.processes import Port

FILES = 20
_ORDER = re.compile(rb"Take (\d+) steps as (\w+)")


def order(steps, name):
    return f"Take {steps} steps as {name}."


def runs_a_command(step):
    return step % 3 == 2


class Provider:
    def __init__(self):
        self._tools, self._asked, self._answered_at = {}, Counter(), {}
        self._turnarounds, self._finished = [], 0

    async def report(self, _):
        return web.json_response({"finished": self._finished})

    async def collect(self, _):
        """Each step's number, and the seconds from the reply before it to its request."""
        taken, self._turnarounds, self._finished = self._turnarounds, [], 0
        return web.json_response(taken)

    async def answer(self, request):
        body = await request.read()
        steps, name = (word.decode() for word in _ORDER.search(body).groups())
        step = self._asked[name]
        self._asked[name] += 1
        if step:
            self._turnarounds.append([step, time.monotonic() - self._answered_at[name]])
        else:
            offered = (tool["function"] for tool in json.loads(body)["tools"])
            self._tools[name] = {tool["name"]: tool["parameters"] for tool in offered}

        is_last = step == int(steps)
        deltas = [{"role": "assistant", "content": f"This is step {step}."}]
        deltas += [] if is_last else [{"tool_calls": [self._call(step, name)]}]
        choices = [{"index": 0, "delta": delta} for delta in deltas]
        choices.append(
            {"index": 0, "delta": {}, "finish_reason": "stop" if is_last else "tool_calls"}
        )
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        chunks = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": usage}]
        events = [*(json.dumps({"id": "step", **chunk}) for chunk in chunks), "[DONE]"]
        self._finished += is_last
        self._answered_at[name] = time.monotonic()
        text = "".join(f"data: {event}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")

    def _call(self, step, name):
        """Each product has its own names for a tool and its argument."""
        if runs_a_command(step):
            names, value = {"shell", "bash"}, f"echo {step} >> {name}.log"
        else:
            names, value = {"read"}, f"src/m{step % FILES}.py"
        (tool,) = names & self._tools[name].keys()
        arguments = json.dumps(dict.fromkeys(self._tools[name][tool]["required"], value))
        function = {"name": tool, "arguments": arguments}
        return {"index": 0, "id": f"call_{step}", "type": "function", "function": function}


if __name__ == "__main__":
    provider, app, port = Provider(), web.Application(client_max_size=2**30), Port()
    app.router.add_post("/v1/chat/completions", provider.answer)
    app.router.add_get("/v1/progress", provider.report)
    app.router.add_delete("/v1/progress", provider.collect)

    def announce(_):
        print(f"http://127.0.0.1:{port.number}", flush=True)

    web.run_app(app, host="127.0.0.1", port=port.number, print=announce, access_log=None)
