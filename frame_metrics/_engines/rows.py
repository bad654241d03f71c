"""Rows to score, with the engine that reduces them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from frame_metrics._engines.choice import choose_engine
from frame_metrics._engines.memory import MemoryEngine, Store
from frame_metrics._engines.protocol import Engine, Given, Input, Lookup, Query
from frame_metrics._formulas.statistics import Statistic
from frame_metrics._formulas.terms import NAN, Term, column, number
from frame_metrics._groups.cells import Cells
from frame_metrics._groups.columns import Host
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.keys import Key, Keys
from frame_metrics._groups.threads import on_blocks
from frame_metrics._typing import Array, Column


class ComputedKey(NamedTuple):
    term: Term
    # Turns the term's values into what the caller sees.
    labels: Callable[[Array], Column]


class Rows:
    """It lasts for one run of a call. A "column" term is a position in `inputs`."""

    def __init__(
        self,
        host: Host,
        inputs: Sequence[Input] = (),
        store: Store | None = None,
        native: Engine | None = None,
        computed: Mapping[Key, ComputedKey] | None = None,
    ) -> None:
        self.host, self.inputs, self.store = host, list(inputs), store
        self.computed = dict(computed or {})
        self.engine = choose_engine(store, native)

    def reduce(self, keys: Keys, statistics: Sequence[Statistic]) -> Cells:
        """One pass over the rows."""
        return self.engine.reduce(self.query(keys, statistics))

    def query(self, keys: Keys, statistics: Sequence[Statistic] = ()) -> Query:
        terms = {key: computed.term for key, computed in self.computed.items()}
        return Query(keys, statistics, self.inputs, terms)

    def grouping(self, keys: Keys) -> Grouping:
        """Each row's slot, for rows in memory."""
        assert isinstance(self.engine, MemoryEngine)
        return self.engine.store.grouping(self.query(keys), self.engine.code)

    def group_ids(self, keys: Keys) -> tuple[Cells, Array]:
        """Returns the groups, and each row's position among them, for rows in memory."""
        assert self.store is not None
        groups, grouping = self.reduce(keys, []), self.grouping(keys)
        positions = np.zeros(grouping.size, np.min_scalar_type(-groups.size - 1))
        positions[self.store.used_slots[keys]] = np.arange(groups.size)
        ids = np.empty(grouping.rows, positions.dtype)
        on_blocks(len(ids), lambda block: positions.take(grouping.row_slots(block), out=ids[block]))
        return groups, ids

    def lookup(self, cells: Cells, values: Array) -> Term:
        """The term that gives each row its cell's value."""
        if not cells.size:
            return NAN
        return self._add(Lookup(cells, values)) if cells.keys else number(float(values[0]))

    def add_column(self, values: Array) -> Term:
        """For rows in memory."""
        return self._add(Given(values))

    def _add(self, source: Input) -> Term:
        self.inputs.append(source)
        return column(len(self.inputs) - 1)

    def of_cells(self, cells: Cells) -> Rows:
        """Cells of these rows as rows in their turn, with the same keys."""
        store = Store(cells.host, cells.size, key_columns=cells.keys)
        return Rows(cells.host, store=store, computed=self.computed)

    def evaluate(self, terms: Sequence[Term]) -> list[Array]:
        """Terms' values on every row, for rows in memory."""
        assert self.store is not None
        return self.store.evaluate(self.query(()), terms)

    def labels(self, key: Key, values: Column) -> Column:
        """A key's column of some cells, as the caller is to see it."""
        if key in self.computed:
            values = self.computed[key].labels(self.host.numbers(values))
        if key.field is not None and key.field.on_session_clock:
            return self.host.from_times(self.host.times(values, local=True), None, local=True)
        return values

    def describe(self, cells: Cells, cell: int) -> str:
        one = Cells(cells.host, cells.keys, cells.size).take(np.array([cell]))
        one.keys = {key: self.labels(key, values) for key, values in one.keys.items()}
        return one.describe(0)
