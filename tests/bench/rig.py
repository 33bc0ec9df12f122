"""What every scenario stands on: the lab in a process of its own, and fresh installations."""

import re
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from itertools import count

import aiohttp

from tests.bench.turnwatch import Turnwatch
from tests.support.postgres import Postgres
from tests.support.processes import Process
from tests.support.stack import QUICK_RUNNER, Stack, Template, environment_for
from workers.lab import MODEL


class Rig(ExitStack):
    def __init__(self, path, on_postgres=False):
        super().__init__()
        self._path, self._on_postgres = path, on_postgres
        self._numbers = count(1)

    def __enter__(self):
        with ExitStack() as cleanup:
            self.postgres = self._on_postgres and cleanup.enter_context(
                closing(Postgres(durable=True))
            )
            self._template = Template.make(self.folder(), self.postgres or None)
            self.lab, self.lab_url = self._provider("workers.lab", cleanup)
            self.push(cleanup.pop_all())
        return self

    def serve(self, module):
        """Another provider than the lab. Returns its address."""
        return self._provider(module, self)[1]

    def _provider(self, module, cleanup):
        command, folder = [sys.executable, "-m", module], self.folder()
        process = Process(command, environment_for(folder), folder / "provider.log", _address)
        cleanup.callback(process.kill)
        return process, f"{_address(process.start())[0]}/v1"

    def folder(self):
        path = self._path / str(next(self._numbers))
        path.mkdir()
        return path

    @contextmanager
    def stack(self, provider_url=None, **runner):
        """With default settings, and with nothing started."""
        stack = Stack(self.folder(), self._template, runner=dict.fromkeys(QUICK_RUNNER) | runner)
        url = provider_url or self.lab_url
        table = {"protocol": "openai-chat", "base_url": url, "models": [MODEL]}
        stack.configure(providers={"openai-chat": table})
        with closing(stack):
            try:
                yield stack
            except Exception:
                print(stack.logs(), file=sys.stderr)
                raise

    @asynccontextmanager
    async def turnwatch(self, *arguments, seed=(), provider=None):
        """`turnwatch up` with default settings. `seed` is arguments for `tests.bench.seeding`."""
        with self.stack(provider and provider.base_url) as stack:
            if seed:
                _seed(stack, seed)
            async with client() as http:
                yield Turnwatch(stack.up(*arguments), http)


def client(**options):
    """Each request has a new connection, so that none is found closed after a long wait."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
        **options,
    )


def _seed(stack, arguments):
    command = [sys.executable, "-m", "tests.bench.seeding", *map(str, arguments)]
    subprocess.run(command, env=stack.env, check=True)


def _address(lab):
    return re.search(r"http://\S+(?=\n)", lab.log)
