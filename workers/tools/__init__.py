"""Offers, checks and runs the tools of `sessions_app.tools`. Nothing here imports Django."""

from workers.tools.dispatch import preview, run
from workers.tools.specs import SPECS, check, offered

__all__ = ["SPECS", "check", "offered", "preview", "run"]
