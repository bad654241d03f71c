"""This module is the `Backend` for polars. A column is a Series.

The protocol in `_groups/columns.py` says what each function does.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from frame_metrics._backends import pandas_columns
from frame_metrics._groups.bins import as_positions, range_texts
from frame_metrics._groups.columns import Codes, Labels, TypedValues
from frame_metrics._groups.integers import factorize_integers
from frame_metrics._groups.memory_layout import Chunk, arrow_chunks, is_fragmented
from frame_metrics._groups.sampling import KeyKind, factorize_by_sample
from frame_metrics._groups.threads import blocks
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._messages import not_times
from frame_metrics._typing import Array, Column, TimeKind

_NUMPY_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_MADE_OF_INTEGERS = (*_NUMPY_INTEGERS, pl.Boolean, pl.Date, pl.Datetime)
_TEXT = (pl.String, pl.Categorical, pl.Enum)


def column(values: Array) -> Column:
    return pl.Series("", values, nan_to_null=values.dtype.kind == "f")


def texts(labels: Sequence[Hashable], positions: Array) -> Column:
    return take(pl.Series("", labels, pl.String), positions)


def nullable_integers(values: Array) -> Column:
    return column(values).cast(pl.Int64)


def intervals(edges: Sequence[float], bins: Array) -> Column:
    return texts(range_texts(edges), as_positions(bins))


def from_integers(values: Array, like: Column) -> Column:
    integers = pl.Series("", values)
    return integers if integers.dtype == like.dtype else integers.cast(like.dtype)


def from_times(times: Array, like: Column | None, local: bool) -> Column:
    if like is None:
        return pl.Series("", times)
    if local and (zone := getattr(like.dtype, "time_zone", None)):
        # polars cannot move a time that the clock skipped to the next one that it showed.
        zoned = pd.DatetimeIndex([], tz=zone).as_unit("ns" if times.dtype == "M8[ns]" else "us")
        times = pandas_columns.times(pandas_columns.from_times(times, zoned.array, local))
    return pl.Series("", times).cast(like.dtype)


def to_list(column: Column) -> list[Any]:
    values: list[Any] = column.to_list()
    return values


def typed(column: Column) -> TypedValues:
    if column.dtype.is_float():
        column = column.cast(pl.Float64).fill_nan(None)
    is_known, known, dtype = np.ones(len(column), bool), column, column.dtype
    if column.has_nulls():
        is_known, known = column.is_not_null().to_numpy(), column.drop_nulls()
    if dtype in (pl.Date, pl.Datetime):
        return TypedValues(time_kind("", "", known), is_known, times(known))
    if dtype == pl.Duration:
        return TypedValues("durations", is_known, known.to_numpy())
    if dtype in (*_NUMPY_INTEGERS, pl.Float64, pl.Boolean):
        return TypedValues("numbers", is_known, known.to_numpy())
    values = np.fromiter(known.to_list(), object, len(known))
    if dtype.is_numeric():
        return TypedValues("numbers", is_known, values)
    return TypedValues("text" if dtype in _TEXT else "objects", is_known, values)


def is_numeric(column: Column) -> bool:
    return bool(column.dtype.is_numeric())


def is_ordered_category(column: Column) -> bool:
    return isinstance(column.dtype, pl.Enum)


def holds_durations(column: Column) -> bool:
    return isinstance(column.dtype, pl.Duration)


def numbers(column: Column) -> Array:
    if column.dtype != pl.Float64:
        column = column.cast(pl.Float64)
    if column.has_nulls():
        column = column.fill_null(np.nan)  # Several times faster than to_numpy's own filling.
    return np.asarray(column.to_numpy())


def describe_dtype(dtype: pl.DataType) -> str:
    """Returns what an error message calls the values of this type."""
    if dtype in _TEXT:
        return "text"
    if dtype == pl.Duration:
        return "durations"
    return "dates" if dtype in (pl.Date, pl.Datetime) else f"{dtype} values"


def time_kind(argument: str, label: Hashable, column: Column) -> TimeKind:
    if is_numeric(column):
        return "numbers"
    if column.dtype not in (pl.Date, pl.Datetime):
        raise not_times(argument, label, describe_dtype(column.dtype))
    return "zoned times" if getattr(column.dtype, "time_zone", None) else "dates"


def times(column: Column, local: bool = False) -> Array:
    if column.dtype.is_numeric() and column.dtype not in _NUMPY_INTEGERS:
        return numbers(column)
    if local and getattr(column.dtype, "time_zone", None):
        column = column.dt.replace_time_zone(None)
    return np.asarray(column.to_numpy())


def factorize(column: Column) -> Codes:
    dtype = column.dtype
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return _factorize_categories(column)
    if (integers := integer_chunks(column)) is not None:
        return factorize_integers(integers, column)
    if isinstance(dtype, pl.Object):
        raise TypeError("polars cannot compare Python objects")
    if isinstance(dtype, pl.String) and len(column) < THRESHOLDS.sorted_texts:
        return _factorize_few_texts(column.to_list())
    if dtype.is_float():
        column = column.fill_nan(None)
    hashable = KeyKind(lambda keys: keys.hash().to_numpy(), take, differences)
    return factorize_by_sample(column, hashable, factorize) or _factorize_by_sorting(column)


def order_of_texts(column: Column, positions_of: Callable[[list[Chunk]], Array]) -> Array:
    """Returns the positions that sort distinct texts, with null last.

    Sorting the texts and looking them up is several times faster than asking for their order.
    """
    return positions_of(arrow_chunks(column.sort(nulls_last=True)) or [])


def _null_last(codes: Any) -> tuple[Array, int]:
    """Returns small integers with null as the next one up, and a size that they all lie below."""
    size = (codes.max() or 0) + 1
    if codes.has_nulls():
        codes, size = codes.cast(pl.UInt32).fill_null(size), size + 1
    return codes.to_numpy(), size


def _factorize_by_sorting(column: pl.Series) -> Codes:
    ranks, size = _null_last(column.rank("dense"))  # Ranks start at 1, so id 0 has no rows.
    examples = np.full(size, -1)
    examples[ranks] = np.arange(len(ranks))
    return Codes(ranks, size, (Labels(column, examples),))


def _factorize_few_texts(values: list[Any]) -> Codes:
    """Factorizes a short list with a dict, in less time than polars takes to start a query."""
    labels = [*sorted(set(values) - {None}), None]
    id_of = {label: i for i, label in enumerate(labels)}
    ids = np.fromiter(map(id_of.__getitem__, values), np.intp, len(values))
    return Codes(ids, len(labels), (Labels(pl.Series("", labels, pl.String), range(len(labels))),))


def _factorize_categories(column: pl.Series) -> Codes:
    """Factorizes categories by sorting one row of each, as their own integers are in any order."""
    codes, size = _null_last(column.to_physical())
    examples = np.full(size, -1)
    for block in blocks(len(codes)):
        examples[codes[block]] = np.arange(block.start, block.stop)
        if size <= block.stop - block.start and examples.min() >= 0:
            break
    present = np.flatnonzero(examples >= 0)
    ranked = _factorize_by_sorting(column[examples[present]])
    ids = np.zeros(size, np.intp)
    ids[present] = ranked.ids()
    return Codes(codes, ranked.size, ranked.labels, table=ids)


def chunks(column: Column) -> list[Chunk] | None:
    is_plain = isinstance(column.dtype, (*_MADE_OF_INTEGERS, pl.Float32, pl.Float64, pl.String))
    if not is_plain:
        return None
    return arrow_chunks(
        column.rechunk() if is_fragmented(column.n_chunks(), len(column)) else column
    )


def integer_chunks(column: Column) -> list[Array] | None:
    if not isinstance(column.dtype, _MADE_OF_INTEGERS) or column.has_nulls():
        return None
    physical = column.to_physical() if column.dtype.is_temporal() else column
    if is_fragmented(physical.n_chunks(), len(physical)):
        physical = physical.rechunk()
    parts = physical.get_chunks() if physical.n_chunks() > 1 else [physical]
    return [part.to_numpy() for part in parts]


def compares_quickly(column: Column) -> bool:
    return not isinstance(column.dtype, pl.Object)


def differences(a: Column, b: Column) -> Array:
    # Both `ne_missing` and `arg_true` run as queries, whose start would outlast a short column.
    may_be_null = a.has_nulls() or b.has_nulls() or a.dtype.is_nested()
    differs = a.ne_missing(b) if may_be_null else a != b
    if len(differs) < THRESHOLDS.polars_kernel_rows:
        return np.flatnonzero(differs.to_numpy())
    return np.asarray(differs.arg_true().to_numpy(), np.intp)


def take(column: Column, rows: Array) -> Column:
    if rows.dtype.kind == "i" and len(rows) and rows.min() < 0:
        return column.gather(
            pl.Series("", np.where(rows < 0, np.nan, rows), nan_to_null=True).cast(pl.UInt32)
        )
    # polars' own type of index needs no search for negative positions, and no cast.
    return column[pl.Series("", rows.astype(np.uint32, copy=False))]


def extended(column: Column | None, values: Sequence[Any]) -> Column:
    added = pl.Series("", values, strict=False)
    if column is None:
        return added
    if isinstance(column.dtype, pl.Enum):
        known = pl.concat([column.dtype.categories, added.drop_nulls().cast(pl.String)])
        column = column.cast(pl.Enum(known.unique(maintain_order=True)))
    if (same := added.cast(column.dtype, strict=False)).to_list() == list(values):
        added = same
    return pl.concat([own.to_frame("v") for own in (column, added)], how="vertical_relaxed")["v"]


def stack(parts: Sequence[Column | int]) -> Column:
    like = next(part for part in parts if not isinstance(part, int))
    return pl.concat([like.clear(part) if isinstance(part, int) else part for part in parts])


def frame(columns: dict[Hashable, Column]) -> Any:
    return pl.DataFrame([values.alias(name) for name, values in columns.items()])


def time_frame(name: Hashable, times: Column) -> Any:
    return frame({name: times})
