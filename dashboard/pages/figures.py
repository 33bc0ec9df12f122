"""Numbers as a reader wants them. What is unknown says so, and is never a zero."""

from sessions_app.timeline.triage import COUNT_LIMIT

UNKNOWN = "unknown"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def cost(known: float | None, unpriced: int) -> str:
    """A total to which `unpriced` requests may add more. A dash while nothing has been billed."""
    if not unpriced:
        return "\N{EN DASH}" if known is None else dollars(known)
    if not known or known < 0.0001:
        return UNKNOWN
    return f"≥ ${known:.4f}" if known < 0.005 else f"≥ {dollars(known)}"


def compact(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            digits = 1 if number < size * 10 else 0
            return f"{number / size:.{digits}f}".removesuffix(".0") + suffix
    return f"{number:.0f}"


def bounded(count: int) -> str:
    return f"{COUNT_LIMIT - 1}+" if count >= COUNT_LIMIT else str(count)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
