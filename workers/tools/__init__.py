"""Offers, checks and runs the tools of `sessions_app.tools`. Nothing here imports Django."""

from workers.tools.dispatch import preview, run
from workers.tools.specs import SPECS, Offered, Toolset, check, offered

__all__ = ["SPECS", "Offered", "Toolset", "check", "offered", "preview", "run"]
