"""Keeps `settings.TURNWATCH` in step with the settings file, in every web and worker process.

The whole `Config` is swapped at once, so work that holds a part of the old one goes on with it.
"""

import logging
import os
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import cast

from django.conf import settings
from django.utils import timezone
from django.utils.functional import SimpleLazyObject
from msgspec.structs import replace

from sessions_app import price_list
from sessions_app.config import last_good
from sessions_app.config.errors import BrokenFile, SetupError
from sessions_app.config.loading import Stamp, load_config, settings_path, stamp_of
from sessions_app.config.schema import Config, Provider

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.8
# An editor may empty the file and then fill it, and an empty file is valid.
SETTLE_SECONDS = 0.2
# Other processes, and the database's own timeouts, count on the values that they started with.
FIXED_AT_START = ("lease_seconds", "shutdown_grace_seconds")


@dataclass(frozen=True)
class Fault:
    cause: str
    line: int | None = None


@dataclass
class State:
    # Of the file as it was last read, good or not.
    stamp: Stamp
    fault: Fault | None = None
    awaiting_restart: list[str] = field(default_factory=list)
    # Each with its name, and the moment until which it was in the settings.
    former_providers: list[tuple[str, Provider, datetime]] = field(default_factory=list)
    # A variable that once held a secret still does, after the settings have stopped naming it.
    former_secret_variables: set[str] = field(default_factory=set)


# Lazy, so that this module can be imported before Django is set up.
state = cast(State, SimpleLazyObject(lambda: State(settings.SETTINGS_STAMP)))
_reading = threading.Lock()


def secret_variables() -> frozenset[str]:
    """Those that the settings name, or have named since this process started."""
    config: Config = settings.TURNWATCH
    return config.secret_variables() | state.former_secret_variables


def path() -> Path:
    return settings_path(settings.DATA_DIR, os.environ)


def catch_up() -> None:
    """Costs one `stat` unless the file has changed."""
    with _reading:
        if (stamp := stamp_of(path())) == state.stamp:
            return
        time.sleep(SETTLE_SECONDS)
        found = _read()
        if stamp_of(path()) != stamp:
            return  # It is still being written.
        state.stamp = stamp
        if isinstance(found, Fault):
            logger.warning("The last good settings stay in force. %s: %s", path(), found.cause)
            state.fault = found
        else:
            last_good.keep(found[1])
            _put_in_force(found[0])
            state.fault = None


def former_provider(name: str, since: datetime | None = None, variant: str = "") -> Provider | None:
    """One that has left the settings, or lost a variant, while this process ran."""
    for known, provider, until in reversed(state.former_providers):
        if known == name and variant in ("", *provider.variants) and (not since or since <= until):
            return provider
    return None


def _read() -> tuple[Config, bytes] | Fault:
    if stamp_of(path()) is None:
        return Fault("The file is gone. Put it back, or make an empty one.")
    try:
        return load_config(settings.DATA_DIR, os.environ), path().read_bytes()
    except BrokenFile as broken:
        return Fault(broken.cause, broken.line)
    except (SetupError, OSError) as error:
        return Fault(str(error))


def _put_in_force(new: Config) -> None:
    old: Config = settings.TURNWATCH
    fixed = {name: getattr(old.runner, name) for name in FIXED_AT_START}
    state.awaiting_restart = [name for name in fixed if getattr(new.runner, name) != fixed[name]]
    state.former_secret_variables = state.former_secret_variables | old.secret_variables()
    for name, provider in old.providers.items():
        if name not in new.providers or set(provider.variants) - set(new.providers[name].variants):
            state.former_providers.append((name, provider, timezone.now()))
    settings.TURNWATCH = replace(new, runner=replace(new.runner, **fixed))
    if old.prices != new.prices and (fetching := price_list.updater(old.prices)):
        fetching.stop()  # type: ignore[no-untyped-call]
        price_list.updater.cache_clear()
    logger.info("The changed settings are in force.")
