"""A copy of the last good settings file, for a child that `up` restarts while the file is broken.

Nothing else starts from it: a person who starts a process is there to read the error.
"""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

from sessions_app.config.errors import SetupError
from sessions_app.config.loading import Stamp, load_config, settings_path, stamp_of
from sessions_app.config.schema import Config

logger = logging.getLogger(__name__)

# `up` sets it for its children.
VARIABLE = "TURNWATCH_LAST_GOOD_CONFIG"
FILE_NAME = ".last-good.toml"


def load(data_dir: Path, environ: Mapping[str, str]) -> tuple[Config, Stamp]:
    # Taken first, so that a change made while the file is read is not missed.
    stamp = stamp_of(settings_path(data_dir, environ))
    try:
        return load_config(data_dir, environ), stamp
    except SetupError:
        if not (copy := environ.get(VARIABLE)):
            raise
    # This stamp fits no file, so the process goes on to find the fault and to show it.
    return load_config(data_dir, {**environ, "TURNWATCH_CONFIG": copy}), ()


def keep(content: bytes) -> None:
    if copy := os.environ.get(VARIABLE):
        draft = Path(f"{copy}.{os.getpid()}")
        try:
            draft.touch(0o600)
            draft.write_bytes(content)
            draft.replace(copy)
        except OSError as error:
            logger.warning("No copy of the settings could be kept: %s.", error.strerror)


def begin(data_dir: Path) -> None:
    """For `up`, once it has found the file good."""
    os.environ[VARIABLE] = str(data_dir / FILE_NAME)
    path = settings_path(data_dir, os.environ)
    keep(path.read_bytes() if path.exists() else b"")
