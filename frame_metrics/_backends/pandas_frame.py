"""This module checks and reads a pandas frame."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from frame_metrics import _messages as messages
from frame_metrics._backends import pandas_columns
from frame_metrics._backends.frame import LocalFrame, as_vector
from frame_metrics._backends.pandas_columns import describe_dtype, unwrap
from frame_metrics._checks import check_label, is_array
from frame_metrics._engines.memory import Store
from frame_metrics._engines.rows import MemoryRows, Rows
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.keys import Field
from frame_metrics._typing import Array, Column, KeySpec, TimeKind, ValueSpec

_NUMBERS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
CONVERSIONS = {
    "durations": "column.dt.total_seconds()",
    "dates": '(column - pd.Timestamp("1970-01-01")).dt.total_seconds()',
}


class PandasFrame(LocalFrame):
    """A pandas frame takes labels, index levels, Series, arrays and expressions as fields.

    A field's source is the array of its values.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(pandas_columns, frame.columns.tolist())
        self._frame = frame
        self._labelled: dict[Hashable, Field] = {}
        self._derived: list[Field] = []
        self._numbers: dict[Field, Field] = {}

    def has(self, label: Hashable) -> bool:
        return label in self._frame.columns or label in self._frame.index.names

    def all_labels(self) -> Sequence[Hashable]:
        return [*self.labels, *(name for name in self._frame.index.names if name is not None)]

    def several(self, spec: Any) -> list[Any] | None:
        """Returns an Index as a list of labels, unless it seems to hold a value for each row."""
        is_labels = isinstance(spec, pd.Index) and (
            len(spec) != len(self._frame) or self._has(spec)
        )
        return spec.tolist() if is_labels else None

    def _has(self, labels: pd.Index) -> bool:
        """Tells whether every value of the Index is the label of a column."""
        return 0 < len(labels) <= len(self.labels) and bool(labels.isin(self.labels).all())

    def position(self, argument: str, label: Hashable) -> int:
        """Returns a column's position. In a MultiIndex, "a" also names the column ("a", "")."""
        columns = self._frame.columns
        if columns.nlevels > 1 and label not in self.labels and label in columns:
            whole = [name for name in columns if name[0] == label and not any(name[1:])]
            if not whole:
                raise ValueError(
                    f"{argument}: {label!r} is ambiguous, as it is only part of a column's label. "
                    f"Pass the whole tuple, such as {columns[columns.get_loc(label)][0]!r}."
                )
            label = whole[0]
        return super().position(argument, label)

    def field(self, argument: str, spec: ValueSpec) -> Field:
        if not isinstance(spec, str):
            if hasattr(type(spec), "_eval_expression"):
                spec = self._evaluate(argument, spec)
            if isinstance(spec, pd.DataFrame) and spec.shape[1] == 1:
                spec = spec.iloc[:, 0]
            if isinstance(spec, pd.Series):
                return self._derive(spec.name, self._aligned(argument, spec))
            if isinstance(spec, pd.Index):
                self._check_length(argument, "Index", len(spec))
                return self._derive(spec.name, spec.to_flat_index())
            if is_array(spec):
                is_pandas = isinstance(spec, pd.api.extensions.ExtensionArray)
                values = spec if is_pandas else as_vector(argument, spec)
                self._check_length(argument, "array", len(values))
                return self._derive(None, pd.Series(values, copy=False))
        if check_label(argument, spec) not in self._labelled:
            self._labelled[spec] = _field(spec, self._column(argument, spec))
        return self._labelled[spec]

    def key_fields(self, argument: str, spec: KeySpec) -> list[Field]:
        if isinstance(spec, pd.Grouper):
            return [self._grouper_field(argument, spec)]
        return super().key_fields(argument, spec)

    def _column(self, argument: str, label: Hashable) -> Any:
        """Returns the column or the index level with this label."""
        in_index = label is not None and label in self._frame.index.names
        if in_index and label not in self.labels:
            return self._index_level(argument, label)
        position = self.position(argument, label)
        values = self._frame[self.labels[position]]
        if values.ndim > 1:
            values = self._frame.iloc[:, position]
        if in_index and not self._index_level(argument, label).equals(pd.Index(values)):
            raise messages.ambiguous(argument, label, "both a column and an index level")
        return values

    def _index_level(self, argument: str, level: Any) -> Any:
        if list(self._frame.index.names).count(level) > 1:
            raise messages.ambiguous(argument, level, "more than one index level")
        return self._frame.index.get_level_values(level)

    def _evaluate(self, argument: str, expression: Any) -> Any:
        # pandas' public way, `assign`, would silently spread an aggregate over the rows.
        try:
            values = expression._eval_expression(self._frame)
        except ValueError as error:
            raise ValueError(f"{argument}: the expression {expression} failed. {error}") from error
        if np.ndim(values) == 0:
            fix = "To predict one number everywhere, assign it to a column and pass its name."
            raise messages.aggregates(argument, expression, fix)
        return values

    def _aligned(self, argument: str, values: pd.Series) -> Any:
        """Returns a Series in the order of the frame's index, or raises if that is in doubt."""
        index = self._frame.index
        if values.index.equals(index):
            return values
        # If the frame's index repeats, a Series of its length was most likely meant by position.
        is_doubtful = len(values) == len(index) and not index.is_unique
        if values.index.is_unique and not is_doubtful and index.isin(values.index).all():
            return values.reindex(index)
        cause = "its index does not match the frame's. To go by position, pass its .to_numpy()"
        raise messages.not_lined_up(argument, f"Series {values.name!r}", cause)

    def _check_length(self, argument: str, what: str, length: int) -> None:
        if length != len(self._frame):
            raise messages.wrong_length(argument, what, length, len(self._frame))

    def _derive(self, name: Hashable, values: Any) -> Field:
        """Returns the field for values that were passed in. Equal names and values share one."""
        field = _field("key" if name is None else name, values)
        if name is not None and name in self.labels and self.labels.count(name) == 1:
            self._labelled.setdefault(name, _field(name, self._frame[name]))
        for known in (*self._labelled.values(), *self._derived):
            if known.name == field.name and pandas_columns.are_equal(known.source, field.source):
                return known
        self._derived.append(field)
        return field

    def _grouper_field(self, argument: str, grouper: Any) -> Field:
        """Returns the field that a `Grouper` names or, with `freq`, each row's period in it."""
        if grouper.key is not None:
            field = self.field(argument, grouper.key)
        else:
            index = self._frame.index
            level = 0 if grouper.level is None else grouper.level
            if level not in index.names and level not in range(-index.nlevels, index.nlevels):
                raise messages.no_column(argument, level, list(index.names))
            field = self.field(argument, self._index_level(argument, level))
        if grouper.freq is None:
            return field
        dtype = field.source.dtype
        if dtype.kind not in "mM" and not isinstance(dtype, pd.PeriodDtype):
            raise messages.not_times(argument, field.name, describe_dtype(dtype))
        # pandas bins only the distinct times, in order. Rows keep their place, and NaT its group.
        codes, times = pd.factorize(field.source, sort=True)
        bins = times
        if len(times):
            binner = copy.copy(grouper)
            binner.key = binner.level = None
            sizes = pd.Series(0, pd.Index(times)).groupby(binner).size()
            sizes = sizes[sizes > 0]
            bins = unwrap(sizes.index.repeat(sizes.to_numpy()))
        return self._derive(field.name, pd.Series(pandas_columns.take(bins, codes), copy=False))

    def as_numbers(self, argument: str, field: Field) -> Field:
        if field not in self._numbers:
            column = _as_numbers(argument, field.name, field.source)
            self._numbers[field] = (
                field if column is field.source else replace(field, source=column)
            )
        return self._numbers[field]

    def time_kind(self, argument: str, field: Field) -> TimeKind:
        return pandas_columns.time_kind(argument, field.name, field.source)

    def like(self, field: Field) -> Column:
        return field.source

    def rows(self, needs_sorting: bool = False) -> Rows:
        return self.load()

    def load(self) -> MemoryRows:
        return MemoryRows(Store(self.backend, len(self._frame)), self.inputs)

    def with_columns(self, columns: Mapping[str, Term], check: Callable[[], object] | None) -> Any:
        if check is not None:
            check()
        values = self.load().evaluate(list(columns.values()))
        frame, labels = self._frame, self._frame.columns
        added = pd.DataFrame(dict(enumerate(values)), frame.index, copy=False)
        added.columns = pd.Index(list(columns), name=labels.name)
        if labels.nlevels > 1:
            padded = [(name, *[""] * (labels.nlevels - 1)) for name in columns]
            added.columns = pd.MultiIndex.from_tuples(padded, names=labels.names)
        added.attrs = frame.attrs
        return pd.concat([frame, added], axis=1)

    def filter(self, keep: Callable[[MemoryRows], Array]) -> Any:
        return self._frame[keep(self.load())]


def _field(name: Hashable, values: Any) -> Field:
    """Returns a field for a Series or an Index, in a type that the engines can read."""
    column = unwrap(values)
    if isinstance(column.dtype, pd.SparseDtype):
        column = np.asarray(column)
    if isinstance(column, np.ndarray) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder("="))
    if isinstance(column.dtype, pd.ArrowDtype):
        arrow_type = str(column.dtype.pyarrow_dtype)
        if arrow_type == "halffloat":  # Arrow has few functions for it, and some misread its bits.
            halves = column.__arrow_array__().cast("float32")
            return Field(name, pd.arrays.ArrowExtensionArray(halves), 16)
        if arrow_type.startswith(("binary_view", "extension<arrow.")):
            raise TypeError(
                f"Column {name!r} has the Arrow type {arrow_type}, which pandas cannot sort or "
                "compare. Convert it to text, bytes or numbers."
            )
    return Field(name, column, 8 * column.dtype.itemsize if column.dtype.kind == "f" else 64)


def _as_numbers(argument: str, name: Hashable, column: Column) -> Column:
    """Returns a column that can be read as numbers, or raises an error that says what it holds."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = np.asarray(column)
    if column.dtype.kind in "biuf" or pandas_columns.is_numeric(column):
        return column
    known = column[~pd.isna(column)]
    if not len(known):
        return np.full(len(column), np.nan)
    if not types.is_object_dtype(column.dtype):
        kind = describe_dtype(column.dtype)
        values = np.asarray(known, object)
        raise messages.not_numbers(argument, name, kind, values, CONVERSIONS.get(kind, ""))
    if types.infer_dtype(known) not in _NUMBERS:
        for odd in (value for value in known if not isinstance(value, Real | Decimal | np.bool_)):
            kind = "text" if isinstance(odd, str) else f"{type(odd).__name__} objects"
            alike = (value for value in known if isinstance(value, type(odd)))
            raise messages.not_numbers(argument, name, kind, alike)
    return column
