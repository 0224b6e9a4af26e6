"""A suite's figures, as Markdown."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Table:
    title: str
    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_mean(self, mean: Callable, name: str, columns: Iterable[str]) -> None:
        means = {column: mean(row[column] for row in self.rows) for column in columns}
        self.rows.append({next(iter(self.rows[0])): name} | means)

    def __str__(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, *([_cell(c, row.get(c, "")) for c in columns] for row in self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = "\n".join(
            f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
        )
        return "\n\n".join([f"## {self.title}", body, *self.notes]) + "\n"


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if "accuracy" in column:
        return f"{value:.2f}"
    if "energy" in column:
        return f"{value:.6g}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
