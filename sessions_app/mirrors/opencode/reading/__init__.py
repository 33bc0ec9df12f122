"""From opencode's JSON to turns judged by our laws. Nothing here touches Django or the network.

`v1` and `v2` turn what opencode stored into one `Transcript`, and `judge` decides what happened.
"""

from typing import Any

from sessions_app.mirrors.opencode.reading import v1, v2
from sessions_app.mirrors.opencode.reading.shapes import Unreadable
from sessions_app.mirrors.opencode.reading.transcript import Live, Transcript, Witnessed
from sessions_app.mirrors.opencode.reading.turns import judge

__all__ = [
    "Live",
    "Transcript",
    "Unreadable",
    "Witnessed",
    "judge",
    "read",
]


def read(generation: int, info: Any, messages: list[Any]) -> Transcript:
    """`generation` is opencode's major version, and `info` is None for a bare list of messages."""
    return (v1.read if generation == 1 else v2.read)(info, messages)
