"""This module pairs the rows to score with the engine that reduces them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from frame_metrics._engines.choice import memory_engine, polars_is_faster
from frame_metrics._engines.memory import MemoryEngine, Store
from frame_metrics._engines.protocol import Engine, Given, Input, Lookup, Query
from frame_metrics._engines.ranks import mid_ranks
from frame_metrics._formulas.statistics import Statistic
from frame_metrics._formulas.terms import NAN, ONE, Term, column, number, where
from frame_metrics._groups.bins import ComputedKey
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.grouping import Grouping
from frame_metrics._groups.keys import FieldKey, Key, Keys
from frame_metrics._groups.threads import at_once, on_blocks
from frame_metrics._typing import Array, Column

_log = logging.getLogger("frame_metrics")


class Rows:
    """Rows can be reduced to statistics by group, wherever they lie. They last for one run.

    A "column" term stands for the entry of `inputs` at its position.
    """

    def __init__(
        self,
        backend: Backend,
        inputs: Sequence[Input],
        engine: Engine,
        reason: str = "the rows are not in memory",
    ) -> None:
        _log.debug("Using the %s engine, as %s.", engine.name, reason)
        self.backend, self.inputs, self.engine = backend, list(inputs), engine
        self.computed: dict[Key, ComputedKey] = {}

    def reduce(self, keys: Keys, statistics: Sequence[Statistic]) -> GroupStats:
        """Makes one pass over the rows."""
        return self.engine.reduce(self.query(keys, statistics))

    def query(self, keys: Keys, statistics: Sequence[Statistic] = ()) -> Query:
        terms = {key: computed.term for key, computed in self.computed.items()}
        return Query(keys, statistics, self.inputs, terms)

    def holds(self, key: Key) -> bool:
        """Tells whether an earlier step has left this key's values beside the rows."""
        return False

    @contextmanager
    def keys_of(self, *terms: Term) -> Iterator[Keys]:
        """Lends keys that group the rows by terms, each of which gives whole numbers or NaN."""
        lent = {Key(i): ComputedKey(term, self.backend.column) for i, term in enumerate(terms)}
        self.computed |= lent
        yield tuple(lent)
        for key in lent:
            del self.computed[key]
        self._forget(tuple(lent))

    def _forget(self, keys: Keys) -> None:
        """Frees what the engine keeps for keys that were only lent."""

    def lookup(self, groups: GroupStats, values: Array) -> Term:
        """Returns the term that gives each row its group's value."""
        if not groups.size:
            return NAN
        return self._add(Lookup(groups, values)) if groups.keys else number(float(values[0]))

    def ranks(self, keys: Keys, ranks: Sequence[Term]) -> dict[Term, Term]:
        """Returns a column for each rank within these groups that the engine cannot take itself."""
        return {}

    def _add(self, source: Input) -> Term:
        self.inputs.append(source)
        return column(len(self.inputs) - 1)

    def of_groups(self, groups: GroupStats) -> MemoryRows:
        """Returns groups of these rows as rows in their turn, with the same keys."""
        store = Store(groups.backend, groups.size, key_columns=groups.keys)
        return MemoryRows(store, computed=self.computed)

    def labels(self, key: Key, values: Column) -> Column:
        """Turns a key's values, as they were grouped by, into those that the caller is to see."""
        if key in self.computed:
            values = self.computed[key].labels(self.backend.numbers(values))
        if isinstance(key, FieldKey) and key.field.on_session_clock:
            return self.backend.from_times(self.backend.times(values, True), None, local=True)
        return values

    def labelled(self, groups: GroupStats) -> GroupStats:
        """Returns the groups with the labels that the caller is to see, and no statistics."""
        labels = {key: self.labels(key, values) for key, values in groups.keys.items()}
        return GroupStats(groups.backend, labels, groups.size)

    def describe(self, groups: GroupStats, position: int) -> str:
        """Returns the words that name one group in a message."""
        return self.labelled(groups.take(np.array([position]))).describe(0)


class MemoryRows(Rows):
    """Rows in memory can also give and take a value for each row."""

    engine: MemoryEngine

    def __init__(
        self,
        store: Store,
        inputs: Sequence[Input] = (),
        computed: Mapping[Key, ComputedKey] | None = None,
    ) -> None:
        super().__init__(store.backend, inputs, *memory_engine(store))
        self.store = store
        self.computed |= computed or {}

    def holds(self, key: Key) -> bool:
        return key in self.store.key_columns

    def grouping(self, keys: Keys) -> Grouping:
        return self.engine.grouping(self.query(keys))

    @contextmanager
    def temporary_key(self, key: Key, column: Column) -> Iterator[None]:
        """Lends a column as a key. Group by that key alone: only that grouping is cleared."""
        self.store.key_columns[key] = column
        try:
            yield
        finally:
            del self.store.key_columns[key]
            self._forget((key,))

    def _forget(self, keys: Keys) -> None:
        self.engine.forget(keys)

    def group_ids(self, keys: Keys) -> tuple[GroupStats, Array]:
        """Returns the groups that have rows, and each row's position among them."""
        groups, grouping = self.reduce(keys, []), self.grouping(keys)
        positions = np.zeros(grouping.size, np.min_scalar_type(-groups.size - 1))
        positions[self.engine.used_ids(self.query(keys))] = np.arange(groups.size)
        ids = np.empty(grouping.rows, positions.dtype)
        on_blocks(len(ids), lambda block: positions.take(grouping.row_ids(block), out=ids[block]))
        return groups, ids

    def ranks(self, keys: Keys, ranks: Sequence[Term]) -> dict[Term, Term]:
        grouping = self.grouping(keys)

        def rank(term: Term) -> Array:
            scope, values, weight = term.args
            asked = [where(scope, values, NAN), *([] if weight is ONE else [weight])]
            return mid_ranks(grouping, *self.evaluate(asked))

        found = at_once(grouping.rows, *(partial(rank, term) for term in ranks))
        return dict(zip(ranks, map(self.add_column, found), strict=True))

    def add_column(self, values: Array) -> Term:
        """Returns the term that stands for these values, one for each row."""
        return self._add(Given(values))

    def evaluate(self, terms: Sequence[Term]) -> list[Array]:
        """Returns the terms' values on every row."""
        return self.engine.evaluate(self.query(()), terms)


def in_best_engine(store: Store, inputs: Sequence[Input], query_engine: Engine) -> Rows:
    """Returns the rows of an eager polars frame, which either kind of engine can reduce."""
    if polars_is_faster(store):
        return Rows(store.backend, inputs, query_engine, "it has more threads than NumPy")
    return MemoryRows(store, inputs)
