"""Results as text and as HTML."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

MOST_ROWS = 30


class Table(NamedTuple):
    """A verdict, rows whose first cell is a name, and notes."""

    title: str
    problem: str | None
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: int  # Rows that there are, of which `rows` are the first.
    notes: Sequence[str]

    def text(self) -> str:
        cells = [[_visible(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [self.title, *textwrap.wrap(self.problem or "", 100)]
        for name, *numbers in cells:
            rest = [cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=True)]
            lines.append("  ".join(["", name.ljust(widths[0]), *rest]).rstrip())
        return "\n".join(lines + [line for n in self._notes() for line in textwrap.wrap(n, 100)])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            name, *numbers = map(html.escape, cells)
            rest = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in numbers)
            return f'<tr><th style="text-align:left">{name}</th>{rest}</tr>'

        problem = (
            f'<p style="color:#d55e00">{html.escape(self.problem)}</p>' if self.problem else ""
        )
        body = "".join(row(cells, "td") for cells in self.rows)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        # The classes keep notebooks from reading dollar signs in names as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{html.escape(self.title)}</b></p>{problem}"
            f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
            f"{notes}</div>"
        )

    def _notes(self) -> list[str]:
        hidden = self.total - len(self.rows)
        return [f"... and {hidden} more."] * (hidden > 0) + list(self.notes)


def rounded(value: float, error: float) -> str:
    """A number down to the second digit of its error."""
    if not (math.isfinite(value) and math.isfinite(error) and error > 0) or (
        not value and error < 1e-6
    ):
        return f"{value:.6g}"
    place = math.floor(math.log10(error)) - 1
    exponent = math.floor(math.log10(max(abs(round(value, -place)), error) * (1 + 1e-15)))
    if -7 <= place <= 3:
        return f"{round(value, -place) + 0.0:.{max(-place, 0)}f}"
    return f"{value / 10.0**exponent:.{min(exponent - place, 16)}f}e{exponent:+03d}"


def percent(level: float) -> str:
    """A level such as 68.3% or 99.9999%."""
    return f"{100 * level:.{max(3, 2 - math.floor(math.log10(1 - level)))}g}%"


def _visible(cell: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in cell)
