"""Checks and reads a pandas frame."""

import copy
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from frame_metrics import problems
from frame_metrics.engines.in_memory import FrameSource
from frame_metrics.hosts import pandas_columns
from frame_metrics.hosts.pandas_columns import describe_dtype, unwrap
from frame_metrics.source import Array, Column, Key, Keys
from frame_metrics.terms import Term

FRAME_TYPES = (pd.DataFrame,)
_NUMBERS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}


class PandasSource(FrameSource):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(pandas_columns, frame.columns.tolist(), len(frame))
        self.frame = frame
        self._columns: dict[Hashable, Column] = {}
        self._numbers: dict[Hashable, Column] = {}

    def position(self, argument: str, label: Hashable) -> int:
        problems.check_label(argument, label)
        columns = self.frame.columns
        if columns.nlevels > 1 and label not in self.labels and label in columns:
            whole = [name for name in columns if name[0] == label and not any(name[1:])]
            if not whole:
                raise ValueError(
                    f"{argument}: {label!r} is ambiguous, as it is only part of a column's label. "
                    f"Pass the whole tuple, such as {columns[columns.get_loc(label)][0]!r}."
                )
            label = whole[0]
        return super().position(argument, label)

    def column(self, label: Hashable, argument: str = "") -> Column:
        if label not in self._columns:
            in_index = label is not None and label in self.frame.index.names
            if in_index and label not in self.labels:
                values: Any = self._index_level(argument, label)
            else:
                position = self.position(argument, label)
                values = self.frame[self.labels[position]]
                if values.ndim > 1:
                    values = self.frame.iloc[:, position]
                if in_index and not self._index_level(argument, label).equals(pd.Index(values)):
                    raise problems.ambiguous(argument, label, "both a column and an index level")
            self._columns[label] = _dense(values)
        return self._columns[label]

    def has(self, label: Hashable) -> bool:
        return label in self.frame.columns or label in self.frame.index.names

    def _index_level(self, argument: str, level: Any) -> Any:
        if list(self.frame.index.names).count(level) > 1:
            raise problems.ambiguous(argument, level, "more than one index level")
        return self.frame.index.get_level_values(level)

    def check_numbers(self, argument: str, label: Hashable) -> None:
        column = self.column(label, argument)
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = np.asarray(column)
        dtype = column.dtype
        if not (dtype.kind in "biuf" or pandas_columns.is_numeric(column)):
            values = np.asarray(column[~pd.isna(column)], dtype=object)
            if not len(values):
                column = np.full(self.rows, np.nan)
            elif not types.is_object_dtype(dtype):
                raise problems.not_numbers(argument, label, describe_dtype(dtype), values)
            elif (odd := _first_non_number(values)) is not None:
                kind = "text" if isinstance(odd, str) else f"{type(odd).__name__} objects"
                texts = (value for value in values if isinstance(value, type(odd)))
                raise problems.not_numbers(argument, label, kind, texts)
        self._numbers[label] = column

    def number_column(self, label: Hashable) -> Column:
        return self._numbers[label]

    def resolve_key(self, argument: str, spec: Any) -> Keys:
        if isinstance(spec, pd.Grouper):
            return (self.shared_key((pd.Grouper, repr(spec)), self._grouper_key(argument, spec)),)
        if isinstance(spec, pd.Series | pd.Index):
            name = "key" if spec.name is None else spec.name
            key = self.add_key(name, _dense(self._aligned(argument, spec)), spec)
            return (self.shared_key((pd.Series, id(spec)), key),)
        self.column(problems.check_label(argument, spec), argument)
        return (self.named_key(spec),)

    def _aligned(self, argument: str, key: Any) -> Any:
        index = self.frame.index
        if isinstance(key, pd.Index):
            if len(key) == self.rows:
                return key.to_flat_index()
        elif key.index.equals(index):
            return key
        elif key.index.is_unique and index.isin(key.index).all():
            return key.reindex(index)
        raise ValueError(
            f"{argument}: the {type(key).__name__} {key.name!r} does not line up with the frame's "
            "rows. Derive it from this frame, or join it on as a column and pass its name."
        )

    def _grouper_key(self, argument: str, grouper: Any) -> Key:
        if grouper.key is not None:
            name, column = grouper.key, self.column(grouper.key, argument)
        else:
            index = self.frame.index
            level = 0 if grouper.level is None else grouper.level
            if level not in index.names and level not in range(-index.nlevels, index.nlevels):
                raise problems.no_column(argument, level, list(index.names))
            values = self._index_level(argument, level)
            name, column = "key" if values.name is None else values.name, _dense(values)
        if grouper.freq is None:
            return self.add_key(name, column, grouper)
        if column.dtype.kind not in "mM" and not isinstance(column.dtype, pd.PeriodDtype):
            raise problems.not_times(argument, name, describe_dtype(column.dtype))
        # pandas bins only the distinct times, in order. Rows keep their place, and NaT its group.
        codes, times = pd.factorize(column, sort=True)
        binner = copy.copy(grouper)
        binner.key, binner.level = "time", None
        bins = times
        if len(times):
            sizes = pd.DataFrame({"time": times}).groupby(binner).size()
            bins = unwrap(sizes.index.repeat(sizes.to_numpy()))
        return self.add_key(name, pandas_columns.take(bins, codes), grouper)

    def with_columns(self, columns: dict[str, Term]) -> Any:
        values = self.evaluate(list(columns.values()))
        frame, labels = self.frame, self.frame.columns
        added = pd.DataFrame(dict(enumerate(values)), frame.index, copy=False)
        added.columns = pd.Index(list(columns), name=labels.name)
        if labels.nlevels > 1:
            padded = [(name, *[""] * (labels.nlevels - 1)) for name in columns]
            added.columns = pd.MultiIndex.from_tuples(padded, names=labels.names)
        added.attrs = frame.attrs
        return pd.concat([frame, added], axis=1)

    def filter(self, keep: Array) -> Any:
        return self.frame[keep]


def _first_non_number(values: Array) -> object:
    if types.infer_dtype(values) in _NUMBERS:
        return None
    return next((v for v in values if not isinstance(v, Real | Decimal | np.bool_)), None)


def _dense(values: Any) -> Column:
    column = unwrap(values)
    return np.asarray(column) if isinstance(column.dtype, pd.SparseDtype) else column
