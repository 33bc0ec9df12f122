"""A sandboxed command's one way out: an HTTP proxy of the worker's, on the sandbox's loopback."""

import asyncio
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from threading import Thread
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import encode_basic_auth
from yarl import URL

from sessions_app import outbound
from sessions_app.singleton import singleton
from sessions_app.tools.sandbox import hosts
from sessions_app.tools.sandbox.hosts import Address

# Below the ports that the system hands out, and none that a project's server is likely to want.
PORT = 31280
MAX_BLOCKED_HOSTS = 20
# Further connections wait their turn.
MAX_CONNECTIONS = 128
_CONNECT_SECONDS = 30
_BLANK_LINE = b"\r\n\r\n"
_REQUEST_LINE = re.compile(rb"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
_OWN_HEADERS = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")
_BROKEN = (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError)


class _Link(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class _Refusal(Exception):
    def __init__(self, status: str, sentence: str) -> None:
        body = f"{sentence}\n"
        head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body.encode())}\r\nConnection: close"
        self.response = f"{head}\r\nContent-Type: text/plain\r\n\r\n{body}".encode()


class _Request(NamedTuple):
    method: bytes
    wanted: Address
    # The path and the query. Empty for a tunnel.
    target: bytes
    version: bytes
    headers: list[bytes]


class Proxy:
    """Serves one call."""

    def __init__(self, listed: Sequence[str], on_blocked: Callable[[list[str]], object]) -> None:
        self._on_blocked = on_blocked
        self._listed = [hosts.parse(text) for text in listed]
        self.blocked: list[str] = []

    @property
    def variables(self) -> dict[str, str]:
        # A listed loopback host is the machine's, so the proxy has to tell the two apart.
        is_shared = any(each.is_loopback for each in self._listed)
        address = f"http://127.0.0.1:{PORT}"
        exempt = "" if is_shared else "localhost,127.0.0.1,::1,0.0.0.0"
        named = {"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": exempt}
        lower = {name.lower(): value for name, value in named.items()}
        # Node heeds them only when told to, and Yarn 2 and later only under names of its own.
        for_yarn = dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), address)
        return named | lower | for_yarn | {"NODE_USE_ENV_PROXY": "1"}

    @contextmanager
    def serving(self, socket_inside: Callable[[int], socket.socket]) -> Iterator[None]:
        self._socket_inside = socket_inside
        with socket_inside(socket.AF_INET) as listener:
            # Any address, since loopback may not be up yet. The sandbox has no other.
            listener.bind(("0.0.0.0", PORT))
            listener.listen(socket.SOMAXCONN)
            listener.setblocking(False)
            ended = asyncio.Event()
            served = asyncio.run_coroutine_threadsafe(self._serve(listener, ended), _loop())
            try:
                yield
            finally:
                _loop().call_soon_threadsafe(ended.set)
                served.result()

    async def _serve(self, listener: socket.socket, ended: asyncio.Event) -> None:
        tasks: set[asyncio.Task[None]] = set()
        room = asyncio.Semaphore(MAX_CONNECTIONS)

        def done(task: asyncio.Task[None]) -> None:
            tasks.discard(task)
            room.release()

        async def accept() -> None:
            while await room.acquire():
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                tasks.add(task := asyncio.create_task(self._answer(client)))
                task.add_done_callback(done)

        tasks.add(asyncio.create_task(accept()))
        await ended.wait()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _answer(self, accepted: socket.socket) -> None:
        client = _Link(*await asyncio.open_connection(sock=accepted))
        with suppress(*_BROKEN), _closed_after(client):
            try:
                request = _read(await client.reader.readuntil(_BLANK_LINE))
                server, head = await self._reach(request)
            except _Refusal as refusal:
                client.writer.write(refusal.response)
                client.writer.write_eof()
                # To close with a body unread would reset the connection, and lose the answer.
                while await client.reader.read(1 << 16):
                    pass
                return
            with _closed_after(server):
                server.writer.write(head)
                if not request.target:
                    client.writer.write(b"HTTP/1.1 200 Connection established" + _BLANK_LINE)
                await _relay(client, server, has_head=bool(request.target))

    async def _reach(self, request: _Request) -> tuple[_Link, bytes]:
        """The connection, and the head to send on it."""
        wanted = request.wanted
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if hosts.is_named(wanted, self._listed):
                    return await _connect(request, [wanted.host])
                if wanted.is_loopback and (own := await self._inside(wanted)):
                    return own, _head(request)
                # An unlisted name is never looked up, since a lookup can carry data out.
                if hosts.fits_a_wildcard(wanted, self._listed):
                    numbers = await _resolve(wanted)
                    if public := list(filter(hosts.is_public, numbers)):
                        return await _connect(request, public)
        except (*_BROKEN, outbound.ProxyError) as error:
            cause = str(error) or "It did not answer."
            raise _Refusal("502 Bad Gateway", f"{wanted} could not be reached. {cause}") from None
        if str(wanted) not in self.blocked and len(self.blocked) < MAX_BLOCKED_HOSTS:
            self.blocked = [*self.blocked, str(wanted)]
            self._on_blocked(self.blocked)
        raise _Refusal("403 Blocked by the sandbox", f"The sandbox does not allow {wanted}.")

    async def _inside(self, wanted: Address) -> _Link | None:
        """A server that the command itself has started."""
        for host in ("127.0.0.1", "::1") if wanted.host == "localhost" else (wanted.host,):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            with suppress(OSError), ExitStack() as unless_connected:
                own = await asyncio.to_thread(self._socket_inside, family)
                unless_connected.enter_context(closing(own)).setblocking(False)
                await asyncio.get_running_loop().sock_connect(own, (host, wanted.port))
                unless_connected.pop_all()
                return _Link(*await asyncio.open_connection(sock=own))
        return None


@singleton
def _loop() -> asyncio.AbstractEventLoop:
    """Not the turns' loop, so that a large download holds up no reply."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="proxy", daemon=True).start()
    return loop


def _read(head: bytes) -> _Request:
    first, *headers = head.strip().split(b"\r\n")
    with suppress(ValueError):
        if line := _REQUEST_LINE.fullmatch(first):
            method, target, version = line.groups()
            if method == b"CONNECT":
                return _Request(method, _address(target.decode(), 443), b"", version, [])
            url = urlsplit(target.decode())
            if url.scheme == "http":
                wanted = _address(url.netloc.rpartition("@")[2], 80)
                path = b"/" + target[len(f"http://{url.netloc}") :].removeprefix(b"/")
                return _Request(method, wanted, path, version, headers)
    raise _Refusal("400 Bad Request", "The sandbox's proxy takes CONNECT, or an http:// address.")


def _address(text: str, usual_port: int) -> Address:
    host, port = hosts.parse(text)
    if "*" in host:
        raise ValueError(text)
    return Address(host, port or usual_port)


def _head(request: _Request, origin: str = "", login: Sequence[bytes] = ()) -> bytes:
    if not request.target:
        return b""
    line = b" ".join([request.method, origin.encode() + request.target, request.version])
    # One server may hold many sites, so the header must name the one that was judged.
    host = f"Host: {request.wanted.authority.removesuffix(':80')}".encode()
    rest = [header for header in request.headers if _name(header) != b"host"]
    return _for_one_exchange([line, host, *rest], login)


def _for_one_exchange(lines: list[bytes], more: Sequence[bytes] = ()) -> bytes:
    """A client would send its next request on the same connection, whichever host that is for."""
    is_upgrade = any(_name(line) == b"upgrade" for line in lines)
    kept = [line for line in lines if _name(line) not in _OWN_HEADERS]
    last = b"Connection: upgrade, close" if is_upgrade else b"Connection: close"
    return b"\r\n".join([*kept, *more, last]) + _BLANK_LINE


def _name(header: bytes) -> bytes:
    return header.partition(b":")[0].strip().lower()


async def _resolve(wanted: Address) -> list[str]:
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(wanted.host, wanted.port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


async def _connect(request: _Request, candidates: list[str]) -> tuple[_Link, bytes]:
    """To the very addresses that were judged, since a second lookup could give others."""
    scheme = "http" if request.target else "https"
    if further := outbound.proxy_for(URL(f"{scheme}://{request.wanted.authority}")):
        return await _through(URL(further), request)
    *earlier, last = candidates
    for host in earlier:
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS / len(candidates)):
                return await _open(host, request.wanted.port), _head(request)
    return await _open(last, request.wanted.port), _head(request)


async def _open(host: str | None, port: int | None, is_secure: bool = False) -> _Link:
    trust = outbound.trusted_authorities() if is_secure else None
    return _Link(*await asyncio.open_connection(host, port, ssl=trust))


async def _through(further: URL, request: _Request) -> tuple[_Link, bytes]:
    """The worker's own proxy. Its login never enters the sandbox."""
    link = await _open(further.raw_host, further.port, further.scheme == "https")
    authority = request.wanted.authority
    login = []
    if further.user or further.password:
        basic = encode_basic_auth(further.user or "", further.password or "")
        login.append(f"Proxy-Authorization: {basic}".encode())
    if request.target:
        return link, _head(request, f"http://{authority}", login)
    with ExitStack() as unless_opened:
        unless_opened.enter_context(_closed_after(link))
        lines = [f"CONNECT {authority} HTTP/1.1".encode(), f"Host: {authority}".encode(), *login]
        link.writer.write(b"\r\n".join(lines) + _BLANK_LINE)
        if not re.match(rb"\S+ 2", await link.reader.readuntil(_BLANK_LINE)):
            raise OSError("The worker's own proxy made no connection.")
        unless_opened.pop_all()
    return link, b""


async def _relay(client: _Link, server: _Link, has_head: bool) -> None:
    sending = asyncio.create_task(_copy(client, server))
    try:
        while has_head:
            head = await server.reader.readuntil(_BLANK_LINE)
            is_interim = re.match(rb"\S+ 1", head)
            lines = head.strip().split(b"\r\n")
            client.writer.write(head if is_interim else _for_one_exchange(lines))
            has_head = bool(is_interim) and not re.match(rb"\S+ 101", head)
            await client.writer.drain()
        await _copy(server, client)
    finally:
        sending.cancel()


async def _copy(source: _Link, sink: _Link) -> None:
    with suppress(OSError):
        while data := await source.reader.read(1 << 16):
            sink.writer.write(data)
            await sink.writer.drain()
        if sink.writer.can_write_eof():
            sink.writer.write_eof()


@contextmanager
def _closed_after(link: _Link) -> Iterator[None]:
    try:
        yield
    except BaseException:
        link.writer.transport.abort()
        raise
    link.writer.close()
