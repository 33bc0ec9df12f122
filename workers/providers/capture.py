"""Keeps a bounded copy of what crossed the wire, with the secrets masked and nothing else."""

import re
import time
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from msgspec.structs import replace

from sessions_app.text import clip, storable
from sessions_app.values import Exchange

END_BYTES = 64 * 1024
HIDDEN = "[redacted]"
# Anything shorter is a placeholder such as "none", and hiding it would garble the words around it.
SHORTEST_SECRET = 6
REQUEST_ID_HEADERS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
PUBLIC_HEADERS = {
    "accept",
    "accept-encoding",
    "anthropic-beta",
    "anthropic-version",
    "content-type",
    "http-referer",
    "openai-beta",
    "user-agent",
    "x-amz-date",
    "x-title",
}
PUBLIC_PARAMETERS = {"alt", "api-version"}
# A library's error may quote a proxy's address.
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)")
_SECRET_NAME = re.compile(
    r"auth(?!or\b|enticate)|bearer|basic |cookie|credential|key|passw|secret|signature|token(?!s)"
    r"|^(code|sig|pass|pwd)$"
)
# Twelve letters and digits in a row that no one would type as a word, or a UUID.
_RANDOM_LOOKING = re.compile(
    r"(?=[a-zA-Z0-9]*(\d|[a-z][A-Z]))[a-zA-Z0-9]{12}|[a-zA-Z]{24}|\w{8}(-\w{4}){3}-\w{12}"
)


class Wiretap:
    def __init__(self) -> None:
        self.exchange = Exchange()
        self.started = time.monotonic()
        self._declared: set[str] = set()
        self._secrets: list[str] = []
        # Each end is kept with a margin, so that a secret across the cut is still recognized.
        self._keep = END_BYTES
        self._head = bytearray()
        self._tail = bytearray()

    def hide(self, *values: str) -> None:
        """Masks these wherever they turn up from now on."""
        self._declared.update(filter(None, values))
        forms = {
            form
            for value in values
            if len(value) >= SHORTEST_SECRET
            for form in (value, unquote(value), quote(value, safe=""), value.replace("/", "\\/"))
        }
        self._secrets = sorted(forms.union(self._secrets), key=len, reverse=True)

    def request(self, url: str, headers: Mapping[str, str], body: bytes) -> None:
        secret = {
            name
            for name, value in headers.items()
            if name not in PUBLIC_HEADERS and self._is_secret(name, value)
        }
        for value in (headers[name] for name in secret):
            self.hide(value, value.rpartition(" ")[2], *re.findall(r"Credential=(\w+)", value))
        self.exchange.url = self.scrub(self._public_url(url))
        self.exchange.request_headers = {
            name: HIDDEN if name in secret else self.scrub(value) for name, value in headers.items()
        }
        self.exchange.request_body = self._mask(body)
        self._keep = END_BYTES + max(map(len, self._secrets), default=0)

    def response(self, status: int, headers: Mapping[str, str]) -> None:
        kept = {
            storable(name.lower()): HIDDEN
            if _SECRET_NAME.search(name.lower())
            else self.scrub(text)
            for name, text in headers.items()
        }
        self.exchange.status, self.exchange.response_headers = status, kept
        self.exchange.request_id = clip(
            next(filter(None, map(kept.get, REQUEST_ID_HEADERS)), ""), 200
        )

    def received(self, data: bytes) -> None:
        exchange = self.exchange
        if exchange.first_byte_seconds is None:
            exchange.first_byte_seconds = time.monotonic() - self.started
        exchange.response_bytes += len(data)
        if (room := self._keep - len(self._head)) > 0:
            self._head += data[:room]
            data = data[room:]
        self._tail += data
        del self._tail[: -self._keep]

    def so_far(self) -> Exchange:
        exchange = self.exchange
        if exchange.response_bytes == len(self._head) + len(self._tail):
            head = self._mask(bytes(self._head + self._tail))
            tail = head[END_BYTES:]
        else:
            head, tail = self._mask(bytes(self._head)), self._mask(bytes(self._tail))
        return replace(exchange, response_head=head[:END_BYTES], response_tail=tail[-END_BYTES:])

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return storable(_LOGIN_IN_URL.sub(HIDDEN, text))

    def _mask(self, data: bytes) -> bytes:
        """Keeps the length, so that byte counts and binary frames still add up."""
        for secret in map(str.encode, self._secrets):
            data = data.replace(secret, b"*" * len(secret))
        return data

    def _is_secret(self, name: str, value: str) -> bool:
        """The settings do not say which of their headers are secret, so this goes by looks."""
        return (
            value in self._declared
            or any(_SECRET_NAME.search(text.lower()) for text in (name, value))
            or _RANDOM_LOOKING.search(value) is not None
        )

    def _public_url(self, url: str) -> str:
        parts = urlsplit(url)
        self.hide(parts.username or "", parts.password or "")
        query = []
        for name, _, value in (pair.partition("=") for pair in parts.query.split("&") if pair):
            if name not in PUBLIC_PARAMETERS and self._is_secret(name, value):
                self.hide(value)
                value = HIDDEN
            query.append(f"{name}={value}")
        host = parts.netloc.rpartition("@")[2]
        return urlunsplit((parts.scheme, host, parts.path, "&".join(query), ""))
