"""A throwaway PostgreSQL server on loopback.

python -m tests.support.postgres COMMAND...    # runs COMMAND with DATABASE_URL set
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import psycopg

from tests.support.processes import Port, Process

# PostgreSQL refuses to run as root.
_AS_NOBODY = """
import os, pwd, sys
nobody = pwd.getpwnam("nobody")
os.chdir("/"); os.setgid(nobody.pw_gid); os.setuid(nobody.pw_uid)
os.execv(sys.argv[1], sys.argv[1:])
"""


def find_programs():
    """The folder with initdb and postgres, which Debian keeps off the PATH."""
    on_path = shutil.which("initdb")
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [on_path]
    return Path(found[-1]).resolve().parent if found[-1] else None


class Postgres:
    def __init__(self, durable=False):
        self.programs = find_programs()
        self._folder = Path(tempfile.mkdtemp(prefix="turnwatch-postgres-"))
        self._port = Port()
        self._numbers = count(1)
        prefix = []
        if os.geteuid() == 0:
            os.chown(self._folder, pwd.getpwnam("nobody").pw_uid, -1)
            prefix = [sys.executable, "-c", _AS_NOBODY]
        data = ["-D", str(self._folder / "data")]
        options = ["-U", "turnwatch", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync"]
        initdb = [*prefix, str(self.programs / "initdb"), *data, *options]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL)
        place = ["-h", "127.0.0.1", "-p", str(self._port.number), "-k", ""]
        server = [*prefix, str(self.programs / "postgres"), *data, *place, "-c", f"fsync={durable}"]
        self.process = Process(server, None, self._folder / "postgres.log", self._answers)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://turnwatch@127.0.0.1:{self._port.number}/{database}"

    def create_database(self, template="template1"):
        """Returns the new database's name."""
        name = f"stack_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def execute(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        if not self.process.is_running():
            self.process.start()

    def stop(self):
        """Cuts every connection, as an outage does."""
        if self.process.is_running():
            self.process.stop(signal.SIGINT)

    def close(self):
        self.stop()
        self._port.release()
        shutil.rmtree(self._folder)

    def _answers(self, _):
        try:
            return self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False


if __name__ == "__main__":
    if not find_programs():
        sys.exit("PostgreSQL is not installed.")
    postgres = Postgres()
    try:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"DATABASE_URL": postgres.url()}))
    finally:
        postgres.close()
