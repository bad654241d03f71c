"""The in-memory engine: codes keys once, and hands blocks of columns to `accumulation`."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from frame_metrics.cells import Cells
from frame_metrics.engines.accumulation import Reader, reduce_rows
from frame_metrics.engines.arithmetic import Evaluator
from frame_metrics.engines.blocks import blocks
from frame_metrics.engines.grouping import Grouping, code_key, group_rows
from frame_metrics.problems import not_a_key
from frame_metrics.source import (
    Array,
    Column,
    Host,
    Key,
    Keys,
    Lookup,
    Rows,
    Source,
    TimeKind,
    Values,
)
from frame_metrics.statistics import ROWS
from frame_metrics.terms import Term, node, number


def microseconds(times: Array) -> Array:
    """Times as floats that compare across units and hosts, with NaN for a missing one."""
    if times.dtype.kind != "M":
        return times.astype(float)
    return np.where(np.isnat(times), np.nan, times.astype("M8[us]").view(np.int64))


class MemoryRows(Rows):
    """Rows in memory, with the keys and columns that are given to it."""

    def __init__(self, host: Host, rows: int, keys: dict[Key, Column] | None = None) -> None:
        Rows.__init__(self, host)
        self.rows = rows
        self._given: list[Array] = []
        self._key_columns = dict(keys or {})
        self._coded_keys: dict[Key, Grouping] = {}
        self._groupings: dict[Keys, Grouping] = {}
        self._used_slots: dict[Keys, Array] = {}

    def key_column(self, key: Key) -> Column:
        return self._key_columns[key]

    def add_key(self, name: Hashable, column: Column, spec: object = None) -> Key:
        key = Key(name, spec)
        self._key_columns[key] = column
        return key

    def drop_key(self, key: Key) -> None:
        del self._key_columns[key], self._coded_keys[key], self._groupings[(key,)]

    def add_column(self, values: Array) -> Term:
        self._given.append(values)
        return node("given", value=len(self._given) - 1)

    def grouping(self, keys: Keys) -> Grouping:
        if keys not in self._groupings:
            self._groupings[keys] = group_rows(self.host, [self._code(k) for k in keys], self.rows)
        return self._groupings[keys]

    def _code(self, key: Key) -> Grouping:
        if key not in self._coded_keys:
            try:
                self._coded_keys[key] = code_key(self.host, self.key_column(key))
            except TypeError as error:
                raise not_a_key(key.name, str(error)) from error
        return self._coded_keys[key]

    def reduce(self, keys: Keys, statistics: Sequence[Term]) -> Cells:
        grouping = self.grouping(keys)
        results = reduce_rows(self._reader(), self.rows, grouping, statistics)
        used = np.flatnonzero(results[ROWS] > 0) if keys else np.zeros(1, np.intp)
        self._used_slots[keys] = used
        if len(used) < grouping.coded.size:
            results = {term: values[used] for term, values in results.items()}
        labels = dict(zip(keys, grouping.coded.labels(used), strict=True))
        return Cells(self.host, labels, len(used), results)

    def evaluate(self, terms: Sequence[Term]) -> list[Array]:
        """Terms' values on every row."""
        read, results = self._reader(), [np.empty(self.rows) for _ in terms]
        evaluator = Evaluator([number(term) for term in terms])
        for block in blocks(self.rows):
            evaluator.start(partial(read, block), block.stop - block.start)
            for result in results:
                result[block] = evaluator.next()
        return results

    def _reader(self) -> Reader:
        opened: dict[Term, Callable[[slice], Array]] = {}

        def read(block: slice, column: Term) -> Array:
            if column.op == "given":
                return self._given[int(column.value)][block]
            if column not in opened:
                opened[column] = self._open(self.inputs[column.value])
            return opened[column](block)

        return read

    def _open(self, lookup: Any) -> Callable[[slice], Array]:
        keys = tuple(lookup.cells.keys)
        coded = self.grouping(keys).by_row()
        by_slot = np.empty(coded.size)
        by_slot[self._used_slots[keys]] = lookup.values
        return lambda block: by_slot.take(coded.slots(block))


class FrameSource(MemoryRows, Source):
    """A pandas or polars frame."""

    frame: Any

    def __init__(self, host: Host, labels: Sequence[Hashable], rows: int) -> None:
        MemoryRows.__init__(self, host, rows)
        Source.__init__(self, host, labels)

    @abstractmethod
    def column(self, label: Hashable, argument: str = "") -> Column:
        """The column with this label. An error about it names `argument`."""

    @abstractmethod
    def with_columns(self, columns: dict[str, Term]) -> Any:
        """The frame with these columns appended."""

    @abstractmethod
    def filter(self, keep: Array) -> Any:
        """The frame's rows where `keep` is true."""

    def load(self, labels: Sequence[Hashable]) -> Self:
        """A source with at least these columns, which reduces them in memory."""
        return self

    def time_kind(self, argument: str, label: Hashable) -> TimeKind:
        return self.host.time_kind(argument, label, self.column(label, argument))

    def read_key(self, key: Key) -> Column:
        return self.column(key.name)

    def key_column(self, key: Key) -> Column:
        if key not in self._key_columns:
            self._key_columns[key] = self.read_key(key)
        return self._key_columns[key]

    def number_column(self, label: Hashable) -> Column:
        """A column that has passed `check_numbers`, ready for the host's `numbers`."""
        return self.column(label)

    def _open(self, source: Values | Lookup) -> Callable[[slice], Array]:
        if isinstance(source, Lookup):
            return super()._open(source)
        if source.time:
            times = self.column(source.label)
            return lambda block: microseconds(self.host.times(times[block]))
        column = self.number_column(source.label)
        return lambda block: self.host.numbers(column[block])
