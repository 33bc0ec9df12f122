"""A call's whole output. `Part.output` is what the model got, which may be only its two ends."""

from sessions_app.models import Part
from sessions_app.text import storable
from sessions_app.tools.output import KEPT_END, KEPT_START, overwritten

_GAP = (
    "\n[{:,} bytes are missing here. Of an output, "
    f"the first {KEPT_START >> 20} MiB and the last {KEPT_END >> 10} KiB are kept.]\n"
)


def whole(call: Part) -> str:
    """Of a running call, what it has printed so far."""
    if call.output_bytes:
        return overwritten(storable(_kept(call).decode(errors="replace")))
    chunks = () if call.ended_at else call.chunks.order_by("offset").values_list("text", flat=True)
    return overwritten(call.output + "".join(chunks))


def lines(call: Part) -> int:
    """How many lines the call printed. It makes no query."""
    return call.output_lines or call.output.count("\n") + (call.output[-1:] not in ("", "\n"))


def _kept(call: Part) -> bytearray:
    joined, end = bytearray(), 0
    pieces = call.pieces.order_by("offset")
    for offset, data in pieces.values_list("offset", "data"):
        if offset > end:
            joined += _GAP.format(offset - end).encode()
        joined += data
        end = offset + len(data)
    return joined
