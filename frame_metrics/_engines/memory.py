"""This module reduces rows in memory: it factorizes each key once, and a loop adds up the rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from frame_metrics._engines.protocol import Given, Input, Lookup, Query, Values
from frame_metrics._formulas.evaluation import Evaluator
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import ROWS, Statistic
from frame_metrics._formulas.terms import Term, find
from frame_metrics._groups.columns import Backend, Codes, Labels, OutOfRangeError, microseconds
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.grouping import (
    BY_BACKEND,
    Factorizer,
    Grouping,
    group_by_all,
)
from frame_metrics._groups.integers import factorize_integers
from frame_metrics._groups.keys import Field, Key, Keys
from frame_metrics._groups.threads import at_once, blocks, in_parts
from frame_metrics._messages import not_a_key
from frame_metrics._typing import Array, Column

_BELOW_EVERY_KEY = -(2**53)


class Store:
    """A store holds columns in memory, and keeps their keys once those are factorized.

    `read` gives a field's column.
    """

    def __init__(
        self,
        backend: Backend,
        size: int,
        read: Callable[[Field], Column] = lambda field: field.source,
        key_columns: Mapping[Key, Column] | None = None,
    ) -> None:
        self.backend, self.size, self.read = backend, size, read
        self.key_columns = dict(key_columns or {})
        # For each set of keys that has been reduced by, the group ids that have rows.
        self.used_ids: dict[Keys, Array] = {}
        self._factorized: dict[Key, Grouping] = {}
        self._groupings: dict[Keys, Grouping] = {}

    def grouping(self, query: Query, factorizer: Factorizer = BY_BACKEND) -> Grouping:
        if query.keys not in self._groupings:
            factorized = [self._factorize(key, query, factorizer) for key in query.keys]
            self._groupings[query.keys] = group_by_all(factorized, self.size)
        return self._groupings[query.keys]

    def _factorize(self, key: Key, query: Query, factorizer: Factorizer) -> Grouping:
        if key in self._factorized:
            return self._factorized[key]
        if key not in self.key_columns and key in query.key_terms:
            factorized = self._group_by_term(query, query.key_terms[key], factorizer)
        else:
            try:
                factorized = factorizer.grouping(self.backend, self.key_column(key))
            except TypeError as error:
                raise not_a_key(key.name, str(error)) from error
        return self._factorized.setdefault(key, factorized)

    def forget(self, keys: Keys) -> None:
        """Drops the grouping by these keys, and the codes of each."""
        self._groupings.pop(keys, None)
        self.used_ids.pop(keys, None)
        for key in keys:
            self._factorized.pop(key, None)

    def key_column(self, key: Key) -> Column:
        if key in self.key_columns:
            return self.key_columns[key]
        assert key.stored is not None
        return self.read(key.stored)

    @contextmanager
    def temporary_key(self, key: Key, column: Column) -> Iterator[None]:
        """Lends a column as a key. Group by that key alone: only that grouping is cleared."""
        self.key_columns[key] = column
        try:
            yield
        finally:
            del self.key_columns[key]
            self.forget((key,))

    def _group_by_term(self, query: Query, term: Term, factorizer: Factorizer) -> Grouping:
        """Groups by a computed key. Where its one column has runs, only their heads are read."""
        match [query.inputs[int(own.value)] for own in find([term], [Op.COLUMN])]:
            case [Values(field)]:
                starts = factorizer.run_starts(self.backend, self.read(field))
                if starts is not None:
                    column = self.backend.take(self.read(field), starts)
                    heads = Store(self.backend, len(starts), lambda _: column)
                    return Grouping((heads._factorize_term(query, term),), self.size, starts)
        return Grouping((self._factorize_term(query, term),), self.size)

    def _factorize_term(self, query: Query, term: Term) -> Codes:
        """Factorizes a computed key, whose term gives whole numbers or NaN."""
        read, integers = Reader(self, query), np.empty(self.size, np.int64)

        def fill(part: slice) -> list[Array]:
            evaluator, missing = Evaluator([term]), []
            for block in blocks(part.stop, part.start):
                evaluator.start(partial(read, block), block.stop - block.start)
                integers[block] = values = evaluator.next()
                missing.append(block.start + np.flatnonzero(~np.isfinite(values)))
            return missing

        missing = np.concatenate([[], *(*part for part in in_parts(self.size, fill))])
        null = None
        if len(missing):  # Missing keys get the integer after the largest, to sort last.
            missing = missing.astype(np.intp)
            integers[missing] = _BELOW_EVERY_KEY
            integers[missing] = null = integers.max() + 1
        codes = factorize_integers([integers], None)
        values = codes.labels[0].select(np.arange(codes.size)).entries
        labels = self.backend.column(np.where(values == null, np.nan, values))
        return replace(codes, labels=(Labels(labels, range(codes.size)),))

    def ids_with_rows(self, query: Query) -> Array:
        if query.keys not in self.used_ids:
            self.used_ids[query.keys] = np.flatnonzero(self.grouping(query).has_rows())
        return self.used_ids[query.keys]


class Reader:
    """A reader gives the values of a "column" term on a block of rows, as float64."""

    def __init__(self, store: Store, query: Query) -> None:
        self.store, self.query = store, query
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
            grouping = self.store.grouping(query)
            values = np.empty(grouping.size)
            values[self.store.ids_with_rows(query)] = lookup.values
            self._by_id[lookup] = grouping, values
        return self._by_id[lookup]


# Gives the statistics, and `ROWS`, for each group id.
type Accumulate = Callable[[Reader, Grouping, Sequence[Statistic]], dict[Term, Array]]
# Gives the terms' values on every row.
type Compute = Callable[[Reader, Grouping, Sequence[Term]], list[Array]]


@dataclass
class MemoryEngine:
    """This engine reduces a store's rows, with either NumPy's functions or compiled ones."""

    name: str
    store: Store
    factorizer: Factorizer
    accumulate: Accumulate
    compute: Compute
    # Factorizes sooner, but may guess a key's range. Only a pass over every row proves it right.
    guesser: Factorizer | None = None
    takes_moments = False
    sorts_all_rows = True

    @np.errstate(all="ignore")
    def evaluate(self, query: Query, terms: Sequence[Term]) -> list[Array]:
        return self.compute(Reader(self.store, query), self.store.grouping(query), terms)

    def reduce(self, query: Query) -> GroupStats:
        try:
            return self._reduce(query, self.guesser or self.factorizer)
        except OutOfRangeError:
            self.store.forget(query.keys)
            return self._reduce(query, self.factorizer)

    def _reduce(self, query: Query, factorizer: Factorizer) -> GroupStats:
        store = self.store
        grouping = store.grouping(query, factorizer)
        results = self.accumulate(Reader(store, query), grouping, query.statistics)
        used = np.flatnonzero(results[ROWS] > 0) if query.keys else np.zeros(1, np.intp)
        store.used_ids[query.keys] = used
        if len(used) < grouping.size:
            taken = at_once(len(used), *(partial(own.take, used) for own in results.values()))
            results = dict(zip(results, taken, strict=True))
        columns = (labels.read(store.backend) for labels in grouping.labels(used))
        return GroupStats(
            store.backend, dict(zip(query.keys, columns, strict=True)), len(used), results
        )
