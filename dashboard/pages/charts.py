"""The charts of the Insights page: stacked columns over time, each with its table."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from dashboard.pages import figures
from sessions_app.timeline.insights import RETRIED, Insights, Totals
from sessions_app.timeline.wording import cause_label

COLUMN_SHARE = 0.72
MAX_TICKS = 7
_OUTCOMES = {
    "completed": ("Completed", "green"),
    RETRIED: ("Retried", "grey"),
    "interrupted": ("Interrupted", "amber"),
    "aborted": ("Aborted", "violet"),
    "failed": ("Failed", "red"),
    "cancelled": ("Stopped", "slate"),
}
_TOKENS = {
    "cache_read": ("Cache read", "slate"),
    "cache_write": ("Cache write", "violet"),
    "input": ("Input", "blue"),
    "output": ("Output", "green"),
}
_CAUSE_TONES = ("amber", "violet", "blue", "orange", "slate", "green")

# Per key: its name and its tone.
Series = Mapping[str, tuple[str, str]]


@dataclass
class Block:
    """In percent of the plot."""

    x: float
    y: float
    width: float
    height: float
    tone: str
    title: str


@dataclass
class Chart:
    title: str
    legend: list[tuple[str, str]]
    blocks: list[Block]
    # The labels of the scale, from its top down.
    scale: list[str]
    ticks: list[tuple[float, str]]
    table: list[tuple[str, list[str]]]


def of(insights: Insights) -> list[Chart]:
    ranked = enumerate(kind for kind, _ in insights.overall.retries.most_common())
    causes = {kind: (cause_label(kind), _CAUSE_TONES[n % len(_CAUSE_TONES)]) for n, kind in ranked}
    mean = {"mean": ("Mean", "blue")}
    costs = {"useful": ("Finished attempts", "green"), "abandoned": ("Abandoned attempts", "amber")}
    return [
        _chart(insights, "Outcomes of requests", _OUTCOMES, lambda t: t.outcomes, _whole),
        _chart(insights, "Retries by cause", causes, lambda t: t.retries, _whole),
        _chart(insights, "Time to first token", mean, _first_token, figures.duration),
        _chart(insights, "Tokens", _TOKENS, lambda t: t.tokens, figures.compact),
        _chart(insights, "Known cost", costs, _cost, _dollars),
    ]


def _dollars(amount: float) -> str:
    """An axis needs its ticks told apart, however small they are."""
    return f"${amount:.4f}" if 0 < amount < 0.02 else figures.dollars(amount)


def _whole(count: float) -> str:
    return f"{count:,.0f}"


def _first_token(totals: Totals) -> dict[str, float]:
    return {} if totals.first_token is None else {"mean": totals.first_token}


def _cost(totals: Totals) -> dict[str, float]:
    abandoned = totals.abandoned_cost or 0
    return {"useful": (totals.cost or 0) - abandoned, "abandoned": abandoned}


def _chart(
    insights: Insights,
    title: str,
    series: Series,
    measure: Callable[[Totals], Mapping[str, float]],
    show: Callable[[float], str],
) -> Chart:
    columns: dict[str, Mapping[str, float]] = {}
    for at, totals in insights.by_time.items():
        name = _name(at, insights.unit)
        # An hour comes twice when the clocks change.
        columns[f"{name} again" if name in columns else name] = measure(totals)
    series = {key: s for key, s in series.items() if any(c.get(key) for c in columns.values())}
    top = _round_up(max(sum(column.values()) for column in columns.values()))
    top = max(top, 2) if show is _whole else top
    step, blocks = 100 / len(columns), []
    for index, (name, column) in enumerate(columns.items()):
        x, y = step * (index + (1 - COLUMN_SHARE) / 2), 100.0
        for key, (label, tone) in series.items():
            if value := column.get(key):
                y -= (height := value / top * 100)
                title_text = f"{name}, {label}: {show(value)}"
                blocks.append(Block(x, y, step * COLUMN_SHARE, height, tone, title_text))
    every = math.ceil(len(columns) / MAX_TICKS)
    return Chart(
        title=title,
        legend=list(series.values()),
        blocks=blocks,
        scale=[show(top), show(top / 2), "0"],
        ticks=[(step * (n + 0.5), name) for n, name in enumerate(columns)][every // 2 :: every],
        table=[
            (name, [show(column.get(key, 0)) for key in series])
            for name, column in columns.items()
            if any(column.values())
        ],
    )


def _name(bucket: datetime, unit: str) -> str:
    return f"{bucket:%H:%M}" if unit == "hour" else f"{bucket.day} {bucket:%b}"


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    if value <= 0:
        return 1
    magnitude = 10.0 ** math.floor(math.log10(value))
    return next(n * magnitude for n in (1, 2, 4, 6, 8, 10) if n * magnitude >= value)
