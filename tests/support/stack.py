"""One installation of Turnwatch, run as real processes. Free of pytest, so scripts can use it.

stack = Stack(folder, Template.make(other_folder))
stack.up()                                  # or: stack.start(webs=2, workers=2)
stack.lab.script("Hello", reply("Hi."))
session = stack.api.run("Hello")
stack.close()
"""

import fcntl
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec
import requests

from dashboard.data_folder import DataFolder
from dashboard.supervisor import valkey
from tests.support.client import Api
from tests.support.environment import isolate
from tests.support.insider import Insider
from tests.support.postgres import Postgres
from tests.support.processes import TURNWATCH, Port, Process
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers import lab as the_lab

REPOSITORY = Path(__file__).resolve().parents[2]
QUICK_RUNNER = {"backoff_seconds": 0.05, "lease_seconds": 4, "shutdown_grace_seconds": 2}
_PROVIDERS = {
    protocol if transport == "sse" else transport: (protocol, transport)
    for protocol, transport in the_lab.TRANSPORTS
}
MODELS = [f"{name}/{the_lab.MODEL}" for name in _PROVIDERS]


def environment_for(data_dir, **more):
    env = isolate(dict(os.environ))
    for name in ("DATABASE_URL", "DJANGO_SETTINGS_MODULE", "DJANGO_ALLOW_ASYNC_UNSAFE"):
        env.pop(name, None)
    env |= {"TURNWATCH_DATA_DIR": data_dir, "PYTHONPATH": REPOSITORY, **more}
    return {name: str(value) for name, value in env.items() if value is not None}


def to_toml(value):
    """Inline TOML. None is left out, so a test can unset a default."""
    if isinstance(value, dict):
        pairs = (f"{json.dumps(k)} = {to_toml(v)}" for k, v in value.items() if v is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(to_toml, value))}]"
    return json.dumps(value, default=str, ensure_ascii=False)


@dataclass(frozen=True)
class Template:
    """A migrated database with three people. Copying it is far quicker than migrating."""

    folder: DataFolder
    people: dict
    postgres: Postgres | None
    database: str | None

    @classmethod
    def make(cls, path, postgres=None):
        database = postgres and postgres.create_database()
        env = environment_for(path, DATABASE_URL=postgres and postgres.url(database))
        with closing(Insider(env, "dashboard.settings")) as insider:
            return cls(DataFolder(path), insider.evaluate("seed()", {}), postgres, database)

    @classmethod
    def shared(cls, parent):
        """On SQLite. The first process to ask makes it, and the others wait for that."""
        path = parent / "sqlite-template"
        with (parent / "sqlite-template.json").open("a+") as people:
            fcntl.flock(people, fcntl.LOCK_EX)
            if not people.seek(0, os.SEEK_END):
                json.dump(cls.make(path).people, people)
            people.seek(0)
            return cls(DataFolder(path), json.load(people), None, None)

    def copy_to(self, folder):
        """Returns the copy's DATABASE_URL, or None for SQLite."""
        shutil.copy(self.folder.path / "secret_key", folder.path)
        if self.postgres:
            return self.postgres.url(self.postgres.create_database(self.database))
        with (
            closing(sqlite3.connect(self.folder.database)) as source,
            closing(sqlite3.connect(folder.database)) as copy,
        ):
            source.backup(copy)
        return None


class Stack:
    """`runner` changes QUICK_RUNNER, and `tables` are the other tables of the settings file.

    It has a lab of its own, as one provider for each of MODELS. `providers` adds to those.
    """

    def __init__(self, path, template, *, runner=None, providers=None, env=None, **tables):
        self.path, self.people, self.postgres = path, template.people, template.postgres
        self.folder = DataFolder(path / "data")
        self.projects = path / "projects"
        for folder in (self.folder.path, self.projects):
            folder.mkdir(parents=True)
        self.database_url = template.copy_to(self.folder)
        self.env = environment_for(self.folder.path, DATABASE_URL=self.database_url, **(env or {}))
        self.home = Path(self.env["HOME"])
        self.settings = {"tools": {"workspace_roots": [self.projects]}}
        self.lab = the_lab.Lab().__enter__()
        for name, (protocol, transport) in _PROVIDERS.items():
            self.add_provider(name, self.lab.provider(protocol, transport))
        for name, provider in (providers or {}).items():
            self.add_provider(name, provider)
        self.configure(runner=QUICK_RUNNER | (runner or {}), **tables)

        self.supervisor = self.redis = self._insider = None
        self.webs, self.workers, self.processes = [], [], []
        self._ports = [Port()]
        self._numbers = count(1)
        self.url = f"http://127.0.0.1:{self._ports[0].number}"
        self.env.setdefault("TURNWATCH_PUBLIC_URL", self.url)
        self.api = self.api_as("admin")

    def configure(self, **tables):
        """Replaces tables of the settings file, which running processes follow."""
        self.settings |= tables
        lines = (f"{name} = {to_toml(table)}\n" for name, table in self.settings.items())
        (self.folder.path / "turnwatch.toml").write_text("".join(lines))

    def add_provider(self, name, provider):
        """Takes a Provider or its table. Returns the lab's model there."""
        known = self.settings.get("providers", {})
        self.configure(providers=known | {name: msgspec.to_builtins(provider)})
        return f"{name}/{the_lab.MODEL}"

    def up(self, *arguments):
        command = [*TURNWATCH, "up", "--port", str(self._ports[0].number), *arguments]
        self.supervisor = self.spawn("up", command, lambda process: "Sign in: " in process.log)
        self.supervisor.wait_until_ready()
        return self

    def start(self, webs=1, workers=1, concurrency=None):
        """Separate processes, which nothing restarts but the test."""
        self.add_redis()
        started = [self.add_web(wait=False) for _ in range(webs)]
        started += [self.add_worker(concurrency, wait=False) for _ in range(workers)]
        for process in started:
            process.wait_until_ready()
        return self

    def add_redis(self):
        path = self.folder.redis_socket()
        self.env["REDIS_URL"] = f"unix://{path}"
        self.redis = self.spawn("redis", valkey.command(path), lambda _: valkey.answers(path))
        return self.redis.wait_until_ready()

    def add_web(self, wait=True):
        """The first one answers at `stack.url`. Each has its own `url`."""
        if self.webs or self.supervisor:
            self._ports.append(Port())
        port = self._ports[-1].number
        url = f"http://127.0.0.1:{port}"
        web = self.spawn("web", [*TURNWATCH, "web", "--port", str(port)], lambda _: health(url))
        web.url = url
        self.webs.append(web)
        return web.wait_until_ready() if wait else web

    def add_worker(self, concurrency=None, wait=True):
        command = [
            *TURNWATCH,
            "worker",
            *(["--concurrency", str(concurrency)] if concurrency else []),
        ]
        env = {"TURNWATCH_LOG_LEVEL": "info"}
        worker = self.spawn("worker", command, lambda process: " is ready" in process.log, env)
        self.workers.append(worker)
        return worker.wait_until_ready() if wait else worker

    def spawn(self, name, command, ready=lambda process: True, env=None):
        log_path = self.path / f"{name}-{next(self._numbers)}.log"
        self.processes.append(Process(command, self.env | (env or {}), log_path, ready))
        return self.processes[-1].start(wait=False)

    def api_as(self, role, url=None):
        return Api(url or self.url, self.people[role]["token"])

    def cli(self, *arguments, status=0, **options):
        """Runs `turnwatch`, checks its exit status, and returns the CompletedProcess."""
        return turnwatch(*arguments, env=self.env, status=status, **options)

    def query(self, expression, **names):
        """Evaluates Python on this stack's database, and returns the value as JSON would.

        The record's models, `lifecycle`, `tasks`, `audit` and `names` are in scope.
        """
        self._insider = self._insider or Insider(self.env)
        return self._insider.evaluate(expression, names)

    def workspace(self):
        path = self.projects / f"project-{next(self._numbers)}"
        path.mkdir()
        return path

    def wait_until_healthy(self):
        wait_until(lambda: all((health(self.url) or {"web": False}).values()), "a good /healthz")

    def audit(self):
        assert self.query("laws.breaches()") == [], "The record breaks a law"

    def logs(self):
        texts = {p.log_path.name: p.log_path.read_text(errors="replace") for p in self.processes}
        return "\n".join(f"--- {name}\n{text[-20_000:]}" for name, text in texts.items() if text)

    def kill(self):
        for process in reversed(self.processes):
            process.kill()

    def close(self):
        self.kill()
        self.lab.__exit__()
        if self._insider:
            self._insider.close()
        for port in self._ports:
            port.release()
        self.folder.redis_socket().unlink(missing_ok=True)


def turnwatch(*arguments, env, status=0, **options):
    command = [*TURNWATCH, *map(str, arguments)]
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )
    assert done.returncode == status, f"status {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def health(url):
    """What /healthz says, or None while nothing answers."""
    try:
        return requests.get(f"{url}/healthz", timeout=15).json()
    except requests.RequestException:
        return None
