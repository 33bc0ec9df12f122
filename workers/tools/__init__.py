"""The tools offered to the model. Nothing here imports Django."""

from workers.tools.dispatch import run
from workers.tools.specs import SPECS, check

__all__ = ["SPECS", "check", "run"]
