"""This module is the `Backend` for pandas. A column is a NumPy array or an extension array.

The protocol in `_groups/columns.py` says what each function does.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from frame_metrics._backends.pandas_keys import factorize as factorize
from frame_metrics._backends.pandas_keys import integer_chunks as integer_chunks
from frame_metrics._backends.pandas_keys import joined_if_fragmented
from frame_metrics._backends.pandas_keys import order_of_texts as order_of_texts
from frame_metrics._groups.bins import as_positions
from frame_metrics._groups.columns import TypedValues, ValueKind
from frame_metrics._groups.memory_layout import Chunk, array_chunk, arrow_chunks
from frame_metrics._messages import not_times
from frame_metrics._typing import Array, Column, TimeKind

_TIMES = ("date", "datetime")
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def unwrap(values: Any) -> Column:
    """Returns the array inside a Series or an Index."""
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "mM"
    return values.to_numpy() if plain else values.array


def _series(values: Column) -> Any:
    return pd.Series(values, dtype=values.dtype, copy=False)  # The dtype stops inference.


def column(values: Array) -> Column:
    return values


def texts(labels: Sequence[Hashable], positions: Array) -> Column:
    return take(unwrap(pd.Series(labels)), positions)


def nullable_integers(values: Array) -> Column:
    return pd.array(values, dtype="Int64")


def intervals(edges: Sequence[float], bins: Array) -> Column:
    ranges = pd.CategoricalDtype(pd.IntervalIndex.from_breaks(list(edges)), ordered=True)
    return pd.Categorical.from_codes(as_positions(bins), dtype=ranges)


def from_integers(values: Array, like: Column) -> Column:
    if isinstance(like, np.ndarray):
        return values.astype(like.dtype, copy=False)
    if isinstance(like, pd.Categorical):
        return pd.Categorical.from_codes(values, dtype=like.dtype)
    return pd.array(values, dtype=like.dtype)


def from_times(times: Array, like: Column | None, local: bool) -> Column:
    if times.dtype.kind == "m":
        return pd.TimedeltaIndex(times).array
    index = pd.DatetimeIndex(times)
    if like is not None and (zone := _zone(like)) is not None:
        if local:
            first = np.ones(len(index), bool)
            index = index.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")
        else:
            index = index.tz_localize("UTC").tz_convert(zone)
    if isinstance(like, pd.arrays.DatetimeArray):
        index = index.as_unit(like.unit)
    return index.array


def are_equal(a: Column, b: Column) -> bool:
    # Most columns that differ do so early, so the first rows are compared first.
    return all(_series(a[part]).equals(_series(b[part])) for part in (slice(100), slice(None)))


def to_list(column: Column) -> list[Any]:
    values: list[Any] = _series(column).tolist()
    for row in np.flatnonzero(pd.isna(column)):
        values[row] = None
    return values


def typed(column: Column) -> TypedValues:
    is_known = ~np.asarray(pd.isna(column))
    known = column[is_known]
    if isinstance(known, pd.Categorical):
        kind, _, values = typed(unwrap(known.categories))
        return TypedValues(kind, is_known, values[known.codes])
    inferred = types.infer_dtype(known) if types.is_object_dtype(known.dtype) else ""
    if known.dtype.kind == "M" or inferred in _TIMES:
        return TypedValues(
            "dates" if _zone(known) is None else "zoned times", is_known, times(known)
        )
    if known.dtype.kind == "m" or inferred == "timedelta":
        return TypedValues("durations", is_known, pd.TimedeltaIndex(known).to_numpy())
    if known.dtype.kind in "biuf":
        values = np.asarray(known, getattr(known.dtype, "numpy_dtype", None))
        is_known[is_known] = is_number = values == values  # NaN can hide in a nullable column.
        return TypedValues("numbers", is_known, values[is_number])
    values = np.asarray(known, object)
    plain: ValueKind = "text" if types.infer_dtype(values) == "string" else "objects"
    return TypedValues("numbers" if is_numeric(known) else plain, is_known, values)


def is_numeric(column: Column) -> bool:
    if types.is_object_dtype(column.dtype):
        kinds = ("integer", "floating", "mixed-integer-float", "decimal")
        return types.infer_dtype(column) in kinds
    return types.is_numeric_dtype(column.dtype) and column.dtype.kind not in "bc"


def is_ordered_category(column: Column) -> bool:
    return isinstance(column, pd.Categorical) and bool(column.ordered)


def holds_durations(column: Column) -> bool:
    return bool(column.dtype.kind == "m")


def _is_arrow(column: Column) -> bool:
    return isinstance(column, pd.arrays.ArrowExtensionArray)


def numbers(column: Column) -> Array:
    if _is_arrow(column) and column.dtype.kind in "iuf" and len(column):
        return _arrow_numbers(column.__arrow_array__())
    if not isinstance(column, np.ndarray):
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    if column.dtype.kind == "O":
        column = np.where(pd.isna(column), np.nan, column)
    return np.asarray(column, dtype=float)


def _arrow_numbers(chunks: Any) -> Array:
    """Returns Arrow's numbers as floats, with NaN for null.

    Arrow's own conversion branches on every row, and is several times slower.
    """
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    array = array.cast("float64", safe=False)
    values = np.frombuffer(array.buffers()[1], float, len(array), 8 * array.offset)
    if array.null_count:
        values = values.copy()
        values[np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))] = np.nan
    return values


def describe_dtype(dtype: Any) -> str:
    """Returns what an error message calls the values of this type."""
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "dates"
    if dtype.kind == "m":
        return "durations"
    return "text" if types.is_string_dtype(dtype) else f"{dtype} values"


def time_kind(argument: str, label: Hashable, column: Column) -> TimeKind:
    if is_numeric(column):
        return "numbers"
    if isinstance(column.dtype, pd.PeriodDtype):
        return "dates"
    is_object = types.is_object_dtype(column.dtype)
    if column.dtype.kind != "M" and not (is_object and types.infer_dtype(column) in _TIMES):
        raise not_times(argument, label, describe_dtype(column.dtype))
    return "dates" if _zone(column) is None else "zoned times"


def _zone(column: Column) -> Any:
    if types.is_object_dtype(column.dtype):
        return next((getattr(time, "tzinfo", None) for time in column if pd.notna(time)), None)
    return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None)


def times(column: Column, local: bool = False) -> Array:
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return column
    if is_numeric(column):
        return numbers(column)
    if holds_durations(column):
        return pd.TimedeltaIndex(column).to_numpy()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.to_timestamp()
    if types.is_object_dtype(column.dtype) and (zone := _zone(column)) is not None:
        column = pd.to_datetime(column, utc=True).tz_convert(zone)  # Their offsets may differ.
    index = pd.DatetimeIndex(column)
    if index.tz is not None:
        index = index.tz_localize(None) if local else index.tz_convert(None)
    return index.to_numpy()


def chunks(column: Column) -> list[Chunk] | None:
    if _is_arrow(column):
        values = joined_if_fragmented(column)
        # pyarrow cannot pick rows out of string views, so `factorize` converts them.
        return None if str(values.type) == "string_view" else arrow_chunks(values)
    if isinstance(column, np.ndarray):
        chunk = array_chunk(column)
    elif isinstance(column, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        chunk = array_chunk(np.asarray(column.view("i8")))
    elif isinstance(column, _MASKED):
        # pandas has no public way to a nullable array's values that does not copy them.
        masked: Any = column
        chunk = array_chunk(masked._data, masked._mask if masked._mask.any() else None)
    else:
        return None
    return None if chunk is None else [chunk]


def compares_quickly(column: Column) -> bool:
    if _is_arrow(column):
        return column.dtype.kind != "O" or isinstance(column.dtype, pd.StringDtype)
    is_python = (
        types.is_object_dtype(column.dtype) or getattr(column.dtype, "storage", "") == "python"
    )
    return not is_python


def differences(a: Column, b: Column) -> Array:
    differs = a.codes != b.codes if isinstance(a.dtype, pd.CategoricalDtype) else a != b
    return np.flatnonzero(
        differs if isinstance(differs, np.ndarray) else differs.to_numpy(bool, na_value=True)
    )


def take(column: Column, rows: Array) -> Column:
    if not len(rows) or rows.min() >= 0:
        return column.take(rows)
    return pd.api.extensions.take(column, rows, allow_fill=True)


def extended(column: Column | None, values: Sequence[Any]) -> Column:
    added = pd.Series(values, dtype=object)
    is_whole = types.infer_dtype(added) in ("integer", "boolean") and added.hasnans
    added = added.convert_dtypes() if is_whole else pd.Series(values)
    if column is None:
        return unwrap(added)
    if isinstance(column, pd.Categorical):
        column = column.add_categories(
            pd.Index(added.dropna()).unique().difference(column.categories)
        )
    with suppress(TypeError, ValueError, OverflowError):
        if to_list(same := unwrap(added.astype(column.dtype))) == list(values):
            return stack([column, same])
    return stack([column, unwrap(added)])


def stack(parts: Sequence[Column | int]) -> Column:
    columns = [part for part in parts if not isinstance(part, int)]
    joined = unwrap(pd.concat([_series(part) for part in columns], ignore_index=True))
    # Each of Dask's partitions can have categories of its own, which concat would drop.
    if isinstance(columns[0], pd.Categorical) and not isinstance(joined, pd.Categorical):
        joined = pd.Categorical(joined)
    if not any(isinstance(part, int) for part in parts):
        return joined
    if isinstance(joined, np.ndarray) and joined.dtype.kind in "biu":
        joined = pd.array(joined)
    lengths = [part if isinstance(part, int) else len(part) for part in parts]
    given = np.repeat([not isinstance(part, int) for part in parts], lengths)
    return take(joined, np.where(given, given.cumsum() - 1, -1))


def frame(columns: dict[Hashable, Column]) -> Any:
    arrays = (_series(c) if types.is_object_dtype(c.dtype) else c for c in columns.values())
    return pd.DataFrame(dict(zip(columns, arrays, strict=True)), copy=False)


def time_frame(name: Hashable, times: Column) -> Any:
    """Returns a frame of times alone. They are its index, where any `Grouper` finds them."""
    index = pd.Index(times, name=name, copy=False)
    return pd.DataFrame({name: index}, index, copy=False)
