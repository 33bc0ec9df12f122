"""Who is behind a socket, for as long as it is open."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth import get_user
from django.http import HttpRequest, parse_cookie

from dashboard.access.roles import Role, role_of
from dashboard.live.shared import Shared, read
from dashboard.live.tabs import RELOAD, Tab

CHECK_SECONDS = 2


def is_same_origin(scope: dict[str, Any]) -> bool:
    """The port counts too: other servers on this host get our cookie sent along."""
    origin, host = _header(scope, b"origin"), _header(scope, b"host")
    try:
        is_own = bool(host) and urlsplit(origin).netloc.lower() == host.lower()
    except ValueError:
        return False
    return is_own or origin in settings.CSRF_TRUSTED_ORIGINS


def login_key(scope: dict[str, Any]) -> str:
    return parse_cookie(_header(scope, b"cookie")).get(settings.SESSION_COOKIE_NAME, "")


def role_behind(key: str) -> Role | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    return role_of(get_user(request))


class _Login:
    def __init__(self, key: str, role: Role) -> None:
        self.key, self.role = key, role
        self.tabs: set[Tab] = set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if await read(partial(role_behind, self.key)) != self.role:
                for tab in self.tabs:
                    tab.close(RELOAD)


_logins: Shared[_Login] = Shared()


@contextmanager
def while_it_lasts(key: str, role: Role, tab: Tab) -> Iterator[None]:
    """Close the tab when its login ends or its role changes."""
    with _logins.use((key, role), partial(_Login, key, role)) as login:
        login.tabs.add(tab)
        try:
            yield
        finally:
            login.tabs.remove(tab)


def _header(scope: dict[str, Any], name: bytes) -> str:
    return str(dict(scope["headers"]).get(name, b"").decode("latin-1"))
