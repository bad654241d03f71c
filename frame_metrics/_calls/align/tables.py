"""This module reads the two tables of `align`, and matches their series."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from frame_metrics._backends import pandas_columns
from frame_metrics._backends.frame import LocalFrame
from frame_metrics._backends.literals import as_text
from frame_metrics._backends.opening import open_local
from frame_metrics._engines.memory import Store
from frame_metrics._engines.rows import MemoryRows
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.grouping import number_groups
from frame_metrics._groups.keys import Key
from frame_metrics._groups.matching import GroupIndex, are_comparable, typed_keys
from frame_metrics._typing import Array, Column


class Table:
    """A table is the forecasts or the actuals, read by its columns' names."""

    def __init__(self, name: str, frame: Any) -> None:
        if not isinstance(frame, pd.DataFrame | pl.DataFrame):
            raise TypeError(
                f"align takes pandas and eager polars frames, and the {name} are a "
                f"{type(frame).__name__}. Select the rows that you need, and collect them."
            )
        self.name = name
        self.frame: LocalFrame = open_local(frame, "align")
        self.backend: Backend = self.frame.backend
        self._rows = self.frame.load()

    def column(self, argument: str, label: Hashable) -> Column:
        return self._rows.store.read(self.frame.field(f"{argument}, in the {self.name}", label))

    def numbers(self, argument: str, label: Hashable) -> Array:
        term = self.frame.number(f"{argument}, in the {self.name}", label)
        return self.backend.numbers(self._rows.store.read(self.frame.field_of(term)))

    def group_ids(self, argument: str, labels: Sequence[Hashable]) -> tuple[GroupStats, Array]:
        """Returns the distinct values of some columns in order, and each row's position."""
        keys = self.frame.keys(f"{argument}, in the {self.name}", list(labels))
        # Rows of its own let each key's codes be freed as soon as they are used.
        return self.frame.load().group_ids(keys)

    def known_values(self, argument: str, label: Hashable) -> tuple[Column, Array]:
        """Does the same for one column, in which a row must have a value."""
        groups, ids = self.group_ids(argument, [label])
        [values] = groups.keys.values()
        if not self.backend.typed(values).is_known.all():
            lacking = np.flatnonzero(ids == groups.size - 1)
            raise ValueError(
                f"{argument}: {len(lacking):,} rows of the {self.name} have no {label!r}, so they "
                f"cannot be lined up. One is {self.describe(int(lacking[0]))}. Fill or drop them."
            )
        return values, ids

    def describe(self, row: int, labels: Sequence[Hashable] | None = None) -> str:
        """Shows a row, by some of its columns or else by the first few."""
        shown = self.frame.all_labels()[:8] if labels is None else labels
        return ", ".join(
            f"{label}={as_text(self.backend, self.column('', label)[row : row + 1])}"
            for label in shown
        )


def factorize(numbers: Array) -> tuple[Array, Array]:
    """Returns the distinct integers in order, and each one's position among them."""
    key = Key("number")
    rows = MemoryRows(Store(pandas_columns, len(numbers), key_columns={key: numbers}))
    groups, positions = rows.group_ids((key,))
    return groups.keys[key], positions


@dataclass(frozen=True)
class Series:
    """The series of both tables are numbered together, in the order of their keys."""

    size: int
    # Each key's values, in the forecasts' backend.
    labels: dict[Hashable, Column]
    # For each table, the series of each of its rows.
    ids: dict[Table, Array]

    @classmethod
    def match(cls, names: Sequence[Hashable], forecasts: Table, actuals: Table | None) -> Series:
        own, own_ids = forecasts.group_ids("series", names)
        labels = list(own.keys.values())
        if actuals is None:
            return cls(own.size, dict(zip(names, labels, strict=True)), {forecasts: own_ids})
        theirs, their_ids = actuals.group_ids("series", names)
        found = _find(names, own, theirs)
        if len(new := np.flatnonzero(found < 0)):
            added = map(theirs.backend.to_list, theirs.take(new).keys.values())
            labels = list(map(own.backend.extended, labels, added, strict=True))
            found[new] = own.size + np.arange(len(new))
        order, size, labels = number_groups(own.backend, labels, own.size + len(new))
        order = order.astype(np.int32)
        ids = {forecasts: order.take(own_ids), actuals: order[found].take(their_ids)}
        return cls(size, dict(zip(names, labels, strict=True)), ids)

    def kept(self, label: Hashable, backend: Backend) -> Column:
        """Returns each series' one value of a column that either table has, or both."""
        tables = [table for table in self.ids if table.frame.has(label)] or list(self.ids)
        column, positions = None, np.full(self.size, -1)
        for table in tables:
            values, own = self._values_by_series(table, label)
            if column is None:
                is_own = table.backend is backend
                column = values if is_own else backend.extended(None, table.backend.to_list(values))
                positions = own
                continue
            own = np.where(own < 0, -1, own + len(column))
            column = backend.extended(column, table.backend.to_list(values))
            ranks = number_groups(backend, [column], len(column))[0]
            differs = (positions >= 0) & (own >= 0) & (ranks[positions] != ranks[own])
            if differs.any():
                series = int(differs.argmax())
                both = backend.to_list(
                    backend.take(column, np.array([positions[series], own[series]]))
                )
                raise self._two_values(label, table, series, both)
            positions = np.where(positions < 0, own, positions)
        return backend.take(column, positions)

    def _values_by_series(self, table: Table, label: Hashable) -> tuple[Column, Array]:
        """Returns a column's distinct values, and each series' position among them, or -1."""
        groups, ids = table.group_ids("keep", [label])
        [values], series = groups.keys.values(), self.ids[table]
        if not (is_known := table.backend.typed(values).is_known).all():
            series, ids = series[is_known[ids]], ids[is_known[ids]]
        positions = np.full(self.size, -1, ids.dtype)
        positions[series] = ids
        if len(others := np.flatnonzero(positions.take(series) != ids)):
            pair = np.array([ids[others[0]], positions[series[others[0]]]])
            both = table.backend.to_list(table.backend.take(values, pair))
            raise self._two_values(label, table, series[others[0]], both)
        return values, positions.astype(np.intp)

    def _two_values(
        self, label: Hashable, table: Table, series: int, both: list[Any]
    ) -> ValueError:
        shown = table.describe(int((self.ids[table] == series).argmax()), list(self.labels))
        return ValueError(
            f"keep: {label!r} must describe a series, but the series {shown} has both {both[0]!r} "
            f"and {both[1]!r}. Add it to series=, or give each series one value."
        )


def _find(names: Sequence[Hashable], own: GroupStats, theirs: GroupStats) -> Array:
    """Returns where each of the actuals' series stands among the forecasts', or -1."""
    ours, others = typed_keys(own), typed_keys(theirs)
    for name, a, b in zip(names, ours, others, strict=True):
        if len(a.values) and len(b.values) and not are_comparable(a, b):
            raise TypeError(
                f"series: {name!r} holds {a.kind} in the forecasts, such as {a.values.item(0)!r}, "
                f"and {b.kind} in the actuals, such as {b.values.item(0)!r}. Give both one type, "
                f"with .astype({{{name!r}: str}}) in pandas or .cast({{{name!r}: pl.String}}) in "
                "polars."
            )
    found = GroupIndex(ours, own.size).find(others, theirs.size)
    if own.size and theirs.size and found.max() < 0:
        raise ValueError(
            f"series: no series is in both tables. The forecasts have {own.describe(0)}, and the "
            f"actuals have {theirs.describe(0)}. Spell the keys alike, for example with "
            ".str.strip(), .str.upper() or .str.zfill()."
        )
    return found
