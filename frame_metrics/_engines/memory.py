"""The engine for rows in memory: it codes each key once, and a loop adds up the statistics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from frame_metrics._engines.protocol import Given, Input, Lookup, Query, Values
from frame_metrics._formulas.evaluation import Evaluator
from frame_metrics._formulas.statistics import ROWS, Statistic
from frame_metrics._formulas.terms import Term, number
from frame_metrics._groups.cells import Cells
from frame_metrics._groups.columns import Codes, Host, Labels, microseconds
from frame_metrics._groups.grouping import Coder, Grouping, code_by_host, code_key, combine
from frame_metrics._groups.integers import code_integers
from frame_metrics._groups.keys import Field, Key, Keys
from frame_metrics._groups.threads import blocks, in_parts
from frame_metrics._messages import not_a_key
from frame_metrics._typing import Array, Column

_BELOW_EVERY_KEY = -(2**53)


class Store:
    """Columns in memory, and their keys once coded. `read` gives a field's column."""

    def __init__(
        self,
        host: Host,
        size: int,
        read: Callable[[Field], Column] = lambda field: field.source,
        key_columns: Mapping[Key, Column] | None = None,
    ) -> None:
        self.host, self.size, self.read = host, size, read
        self.key_columns = dict(key_columns or {})
        # For each set of keys that has been reduced by, the slots that have rows.
        self.used_slots: dict[Keys, Array] = {}
        self._coded: dict[Key, Grouping] = {}
        self._groupings: dict[Keys, Grouping] = {}

    def grouping(self, query: Query, code: Coder = code_by_host) -> Grouping:
        if query.keys not in self._groupings:
            coded = [self._code(key, query, code) for key in query.keys]
            self._groupings[query.keys] = combine(coded, self.size)
        return self._groupings[query.keys]

    def _code(self, key: Key, query: Query, code: Coder) -> Grouping:
        if key in self._coded:
            return self._coded[key]
        if key not in self.key_columns and key in query.key_terms:
            coded = Grouping((self._code_term(query, query.key_terms[key]),), self.size)
        else:
            try:
                coded = code_key(self.host, self.key_column(key), code)
            except TypeError as error:
                raise not_a_key(key.name, str(error)) from error
        return self._coded.setdefault(key, coded)

    def key_column(self, key: Key) -> Column:
        if key in self.key_columns:
            return self.key_columns[key]
        assert key.field is not None
        return self.read(key.field)

    @contextmanager
    def temporary_key(self, key: Key, column: Column) -> Iterator[None]:
        self.key_columns[key] = column
        try:
            yield
        finally:
            del self.key_columns[key]
            self._coded.pop(key, None)
            self._groupings.pop((key,), None)

    def _code_term(self, query: Query, term: Term) -> Codes:
        read, integers = Reader(self, query), np.empty(self.size, np.int64)

        def fill(part: slice) -> list[Array]:
            evaluator, missing = Evaluator([term]), []
            for block in blocks(part.stop, part.start):
                evaluator.start(partial(read, block), block.stop - block.start)
                integers[block] = values = evaluator.next()
                missing.append(block.start + np.flatnonzero(~np.isfinite(values)))
            return missing

        missing = np.concatenate([[], *(m for part in in_parts(self.size, fill) for m in part)])
        null = None
        if len(missing):  # They get the integer after the largest, so that they sort last.
            missing = missing.astype(np.intp)
            integers[missing] = _BELOW_EVERY_KEY
            integers[missing] = null = integers.max() + 1
        codes = code_integers([integers], None)
        values = codes.labels[0].select(np.arange(codes.size)).entries
        labels = self.host.column(np.where(values == null, np.nan, values))
        return replace(codes, labels=(Labels(labels, range(codes.size)),))

    @np.errstate(all="ignore")
    def evaluate(self, query: Query, terms: Sequence[Term]) -> list[Array]:
        read, results = Reader(self, query), [np.empty(self.size) for _ in terms]
        evaluator = Evaluator([number(term) for term in terms])
        for block in blocks(self.size):
            evaluator.start(partial(read, block), block.stop - block.start)
            for result in results:
                result[block] = evaluator.next()
        return results

    def slots_with_rows(self, query: Query) -> Array:
        if query.keys not in self.used_slots:
            self.used_slots[query.keys] = np.flatnonzero(self.grouping(query).has_rows())
        return self.used_slots[query.keys]


class Reader:
    """Gives a block of a "column" term as float64."""

    def __init__(self, store: Store, query: Query) -> None:
        self.store, self.query = store, query
        self._by_slot: dict[Lookup, tuple[Grouping, Array]] = {}

    def __call__(self, block: slice, column: Term) -> Array:
        host = self.store.host
        source: Input = self.query.inputs[int(column.value)]
        match source:
            case Values(field, clock):
                values = self.store.read(field)[block]
                if clock is None:
                    return host.numbers(values)
                return microseconds(host.times(values, clock == "local"))
            case Given():
                return source.values[block]
        grouping, values = self.by_slot(source)
        return values.take(grouping.row_slots(block))

    def by_slot(self, lookup: Lookup) -> tuple[Grouping, Array]:
        if lookup not in self._by_slot:
            query = self.query._replace(keys=tuple(lookup.cells.keys))
            grouping = self.store.grouping(query)
            values = np.empty(grouping.size)
            values[self.store.slots_with_rows(query)] = lookup.values
            self._by_slot[lookup] = grouping, values
        return self._by_slot[lookup]


@dataclass
class MemoryEngine:
    name: str
    store: Store
    code: Coder
    # Gives the statistics, and `ROWS`, in each slot.
    accumulate: Callable[[Reader, Grouping, Sequence[Statistic]], dict[Term, Array]]
    takes_moments = False
    sorts_all_rows = True

    def reduce(self, query: Query) -> Cells:
        store = self.store
        grouping = store.grouping(query, self.code)
        results = self.accumulate(Reader(store, query), grouping, query.statistics)
        used = np.flatnonzero(results[ROWS] > 0) if query.keys else np.zeros(1, np.intp)
        store.used_slots[query.keys] = used
        if len(used) < grouping.size:
            results = {term: values[used] for term, values in results.items()}
        columns = (labels.read(store.host) for labels in grouping.labels(used))
        return Cells(store.host, dict(zip(query.keys, columns, strict=True)), len(used), results)
