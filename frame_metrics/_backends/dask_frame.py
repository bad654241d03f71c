"""This module scores a Dask frame: workers reduce each partition, and combine the statistics."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import delayed
from pandas.api import types

from frame_metrics import _messages as messages
from frame_metrics._backends import pandas_columns
from frame_metrics._backends.frame import Frame
from frame_metrics._backends.pandas_frame import CONVERSIONS, PandasFrame
from frame_metrics._checks import check_label
from frame_metrics._engines import passes
from frame_metrics._engines.memory import Store
from frame_metrics._engines.protocol import Input, Lookup, Query, Values
from frame_metrics._engines.rows import MemoryRows, Rows
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import Statistic
from frame_metrics._formulas.terms import Term, find
from frame_metrics._groups.bins import ComputedKey
from frame_metrics._groups.group_stats import GroupStats, combine_stats
from frame_metrics._groups.keys import Field, Key, Keys, union
from frame_metrics._groups.matching import GroupIndex, typed_keys
from frame_metrics._groups.threads import on_one_thread
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column, TimeKind, ValueSpec


class DaskFrame(Frame):
    """A Dask frame takes its fields from the empty pandas frame that Dask keeps as a schema."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._schema = frame, PandasFrame(frame._meta)
        super().__init__(pandas_columns, self._schema.labels)

    def has(self, label: Hashable) -> bool:
        return self._schema.has(label)

    def several(self, spec: Any) -> list[Any] | None:
        return self._schema.several(spec)

    def field(self, argument: str, spec: ValueSpec) -> Field:
        return self._schema.field(argument, check_label(argument, spec))

    def as_numbers(self, argument: str, field: Field) -> Field:
        dtype = field.source.dtype
        kind = pandas_columns.describe_dtype(dtype)
        # What an object column holds shows only in the partitions, which check it again.
        if kind in ("text", *CONVERSIONS) and not types.is_object_dtype(dtype):
            raise messages.not_numbers(argument, field.name, kind, (), CONVERSIONS.get(kind, ""))
        return field

    def time_kind(self, argument: str, field: Field) -> TimeKind:
        if types.is_object_dtype(field.source.dtype):
            return "dates"
        return self._schema.time_kind(argument, field)

    def holds_dates(self, field: Field) -> bool:
        """Tells whether a field holds dates. An object column is judged by its first partition."""
        if not types.is_object_dtype(field.source.dtype):
            return super().holds_dates(field)
        needed = [label for label in self._frame.columns if label == field.name]
        first = PandasFrame(self._frame[needed].partitions[0].compute())
        return first.holds_dates(first.field("", field.name))

    def like(self, field: Field) -> Column:
        return field.source

    def rows(self, needs_sorting: bool = False) -> Rows:
        return Rows(self.backend, self.inputs, _DaskEngine(self._frame))


@dataclass
class _DaskEngine:
    """This engine reduces each partition in memory, and combines the results in a tree."""

    frame: Any
    name = "Dask"
    takes_moments = True
    sorts_all_rows = False

    def reduce(self, query: Query) -> GroupStats:
        if find(query.statistics, [Op.QUANTILE, Op.RANK]):
            raise NotImplementedError(
                "An exact rank, or a median or quantile by group, needs each group's rows in one "
                "place, and Dask's own is approximate. Choose a metric made of sums, such as mae "
                "or wape, or use polars, DuckDB or Spark."
            )
        job = _Job.of(query)
        needed = [label for label in self.frame.columns if label in job.labels]
        shared = delayed(job, traverse=False)
        parts = [shared.reduce(partition) for partition in self.frame[needed].to_delayed()]
        while len(parts) > 1:
            step = THRESHOLDS.merged_partitions
            starts = range(0, len(parts), step)
            parts = [delayed(_combine)(*parts[i : i + step]) for i in starts]
        keys, size, statistics = parts[0].compute()
        return GroupStats(
            pandas_columns, dict(zip(query.keys, keys, strict=True)), size, statistics
        )


# `GroupStats` as workers send them: the keys' columns, the number of groups, and the statistics.
type _Packed = tuple[list[Column], int, dict[Term, Array]]


@dataclass(frozen=True)
class _Table:
    """A table is a `Lookup` with an index, in which a partition can find its own groups."""

    keys: Keys
    index: GroupIndex
    values: Array


@dataclass(frozen=True)
class _Job:
    """A job holds what a worker needs to reduce a partition."""

    keys: Keys
    statistics: Sequence[Statistic]
    key_terms: Mapping[Key, Term]
    # Only the inputs that the query reads, by their position among all of its inputs.
    inputs: Mapping[int, Values | _Table]
    labels: frozenset[Hashable]

    @classmethod
    def of(cls, query: Query) -> _Job:
        inputs: dict[int, Values | _Table] = {}
        indexes: dict[GroupStats, GroupIndex] = {}
        for column in find([*query.statistics, *query.key_terms.values()], [Op.COLUMN]):
            match query.inputs[column.value]:
                case Values() as values:
                    inputs[column.value] = values
                case Lookup(stats, by_group):
                    if stats not in indexes:
                        indexes[stats] = GroupIndex(typed_keys(stats), stats.size)
                    inputs[column.value] = _Table(tuple(stats.keys), indexes[stats], by_group)
        keys = union(query.keys, *(tuple(stats.keys) for stats in indexes))
        fields = [key.stored for key in keys]
        fields += [own.field for own in inputs.values() if isinstance(own, Values)]
        labels = frozenset(field.name for field in fields if field is not None)
        return cls(query.keys, query.statistics, query.key_terms, inputs, labels)

    @np.errstate(all="ignore")
    @on_one_thread()
    def reduce(self, partition: Any) -> _Packed:
        """Returns the statistics of one partition, after checking the types of its columns."""
        frame = PandasFrame(partition)

        def read(field: Field) -> Column:
            return frame.field("frame", field.name).source

        columns: dict[Field, Column] = {}
        store = Store(pandas_columns, len(partition), lambda f: columns.get(f, read(f)))
        computed = {key: ComputedKey(term, np.asarray) for key, term in self.key_terms.items()}
        inputs: list[Any] = [None] * (max(self.inputs, default=-1) + 1)
        rows = MemoryRows(store, inputs, computed)
        for position, values in self.inputs.items():
            if isinstance(values, Values):
                own = frame.field("frame", values.field.name)
                if values.clock is None:
                    own = frame.as_numbers("frame", own)
                elif len(partition):
                    frame.axis("frame", own)
                columns[own] = own.source
                rows.inputs[position] = replace(values, field=own)
        for position, table in self.inputs.items():
            if isinstance(table, _Table):
                rows.inputs[position] = _own_lookup(rows, table)
        stats = passes.reduce(rows, self.keys, self.statistics)
        return list(stats.keys.values()), stats.size, stats.statistics


def _own_lookup(rows: Rows, table: _Table) -> Input:
    """Returns the table's values for the groups of this partition, with NaN for any it lacks."""
    stats = rows.reduce(table.keys, [])
    found = table.index.find(typed_keys(stats), stats.size)
    return Lookup(stats, np.where(found < 0, np.nan, table.values[found]))


def _combine(*parts: _Packed) -> _Packed:
    keys = [Key(i) for i in range(len(parts[0][0]))]
    stats = combine_stats(
        *(
            GroupStats(pandas_columns, dict(zip(keys, columns, strict=True)), size, statistics)
            for columns, size, statistics in parts
        )
    )
    return list(stats.keys.values()), stats.size, stats.statistics
