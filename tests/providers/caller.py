"""A real client on a loop of its own, as a worker holds it, behind a blocking call."""

import asyncio
from threading import Thread

from sessions_app.vocabulary import PartType
from tests.providers.support import Heard, assert_settled
from workers.providers.client import ProviderClient
from workers.providers.request import (
    AssistantMessage,
    Called,
    Request,
    Said,
    Target,
    ToolSpec,
    UserMessage,
)

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = (ToolSpec("shell", "Runs a command.", SCHEMA),)


def target(provider, model="simulated", variant=""):
    return Target("lab", provider, model, variant)


def request(to, *messages, system="Be brief.", tools=TOOLS, **options):
    to = to if isinstance(to, Target) else target(to)
    history = [UserMessage(each) if isinstance(each, str) else each for each in messages]
    return Request(to, system, history, tools, **options)


def answered(reply, to, result="ok"):
    """A reply as it comes back in the next request's history."""
    parts = [
        Called(part.call_id, part.name, part.input, result, replay=part.replay)
        if part.type is PartType.TOOL
        else Said(part.type, part.text, part.replay)
        for part in reply.parts
    ]
    return AssistantMessage(parts, to.origin, reply.carry)


class Caller:
    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.client = ProviderClient()
        return self

    def __exit__(self, *exception):
        self.submit(self.client.close()).result(30)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def submit(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def start(self, asked, listener=None):
        return self.submit(self.client.send(asked, listener or Heard()))

    def send(self, *arguments, **options):
        heard = Heard()
        reply = self.start(request(*arguments, **options), heard).result(120)
        assert_settled(reply, heard)
        return reply
