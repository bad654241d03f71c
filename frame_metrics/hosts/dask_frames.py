"""Dask frames: the in-memory engine reduces each partition, and the workers merge the cells."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from dask.delayed import delayed
from pandas.api import types

from frame_metrics import problems
from frame_metrics.cells import Cells
from frame_metrics.hosts import pandas_columns
from frame_metrics.hosts.pandas_frames import PandasSource
from frame_metrics.source import Key, Keys, Lookup, Source, TimeKind, Values
from frame_metrics.terms import Term, find

_MERGED_AT_ONCE = 16


class DaskSource(Source):
    def __init__(self, frame: Any) -> None:
        self._frame, self._schema = frame, PandasSource(frame._meta)
        super().__init__(pandas_columns, self._schema.labels)

    def has(self, label: Hashable) -> bool:
        return self._schema.has(label)

    def check_numbers(self, argument: str, label: Hashable) -> None:
        dtype = self._schema.column(label, argument).dtype
        kind = pandas_columns.describe_dtype(dtype)
        # What an object column holds shows only in the partitions, which check it again.
        if kind in ("text", "dates") and not types.is_object_dtype(dtype):
            raise problems.not_numbers(argument, label, kind, [])

    def time_kind(self, argument: str, label: Hashable) -> TimeKind:
        if types.is_object_dtype(self._schema.column(label, argument).dtype):
            return "dates"
        return self._schema.time_kind(argument, label)

    def resolve_key(self, argument: str, spec: Any) -> Keys:
        self._schema.column(problems.check_label(argument, spec), argument)
        return (self.named_key(spec),)

    def reduce(self, keys: Keys, statistics: Sequence[Term]) -> Cells:
        if any(statistic.op == "quantile" for statistic in statistics):
            raise NotImplementedError(
                "An exact median or quantile needs each group's rows in one place, and Dask's own "
                "is approximate. Choose a metric made of sums, such as mae or wape, or use "
                "polars, DuckDB or Spark."
            )
        inputs = {c.value: self.inputs[c.value] for c in find(statistics, ["column"])}
        names, values, _ = self.query_inputs(keys, statistics)
        labels = [key.name for key in names] + [given.label for given in values.values()]
        partitions = self._frame[[label for label in self.labels if label in labels]].to_delayed()
        job = delayed(_Job(keys, inputs, statistics), traverse=False)
        parts = [job.reduce(partition) for partition in partitions]
        while len(parts) > 1:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [delayed(_merge)(*parts[i : i + _MERGED_AT_ONCE]) for i in starts]
        cells: Cells = parts[0].compute()
        cells.keys = dict(zip(keys, cells.keys.values(), strict=True))
        return cells


class _Job:
    """What a worker needs to reduce a partition."""

    def __init__(
        self, keys: Keys, inputs: dict[int, Values | Lookup], statistics: Sequence[Term]
    ) -> None:
        self.keys, self.inputs, self.statistics = keys, inputs, statistics

    @np.errstate(all="ignore")
    def reduce(self, partition: Any) -> Cells:
        source = PandasSource(partition)
        source.inputs = [Values(None)] * (max(self.inputs, default=-1) + 1)
        for position, given in self.inputs.items():
            if isinstance(given, Lookup):
                own = source.reduce(tuple(given.cells.keys), [])
                given = Lookup(own, np.append(given.values, np.nan)[own.positions_in(given.cells)])
            elif not given.time:
                source.check_numbers("frame", given.label)
            elif source.rows:
                source.time_kind("frame", given.label)
            source.inputs[position] = given
        return source.reduce(self.keys, self.statistics)


@np.errstate(all="ignore")
def _merge(*parts: Cells) -> Cells:
    parts = tuple(part for part in parts if part.size) or parts[:1]
    columns = zip(*(part.keys.values() for part in parts), strict=True)
    keys: dict[Key, Any] = dict(zip(parts[0].keys, map(pandas_columns.stack, columns), strict=True))
    statistics = {s: np.concatenate([part[s] for part in parts]) for s in parts[0].statistics}
    stacked = Cells(pandas_columns, keys, sum(part.size for part in parts), statistics)
    return stacked.roll_up(tuple(keys))
