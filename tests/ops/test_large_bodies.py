"""What the server does with a large request, before Django sees it."""

import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from django.core.files.uploadedfile import SimpleUploadedFile
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from tests.support.waiting import PATIENCE_SECONDS

MIB = 2**20
GIGABYTE = 1000**3


def cookie_of(stack, role):
    return {"Cookie": "{name}={value}".format(**stack.people[role]["cookie"])} if role else {}


def announce(stack, path, headers):
    """Sends a POST's headers and none of its body."""
    connection = HTTPConnection(urlsplit(stack.url).netloc, timeout=PATIENCE_SECONDS / 6)
    connection.putrequest("POST", path)
    for name, value in headers.items():
        connection.putheader(name, value)
    connection.endheaders()
    return closing(connection)


@pytest.mark.parametrize(
    ("path", "role", "size", "words"),
    [
        ("/login/", None, GIGABYTE, "<h1>Too large"),
        ("/api/v1/sessions", "admin", GIGABYTE, '{"detail": '),
        ("/import/", None, GIGABYTE, "signed in as an operator"),
        ("/import/", "viewer", GIGABYTE, "signed in as an operator"),
        ("/import/", "operator", 11 * GIGABYTE, "10 GB"),
    ],
)
def test_a_body_past_its_limit_is_refused_before_it_is_sent(stack, path, role, size, words):
    with announce(stack, path, {"Content-Length": size, **cookie_of(stack, role)}) as connection:
        response = connection.getresponse()
        assert response.status == 413
        assert words in response.read().decode()


@pytest.mark.parametrize("path", ["/login/", "/import/"])
def test_a_chunked_body_is_refused_once_it_passes_the_limit(stack, path):
    with announce(stack, path, {"Transfer-Encoding": "chunked"}) as connection:
        for _ in range(9):
            connection.send(b"%x\r\n%b\r\n" % (MIB, bytes(MIB)))
        assert connection.getresponse().status == 413


def test_a_client_that_asks_first_is_not_told_to_continue(stack):
    asking = {"Content-Length": GIGABYTE, "Expect": "100-continue"}
    with announce(stack, "/login/", asking) as connection:
        assert connection.sock.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 413"


def peak_memory(process):
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


@pytest.mark.skipif(not psutil.LINUX, reason="reads the peak memory from /proc")
def test_an_operators_large_import_arrives_without_being_held_in_memory(stack):
    web, size = stack.supervisor.child("web"), 100 * MIB
    with requests.Session() as person:
        person.cookies.set(**stack.people["operator"]["cookie"])
        person.get(f"{stack.url}/import/")
        with open(f"/proc/{web.pid}/clear_refs", "w") as peak:  # noqa: PTH123
            peak.write("5")
        before = peak_memory(web)

        # The import reads no field named `padding`. The file after it shows that all of it came.
        files = [("padding", ("padding", bytes(size))), ("files", ("last.json", b"[1]"))]
        token = {"X-CSRFToken": person.cookies["turnwatch_csrf"]}
        response = person.post(f"{stack.url}/import/", files=files, headers=token)

    assert (response.status_code, "last.json" in response.text) == (422, True)
    assert peak_memory(web) - before < size / 2


@pytest.mark.parametrize("message", ["x" * (MIB + 1), ["x" * (MIB // 2)] * 3], ids=["one", "split"])
def test_a_socket_that_sends_over_a_mebibyte_is_dropped(stack, message):
    url = stack.url.replace("http", "ws") + "/ws/"
    with (
        connect(url, origin=stack.url, additional_headers=cookie_of(stack, "viewer")) as client,
        pytest.raises(ConnectionClosedError),
    ):
        send_and_listen(client, message)


def send_and_listen(client, message):
    client.send(message)
    for _ in range(10):
        client.recv(timeout=PATIENCE_SECONDS / 6)


@pytest.mark.parametrize(
    ("limit", "form", "words"),
    [
        ("FILES", {"files": [SimpleUploadedFile("a", b"1")] * 3}, "at most 2 files"),
        ("FIELDS", {"a": 1, "b": 2, "c": 3}, "at most 2 fields"),
    ],
)
def test_too_many_files_or_fields_are_named(admin_client, settings, limit, form, words):
    setattr(settings, f"DATA_UPLOAD_MAX_NUMBER_{limit}", 2)
    response = admin_client.post("/import/", form)
    assert (response.status_code, words in response.text) == (413, True)
