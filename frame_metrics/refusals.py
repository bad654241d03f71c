"""Errors in the data. They are read off the counts, so checking costs no pass of its own."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from frame_metrics.binding import Formulas
from frame_metrics.cells import Cells
from frame_metrics.request import Options, Request


class Refusal(NamedTuple):
    argument: str
    cause: str
    fix: str

    def error(self, rows: float, example: str = "") -> ValueError:
        many = "1 row has" if rows == 1 else f"{rows:,.0f} rows have"
        return ValueError(f"{self.argument}: {many} {self.cause}{example}. {self.fix}")


def refusals(options: Options, predicted: Sequence[Hashable]) -> dict[str, Refusal]:
    """The counts that must be 0 under these options."""
    found, columns = {}, [options.actual, *predicted]
    if options.weights is not None:
        columns.append(options.weights)
        found["bad_weights"] = Refusal(
            "weights",
            f"a negative or infinite value in column {options.weights!r}",
            "Correct them, or set them to null to leave those rows out.",
        )
    if options.missing == "raise":
        found["n_missing"] = Refusal(
            "missing='raise'",
            f"a missing value in {' or '.join(map(repr, columns))}",
            "Fill them, or pass missing='omit' to leave them out and count them.",
        )
    if options.zeros == "raise" and (names := [m.name for m in options.metrics if m.follows_zeros]):
        found["n_zero"] = Refusal(
            "zeros='raise'",
            f"a zero in {options.actual!r}, which {names[0]} divides by",
            "Use wape, or pass zeros='omit' to leave them out and count them.",
        )
    return found


def check_counts(request: Request, cells: Cells, lines: Sequence[Formulas]) -> None:
    for line, predicted in zip(lines, request.predicted, strict=True):
        for count, refusal in refusals(request.options, predicted).items():
            rows = cells[line.counts[count]]
            if rows.any():
                worst = int(rows.argmax())
                example = f" (the group {cells.describe(worst)} has {rows[worst]:,.0f})"
                raise refusal.error(rows.sum(), example if cells.keys else "")
