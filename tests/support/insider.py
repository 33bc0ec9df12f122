"""Django on a stack's own database, in a process that stays up between questions."""

import json
import subprocess
import sys
import threading
import traceback


class Insider:
    def __init__(self, env, settings="dashboard.worker_settings"):
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, settings],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def evaluate(self, expression, names):
        with self._lock:
            print(
                json.dumps([expression, names], default=str), file=self._process.stdin, flush=True
            )
            value, error = json.loads(self._process.stdout.readline())
        assert not error, error
        return value

    def close(self):
        self._process.kill()
        self._process.communicate()


def seed():
    """Migrates, and adds a person of each role with an API token and a browser's cookie."""
    from django.conf import settings
    from django.test import Client

    from dashboard.access import tokens, users
    from dashboard.access.roles import Role
    from dashboard.cli.prepare import prepare

    people = {}
    admin = users.find(prepare())
    for user in [admin, *(users.add(name, Role(name), "") for name in ("operator", "viewer"))]:
        client = Client()
        client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        cookie = client.cookies[settings.SESSION_COOKIE_NAME]
        people[user.username] = {
            "token": tokens.create(user, ""),
            "cookie": {"name": cookie.key, "value": cookie.value},
        }
    return people


def serve():
    from django.db import connection
    from django.db.models import QuerySet

    from dashboard.cli.startup import set_up_django

    set_up_django(sys.argv[1])
    from sessions_app import archive, audit, lifecycle, models, tasks
    from tests.support import laws

    def plain(value):
        return list(value) if isinstance(value, QuerySet) else str(value)

    scope = vars(models) | {"audit": audit, "lifecycle": lifecycle, "tasks": tasks, "seed": seed}
    scope |= {"archive": archive, "laws": laws}
    for line in sys.stdin:
        expression, names = json.loads(line)
        try:
            answer = json.dumps([eval(expression, scope | names), None], default=plain)
        except Exception:
            answer = json.dumps([None, traceback.format_exc()])
        connection.close()
        print(answer, flush=True)


if __name__ == "__main__":
    serve()
