import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver:
    """A loopback endpoint. It gives the `answers` in turn, and then 204."""

    def __init__(self):
        self.requests, self.answers = [], []
        self.on_request = lambda: None
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append((body, dict(self.headers)))
                receiver.on_request()
                status, headers = receiver.answers.pop(0) if receiver.answers else (204, {})
                if status is None:
                    return
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook/secret-path"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def messages(self):
        return [json.loads(body) for body, _ in self.requests]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
