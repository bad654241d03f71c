"""This module adds a block of rows to the totals of their groups."""

from dataclasses import dataclass

import numpy as np

from frame_metrics._formulas.evaluation import Mask
from frame_metrics._typing import Array


@dataclass(slots=True)
class Scatter:
    """A scatter holds a block's group ids: one for each row or, with `starts`, for each run."""

    rows: int
    ids: Array
    starts: Array | None = None

    def fold(self, ufunc: np.ufunc, totals: Array, values: Array) -> None:
        """Folds each row's value into its group's total with `ufunc`."""
        if self.starts is not None:
            values = ufunc.reduceat(values, self.starts)
        ufunc.at(totals, self.ids, values)

    def add(self, totals: Array, values: Array | None) -> None:
        """Adds each row's value to its group's total, or 1 if there are no values."""
        if self.starts is None and len(totals) <= 4 * self.rows:
            # Unlike `add.at`, this lets other threads run, but it passes over every group id.
            totals += np.bincount(self.ids, values, len(totals))
        elif values is not None:
            self.fold(np.add, totals, values)
        else:
            np.add.at(totals, self.ids, 1.0 if self.starts is None else self._lengths(float))

    def count(self, totals: Array, holds: Mask | bool) -> None:
        """Adds 1 to a group's total for each of its rows on which a condition holds."""
        if holds is True:
            self.add(totals, None)
        elif holds:
            self._subset(holds.rows).add(totals, None)

    def _subset(self, rows: Array) -> Scatter:
        if self.starts is None:
            return Scatter(len(rows), self.ids.take(rows))
        return Scatter(len(rows), self.ids, rows.searchsorted(self.starts))

    def row_ids(self) -> Array:
        return self.ids if self.starts is None else self.ids.repeat(self._lengths(np.intp))

    def _lengths(self, dtype: type) -> Array:
        assert self.starts is not None
        return np.diff(np.append(self.starts, self.rows)).astype(dtype)
