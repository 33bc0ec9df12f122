"""A run gives `{row: {column: number}}`. The report is the median of each cell over the runs."""

from statistics import median
from typing import NamedTuple


class AtMost(NamedTuple):
    """A figure that has a target."""

    value: float
    limit: float


def table(runs):
    columns = list(dict.fromkeys(column for cells in runs[0].values() for column in cells))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    for row, cells in runs[0].items():
        shown = {column: _cell([run[row][column] for run in runs]) for column in cells}
        lines.append([row, *(shown.get(column, "") for column in columns)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(figures):
    if not isinstance(figures[0], AtMost):
        return _number(median(figures))
    value, limit = median(figure.value for figure in figures), figures[0].limit
    return f"{_number(value)} ({'met' if value <= limit else 'MISSED'}: {limit:,})"


def _number(value):
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
