"""The proxy. Every server here is the test's own, on loopback."""

import shlex
import socket

import pytest

from sessions_app.tools.sandbox import hosts, proxy
from tests.sandbox.conftest import SECRET

CURL = "curl -sS --max-time 60"


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS, and keeps what it was asked. Every name leads to loopback."""
    asked, real = [], socket.getaddrinfo

    def look_up(host, *arguments, **options):
        asked.append(host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def test_an_unlisted_host_is_not_reached(either, serve):
    listed, unlisted = serve(), serve()
    either.configure(hosts=[listed.address])
    assert either.succeeds(f"{CURL} http://{listed.address}/page") == SECRET
    results = [
        either.sh(f"{CURL} -f {how} http://{unlisted.address}/page")
        for how in ("", "--proxytunnel", "--noproxy '*'")
    ]
    assert {result.ok for result in results} == {not either.is_sandboxed}
    assert len(unlisted.seen) == (0 if either.is_sandboxed else 3)
    recorded = [unlisted.address] if either.is_sandboxed else []
    assert [result.blocked_hosts for result in results] == [recorded, recorded, []]


def test_blocked_hosts_are_told_once_each_and_never_looked_up(machine, names):
    result = machine.sh(f"{CURL} https://a.test/ http://A.test/ http://b.test:8080/; true")
    assert (result.ok, result.blocked_hosts) == (True, ["a.test", "b.test:8080"])
    assert "[The sandbox blocked a.test, b.test:8080. Only a person" in result.output
    many = machine.sh(f"{CURL} 'http://host[1-30].test/'")
    assert len(many.blocked_hosts) == proxy.MAX_BLOCKED_HOSTS
    assert names == []


def test_a_wildcard_does_not_reach_loopback_and_a_name_does(machine, serve, names):
    server = serve()
    port = server.server_port
    machine.configure(hosts=["*.wild.test", "*", "named.test"])
    result = machine.sh(f"{CURL} --noproxy '' http://{{a.wild.test,127.0.0.1}}:{port}/page")
    assert (result.blocked_hosts, server.seen) == ([f"a.wild.test:{port}", server.address], [])
    assert machine.succeeds(f"{CURL} -H 'Host: other.test' http://named.test:{port}/page") == SECRET
    assert server.seen[0][1].get_all("Host") == [f"named.test:{port}"]


def test_a_wildcard_reaches_a_public_address(machine, serve, names, monkeypatch):
    monkeypatch.setattr(hosts, "is_public", lambda host: host == "127.0.0.1")
    machine.configure(hosts=["*.wild.test"])
    port = serve().server_port
    result = machine.sh(f"{CURL} http://{{a.b.wild.test,wild.test,notwild.test}}:{port}/page")
    assert result.output.startswith(SECRET)
    assert result.blocked_hosts == [f"wild.test:{port}", f"notwild.test:{port}"]


def test_only_public_addresses_count_as_public():
    private = ["10.0.0.1", "127.0.0.2", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1"]
    private += ["fd00::1", "fe80::1%eth0", "::ffff:10.0.0.1", "64:ff9b::a00:1", "name.test"]
    assert [host for host in private if hosts.is_public(host)] == []
    assert all(map(hosts.is_public, ["11.0.0.1", "2600::1", "64:ff9b::b00:1"]))


@pytest.mark.parametrize("text", ["", "https://a.test", "a.test/x", "a.*.test", "a.test:0", "a b"])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ValueError, match="not a"):
        hosts.parse(text)


def test_large_bodies_pass_whole_in_both_directions(machine, serve):
    server = serve()
    machine.configure(hosts=[server.address])
    echo = f"{CURL} --data-binary @sent http://{server.address}/"
    machine.succeeds(f"seq 500000 > sent; {echo} | cmp - sent && {echo} -p | cmp - sent")


def test_a_listed_host_that_is_down_is_not_called_blocked(machine):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        machine.configure(hosts=[address])
        result = machine.sh(f"{CURL} http://{address}/")
    assert (f"{address} could not be reached" in result.output, result.blocked_hosts) == (True, [])


@pytest.mark.parametrize("listed", [[], ["localhost:1"]], ids=["directly", "through the proxy"])
def test_a_command_reaches_a_server_that_it_has_started(machine, listed):
    machine.configure(hosts=listed)
    program = """
import socket, subprocess
server = socket.create_server(("127.0.0.1", 8000))
client = subprocess.Popen(["curl", "-sS", "http://localhost:8000/"])
with server.accept()[0] as asked:
    asked.recv(1000)
    asked.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nmine")
client.wait()"""
    result = machine.sh(f"python3 -c {shlex.quote(program)}")
    assert (result.output, result.blocked_hosts) == ("mine", [])


def test_the_workers_own_proxy_is_used_and_its_login_stays_outside(machine, serve, monkeypatch):
    further = serve()
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://ada:{SECRET}@{further.address}")
    machine.configure(hosts=["named.test"])
    result = machine.sh(f"env; {CURL} http://named.test:80/page; {CURL} https://named.test/")
    assert SECRET not in result.output
    assert [path for path, _ in further.seen] == ["http://named.test:80/page", "named.test:443"]
    assert all(headers["Proxy-Authorization"].startswith("Basic ") for _, headers in further.seen)
