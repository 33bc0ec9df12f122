"""Which hosts a sandboxed command may reach, as `[sandbox] hosts` lists them."""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple

_ADDRESS = re.compile(
    r"(?:(?P<name>\*|(?:\*\.)?[\w-]{1,63}(?:\.[\w-]{1,63})*)\.?|\[(?P<ipv6>[0-9a-f:.]+)\])"
    r"(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)
_NAME_LIMIT = 253
# IPv6 addresses that a gateway turns into the IPv4 address in their last four bytes.
_TRANSLATED = tuple(map(ipaddress.IPv6Network, ("::/96", "::ffff:0:0/96", "64:ff9b::/96")))


class Address(NamedTuple):
    host: str
    # In the settings, None stands for every port.
    port: int | None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def __str__(self) -> str:
        """As a person would add it to the settings."""
        return self._replace(port=None if self.port in (80, 443) else self.port).authority

    @property
    def is_loopback(self) -> bool:
        number = _number(self.host)
        return number.is_loopback if number else self.host == "localhost"


def parse(text: str) -> Address:
    """Raises ValueError."""
    found = _ADDRESS.fullmatch(text.lower())
    if not found or len(found["name"] or "") > _NAME_LIMIT:
        raise ValueError("not a host")
    port = int(found["port"]) if found["port"] else None
    if port is not None and not 0 < port < 1 << 16:
        raise ValueError("not a port")
    return Address(found["name"] or str(ipaddress.IPv6Address(found["ipv6"])), port)


def is_named(wanted: Address, listed: Iterable[Address]) -> bool:
    return any(each.host == wanted.host and each.port in (None, wanted.port) for each in listed)


def fits_a_wildcard(wanted: Address, listed: Iterable[Address]) -> bool:
    """That is not yet enough: the name must also lead to an address that `is_public`."""
    return any(
        each.host.startswith("*")
        and wanted.host.endswith(each.host[1:])
        and each.port in (None, wanted.port)
        for each in listed
    )


def is_public(host: str) -> bool:
    number = _number(host)
    if number is not None and any(number in network for network in _TRANSLATED):
        number = ipaddress.IPv4Address(number.packed[-4:])
    return number is not None and number.is_global and not number.is_multicast


def _number(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
