"""This module reduces rows in memory: it factorizes each key once, and a loop adds up the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from frame_metrics._engines.protocol import Given, Input, Lookup, Query, Values
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import ROWS, Statistic
from frame_metrics._formulas.terms import Term, find
from frame_metrics._groups.columns import Backend, OutOfRangeError, microseconds
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.grouping import Factorizer, Grouping, group_by_all
from frame_metrics._groups.integers import factorize_whole_floats
from frame_metrics._groups.keys import Field, Key, Keys
from frame_metrics._groups.threads import at_once
from frame_metrics._messages import not_a_key
from frame_metrics._typing import Array, Column


class Store:
    """A store holds columns in memory. `read` gives a field's column."""

    def __init__(
        self,
        backend: Backend,
        size: int,
        read: Callable[[Field], Column] = lambda field: field.source,
        key_columns: Mapping[Key, Column] | None = None,
    ) -> None:
        self.backend, self.size, self.read = backend, size, read
        self.key_columns = dict(key_columns or {})

    def key_column(self, key: Key) -> Column:
        if key in self.key_columns:
            return self.key_columns[key]
        assert key.stored is not None
        return self.read(key.stored)


class Loops(NamedTuple):
    """The loops do all the work on rows. NumPy has one set, and the compiled engine another."""

    factorizer: Factorizer
    # It may guess a key's range, which only a pass over every row proves right.
    guesser: Factorizer
    # Gives the statistics, and `ROWS`, for each group id.
    accumulate: Callable[[Reader, Grouping, Sequence[Statistic]], dict[Term, Array]]
    # Gives the terms' values on every row.
    evaluate: Callable[[Reader, Grouping, Sequence[Term]], list[Array]]


@dataclass
class MemoryEngine:
    """This engine reduces a store's rows, and keeps their keys once those are factorized."""

    name: str
    store: Store
    loops: Loops
    _factorized: dict[Key, Grouping] = field(default_factory=dict)
    _groupings: dict[Keys, Grouping] = field(default_factory=dict)
    _used_ids: dict[Keys, Array] = field(default_factory=dict)
    takes_moments = False
    sorts_all_rows = True

    def reduce(self, query: Query) -> GroupStats:
        backend = self.store.backend
        try:
            grouping = self.grouping(query, self.loops.guesser)
            results = self.loops.accumulate(Reader(self, query), grouping, query.statistics)
        except OutOfRangeError:
            self.forget(query.keys)
            grouping = self.grouping(query)
            results = self.loops.accumulate(Reader(self, query), grouping, query.statistics)
        used = np.flatnonzero(results[ROWS] > 0) if query.keys else np.zeros(1, np.intp)
        self._used_ids[query.keys] = used
        if len(used) < grouping.size:
            taken = at_once(len(used), *(partial(own.take, used) for own in results.values()))
            results = dict(zip(results, taken, strict=True))
        columns = (labels.read(backend) for labels in grouping.labels(used))
        return GroupStats(backend, dict(zip(query.keys, columns, strict=True)), len(used), results)

    @np.errstate(all="ignore")
    def evaluate(self, query: Query, terms: Sequence[Term]) -> list[Array]:
        """Returns the terms' values on every row."""
        query = query._replace(keys=())
        return self.loops.evaluate(Reader(self, query), self.grouping(query), terms)

    def grouping(self, query: Query, factorizer: Factorizer | None = None) -> Grouping:
        if query.keys not in self._groupings:
            for key in query.keys:
                if key not in self._factorized:
                    self._factorized[key] = self._by_key(key, query, factorizer)
            factorized = [self._factorized[key] for key in query.keys]
            self._groupings[query.keys] = group_by_all(factorized, self.store.size)
        return self._groupings[query.keys]

    def used_ids(self, query: Query) -> Array:
        """Returns the group ids that have rows."""
        if query.keys not in self._used_ids:
            self._used_ids[query.keys] = np.flatnonzero(self.grouping(query).has_rows())
        return self._used_ids[query.keys]

    def forget(self, keys: Keys) -> None:
        """Drops the grouping by these keys, and the codes of each."""
        self._groupings.pop(keys, None)
        self._used_ids.pop(keys, None)
        for key in keys:
            self._factorized.pop(key, None)

    def _by_key(self, key: Key, query: Query, factorizer: Factorizer | None) -> Grouping:
        store = self.store
        if key not in store.key_columns and key in query.key_terms:
            return self._by_term(query, query.key_terms[key])
        try:
            return (factorizer or self.loops.factorizer).grouping(
                store.backend, store.key_column(key)
            )
        except TypeError as error:
            raise not_a_key(key.name, str(error)) from error

    def _by_term(self, query: Query, term: Term) -> Grouping:
        """Groups by a computed key. Where its one column has runs, only their heads are read."""
        store, engine, starts = self.store, self, None
        match [query.inputs[int(own.value)] for own in find([term], [Op.COLUMN])]:
            case [Values(own)]:
                starts = self.loops.factorizer.run_starts(store.backend, store.read(own))
                if starts is not None:
                    column = store.backend.take(store.read(own), starts)
                    heads = Store(store.backend, len(starts), lambda _: column)
                    engine = MemoryEngine(self.name, heads, self.loops)
        [values] = engine.evaluate(query, [term])
        return Grouping((factorize_whole_floats(store.backend, values),), store.size, starts)


class Reader:
    """A reader gives the values of a "column" term on a block of rows, as float64."""

    def __init__(self, engine: MemoryEngine, query: Query) -> None:
        self._engine, self.store, self.query = engine, engine.store, query
        self._by_id: dict[Lookup, tuple[Grouping, Array]] = {}

    def __call__(self, block: slice, column: Term) -> Array:
        backend = self.store.backend
        source: Input = self.query.inputs[int(column.value)]
        match source:
            case Values(field, clock):
                values = self.store.read(field)[block]
                if clock is None:
                    return backend.numbers(values)
                return microseconds(backend.times(values, clock == "local"))
            case Given():
                return source.values[block]
        grouping, values = self.by_id(source)
        return values.take(grouping.row_ids(block))

    def by_id(self, lookup: Lookup) -> tuple[Grouping, Array]:
        """Returns the grouping by a lookup's keys, and the lookup's value for each group id."""
        if lookup not in self._by_id:
            query = self.query._replace(keys=tuple(lookup.stats.keys))
            grouping = self._engine.grouping(query)
            values = np.empty(grouping.size)
            values[self._engine.used_ids(query)] = lookup.values
            self._by_id[lookup] = grouping, values
        return self._by_id[lookup]
