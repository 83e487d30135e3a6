"""Result tables and their Markdown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from .harness import Timing

AGREES = "Same result"  # the column that says whether all runners did the same job
REQUIRED = "Holds"  # the column of checks that fail the command


@dataclass
class Table:
    """Rows of raw values keyed by column title; None is an empty cell."""

    title: str
    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def values(self, column: str) -> list[Any]:
        """Return the filled cells of a column."""
        return [row[column] for row in self.rows if row.get(column) is not None]

    def summarise(self, column: str, target: float) -> None:
        """Note the geometric mean of a column of speed-ups beside its target."""
        if ratios := self.values(column):
            mean = geometric_mean(ratios)
            self.notes.append(
                f"{column}: geometric mean {mean:.2f}x over {len(ratios)} rows (target {target}x, "
                f"{'met' if mean >= target else 'missed'}), lowest {min(ratios):.2f}x."
            )

    def markdown(self) -> str:
        """Return the table without its empty columns."""
        titles = dict.fromkeys(column for row in self.rows for column in row)
        columns = [column for column in titles if self.values(column)]
        rules = ["---" if isinstance(self.values(c)[0], str | bool) else "--:" for c in columns]
        body = [[_cell(row.get(column)) for column in columns] for row in self.rows]
        lines = [f"| {' | '.join(cells)} |" for cells in [columns, rules, *body]]
        return "\n\n".join([f"### {self.title}", "\n".join(lines), *self.notes]) + "\n"


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "**no**"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def time_cells(timings: Mapping[str, Timing], unit: str = "ms") -> dict[str, float]:
    """Return one cell per runner."""
    per_second = {"ms": 1e3, "µs": 1e6}[unit]
    return {f"{name} ({unit})": timing.seconds * per_second for name, timing in timings.items()}


def at_least(value: float | None, target: float) -> dict[str, Any]:
    """Return the cells for a lower bound."""
    return {} if value is None else {"Target": target, "Met": value >= target}


def at_most(value: float, limit: float) -> dict[str, Any]:
    """Return the cells for an upper bound."""
    return {"Limit": limit, "Met": value <= limit}
