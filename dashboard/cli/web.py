import socket

from django.conf import settings

from dashboard.cli import startup
from dashboard.cli.arguments import Parser
from dashboard.supervisor import listening


def main(arguments: list[str]) -> None:
    parser = Parser("web")
    parser.add_address()
    parser.add_from_up("--fd")
    parser.add_from_up("--gate-fd")
    options = parser.parse_args(arguments)
    startup.set_up_django()
    startup.allow_many_connections()
    if options.fd is None:
        startup.require_migrated_database()
        listener = listening.listen(options.host, options.port)
        print(f"Listening on {listening.address(listener, options.host)}", flush=True)
    else:
        listener = socket.socket(fileno=options.fd)
        listener.set_inheritable(False)
    settings.ALLOWED_HOSTS += listening.host_names(listener, options.host)
    _serve(listener, options.gate_fd)


def _serve(listener: socket.socket, gate_fd: int | None) -> None:
    with startup.loading():
        from django.urls import get_resolver

        from dashboard.serving.server import WebServer

        get_resolver().url_patterns  # noqa: B018  # Loads the views now, not in the first request.
        if gate_fd is not None:
            startup.wait_until_prepared(gate_fd)

        from dashboard.asgi import application

    WebServer(application, listener).run()
