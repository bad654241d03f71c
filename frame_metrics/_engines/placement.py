"""Adds a block's rows into their slots."""

from dataclasses import dataclass

import numpy as np

from frame_metrics._formulas.evaluation import Hits
from frame_metrics._typing import Array


@dataclass(slots=True)
class Placement:
    """Where a block's rows go: a slot per row or, given `starts`, per run of rows."""

    rows: int
    slots: Array
    starts: Array | None = None

    def fold(self, ufunc: np.ufunc, totals: Array, values: Array) -> None:
        if self.starts is not None:
            values = ufunc.reduceat(values, self.starts)
        ufunc.at(totals, self.slots, values)

    def add(self, totals: Array, values: Array | None) -> None:
        """Add each row's value, or 1, to its slot's total."""
        if self.starts is None and len(totals) <= 4 * self.rows:
            # Unlike `add.at`, this lets other threads run, but it passes over every slot.
            totals += np.bincount(self.slots, values, len(totals))
        elif values is not None:
            self.fold(np.add, totals, values)
        else:
            np.add.at(totals, self.slots, 1.0 if self.starts is None else self._lengths(float))

    def count(self, totals: Array, holds: Hits | bool) -> None:
        if holds is True:
            self.add(totals, None)
        elif holds:
            self._subset(holds.rows).add(totals, None)

    def _subset(self, rows: Array) -> "Placement":
        if self.starts is None:
            return Placement(len(rows), self.slots.take(rows))
        return Placement(len(rows), self.slots, rows.searchsorted(self.starts))

    def row_slots(self) -> Array:
        return self.slots if self.starts is None else self.slots.repeat(self._lengths(np.intp))

    def _lengths(self, dtype: type) -> Array:
        assert self.starts is not None
        return np.diff(np.append(self.starts, self.rows)).astype(dtype)
