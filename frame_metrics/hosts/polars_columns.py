"""The `Host` for polars. A column is a Series."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import polars as pl

from frame_metrics.engines.blocks import blocks
from frame_metrics.engines.grouping import Coded
from frame_metrics.engines.integer_keys import code_integers
from frame_metrics.engines.sampling import KeyKind, code_by_sample
from frame_metrics.problems import not_times
from frame_metrics.source import Array, Column, TimeKind

_NUMPY_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_MADE_OF_INTEGERS = (*_NUMPY_INTEGERS, pl.Boolean, pl.Date, pl.Datetime)
_SHORT_ROWS = 1 << 17
FEWEST_SORTED_TEXTS = 1 << 12


def column(values: Array) -> Column:
    return pl.Series("", values, nan_to_null=values.dtype.kind == "f")


def texts(labels: Sequence[Hashable], codes: Array) -> Column:
    return take(pl.Series("", labels, pl.String), codes.astype(np.uint32))


def nullable_integers(values: Array) -> Column:
    return column(values).cast(pl.Int64)


def to_list(column: Column) -> list[Any]:
    values: list[Any] = column.to_list()
    return values


def is_numeric(column: Column) -> bool:
    return bool(column.dtype.is_numeric())


def numbers(column: Column) -> Array:
    if column.dtype != pl.Float64:
        column = column.cast(pl.Float64)
    if column.has_nulls():
        column = column.fill_null(np.nan)  # Several times faster than to_numpy's own filling.
    return np.asarray(column.to_numpy())


def describe_dtype(dtype: pl.DataType) -> str:
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "dates" if dtype in (pl.Date, pl.Datetime) else f"{dtype} values"


def time_kind(argument: str, label: Hashable, column: Column) -> TimeKind:
    if is_numeric(column):
        return "numbers"
    if column.dtype not in (pl.Date, pl.Datetime):
        raise not_times(argument, label, describe_dtype(column.dtype))
    return "zoned times" if getattr(column.dtype, "time_zone", None) else "dates"


def times(column: Column, local: bool = False) -> Array:
    """Numbers or datetime64: in UTC, or with `local`, as the clock on the wall showed."""
    if column.dtype.is_numeric() and column.dtype not in _NUMPY_INTEGERS:
        return numbers(column)
    if local and getattr(column.dtype, "time_zone", None):
        column = column.dt.replace_time_zone(None)
    return np.asarray(column.to_numpy())


def code(column: Column) -> Coded:
    dtype = column.dtype
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return _code_categories(column)
    if isinstance(dtype, _MADE_OF_INTEGERS) and not column.has_nulls():
        physical = column.to_physical() if dtype.is_temporal() else column
        return code_integers(physical, pl.Series.to_numpy, lambda own: pl.Series("", own, dtype))
    if isinstance(dtype, pl.Object):
        raise TypeError("polars cannot compare Python objects")
    if isinstance(dtype, pl.String) and len(column) < FEWEST_SORTED_TEXTS:
        return _code_few_texts(column.to_list())
    if dtype.is_float():
        column = column.fill_nan(None)
    hashable = KeyKind(lambda keys: keys.hash().to_numpy(), take, differences)
    return code_by_sample(column, hashable, code) or _code_by_sorting(column)


def _null_last(codes: Any) -> tuple[Array, int]:
    """Small integers, with the next one for null, and how many that may make."""
    size = (codes.max() or 0) + 1
    if codes.has_nulls():
        codes, size = codes.cast(pl.UInt32).fill_null(size), size + 1
    return codes.to_numpy(), size


def _code_by_sorting(column: pl.Series) -> Coded:
    ranks, size = _null_last(column.rank("dense"))  # They start at 1, so slot 0 stays idle.
    slots, examples = ranks.astype(np.intp), np.empty(size, np.uint32)
    examples[slots] = np.arange(len(slots))
    return Coded(size, slots.__getitem__, lambda used: [take(column, examples[used])])


def _code_few_texts(values: list[Any]) -> Coded:
    """A dict does this in less time than polars takes to start a query."""
    labels = [*sorted(set(values) - {None}), None]
    slot_of = {label: i for i, label in enumerate(labels)}
    slots = np.fromiter(map(slot_of.__getitem__, values), np.intp, len(values))
    return Coded(len(labels), slots.__getitem__, lambda used: [texts(labels, used)])


def _code_categories(column: pl.Series) -> Coded:
    """Their integers are in any order, so a row is found for each and those rows are sorted."""
    codes, size = _null_last(column.to_physical())
    examples = np.full(size, -1)
    for block in blocks(len(codes)):
        examples[codes[block]] = np.arange(block.start, block.stop)
        if size <= block.stop - block.start and examples.min() >= 0:
            break
    present = np.flatnonzero(examples >= 0)
    coded = _code_by_sorting(column[examples[present]])
    positions = np.zeros(size, np.intp)
    positions[present] = np.arange(len(present))
    return coded.spread(positions, len(present)).spread(codes, size) if len(present) else coded


def compares_quickly(column: Column) -> bool:
    return not isinstance(column.dtype, pl.Object)


def differences(a: Column, b: Column) -> Array:
    # Both `ne_missing` and `arg_true` run as queries, whose start would outlast a short column.
    may_be_null = a.has_nulls() or b.has_nulls() or a.dtype.is_nested()
    differs = a.ne_missing(b) if may_be_null else a != b
    if len(differs) < _SHORT_ROWS:
        return np.flatnonzero(differs.to_numpy())
    return np.asarray(differs.arg_true().to_numpy(), np.intp)


def take(column: Column, rows: Array) -> Column:
    # polars' own type of index needs no search for negative positions, and no cast.
    return column[pl.Series("", rows) if rows.dtype == np.uint32 else rows]


def stack(parts: Sequence[Column | int]) -> Column:
    """The columns end to end, where an integer stands for that many nulls."""
    like = next(part for part in parts if not isinstance(part, int))
    return pl.concat([like.clear(part) if isinstance(part, int) else part for part in parts])


def frame(columns: dict[Hashable, Column]) -> Any:
    return pl.DataFrame([values.alias(name) for name, values in columns.items()])
