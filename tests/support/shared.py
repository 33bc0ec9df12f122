"""Recorded traffic and samples, which live beside the checkout and are not part of it."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def unavailable(what):
    """Skip for want of something outside the checkout. In CI that is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing, and CI must not skip")
    pytest.skip(f"{what} is missing")


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or unavailable(name)


def shared_path(relative):
    path = SHARED / relative
    if not path.exists():
        unavailable(f"../shared/{relative}")
    return path
