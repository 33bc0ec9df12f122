"""A forward proxy on loopback, which takes every host to be the lab, and a CA to go with it."""

import asyncio
import datetime
import ssl
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "provider.test"


def write_certificate(path):
    """Writes a key and its self-signed certificate for HOST."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


class Proxy:
    def __init__(self, upstream_port, certificate):
        self.upstream_port = upstream_port
        self.certificate = certificate
        # The head of each request that was addressed to the proxy.
        self.heads = []
        # Sent in place of forwarding. `{head}` stands for the request's head.
        self.answer = ""
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(certificate)
        self._tasks = set()

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def stop(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            head = await reader.readuntil(b"\r\n\r\n")
            self.heads.append(head.decode())
            if self.answer:
                writer.write(self.answer.format(head=head.decode()).encode())
                writer.write_eof()
                await reader.read()
            else:
                await self._forward(head, reader, writer)
        writer.close()

    async def _forward(self, head, reader, writer):
        from_lab, to_lab = await asyncio.open_connection("127.0.0.1", self.upstream_port)
        try:
            if head.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await writer.start_tls(self._tls)
            else:
                to_lab.write(head)
            await asyncio.gather(_pipe(reader, to_lab), _pipe(from_lab, writer))
        finally:
            to_lab.close()


async def _pipe(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()
