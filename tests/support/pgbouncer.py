"""PgBouncer in front of a stack's PostgreSQL, pooling by transaction as hosted services do."""

import os
from urllib.parse import urlsplit

from tests.support.processes import accepts
from tests.support.shared import program

SETTINGS = """
[databases]
* = host=127.0.0.1 port={server} user=turnwatch
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
; Each transaction finds a server connection that remembers nothing of the last one.
server_reset_query_always = 1
"""


def put_behind_pgbouncer(stack, port):
    server = urlsplit(stack.database_url).port
    path = stack.path / "pgbouncer.ini"
    path.write_text(SETTINGS.format(server=server, port=port))
    user = ["--user=nobody"] if os.geteuid() == 0 else []
    pooler = stack.spawn("pgbouncer", [program("pgbouncer"), *user, path], lambda _: accepts(port))
    stack.env["DATABASE_URL"] = stack.database_url.replace(f":{server}/", f":{port}/")
    return pooler.wait_until_ready()
