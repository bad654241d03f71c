"""The `Host` for pandas. A column is a NumPy array or an extension array."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from frame_metrics.engines.blocks import in_parts
from frame_metrics.engines.grouping import Coded
from frame_metrics.engines.integer_keys import code_integers
from frame_metrics.problems import not_times
from frame_metrics.source import Array, Column, TimeKind

PIECE_ROWS = 1 << 17


def unwrap(values: Any) -> Column:
    """The array in a Series or an Index."""
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "mM"
    return values.to_numpy() if plain else values.array


def _series(values: Column) -> Any:
    return pd.Series(values, dtype=values.dtype, copy=False)  # The dtype stops inference.


def column(values: Array) -> Column:
    return values


def texts(labels: Sequence[Hashable], codes: Array) -> Column:
    return take(unwrap(pd.Series(labels)), codes)


def nullable_integers(values: Array) -> Column:
    return pd.array(values, dtype="Int64")


def to_list(column: Column) -> list[Any]:
    values: list[Any] = _series(column).tolist()
    for row in np.flatnonzero(pd.isna(column)):
        values[row] = None
    return values


def is_numeric(column: Column) -> bool:
    if types.is_object_dtype(column.dtype):
        kinds = ("integer", "floating", "mixed-integer-float", "decimal")
        return types.infer_dtype(column) in kinds
    return types.is_numeric_dtype(column.dtype) and column.dtype.kind not in "bc"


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
    """Several times faster than Arrow's own conversion, which branches on every row."""
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    array = array.cast("float64", safe=False)
    values = np.frombuffer(array.buffers()[1], float, len(array), 8 * array.offset)
    if array.null_count:
        values = values.copy()
        values[np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))] = np.nan
    return values


def describe_dtype(dtype: Any) -> str:
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "dates"
    return "text" if types.is_string_dtype(dtype) else f"{dtype} values"


def time_kind(argument: str, label: Hashable, column: Column) -> TimeKind:
    if is_numeric(column):
        return "numbers"
    if isinstance(column.dtype, pd.PeriodDtype):
        return "dates"
    if types.is_object_dtype(column.dtype) and types.infer_dtype(column) in ("date", "datetime"):
        column = column[~pd.isna(column)]
    elif column.dtype.kind != "M":
        raise not_times(argument, label, describe_dtype(column.dtype))
    zone = getattr(getattr(column.dtype, "pyarrow_dtype", None), "tz", None)
    return "zoned times" if zone or pd.DatetimeIndex(column[:1]).tz else "dates"


def times(column: Column, local: bool = False) -> Array:
    """Numbers or datetime64: in UTC, or with `local`, as the clock on the wall showed."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return column
    if is_numeric(column):
        return numbers(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.to_timestamp()
    index = pd.DatetimeIndex(column)
    if index.tz is not None:
        index = index.tz_localize(None) if local else index.tz_convert(None)
    return index.to_numpy()


def code(column: Column) -> Coded:
    dtype = column.dtype
    if isinstance(column, np.ndarray):
        if dtype.kind in "biu":
            return code_integers(column, np.asarray, np.asarray)
    elif isinstance(dtype, pd.CategoricalDtype):
        return _code_categories(column.codes, dtype)
    elif (as_array := _as_integers(column)) and not column.isna().any():
        return code_integers(column, as_array, lambda values: pd.array(values, dtype=dtype))
    elif _is_arrow(column) and len(column) > 4 * PIECE_ROWS:
        return _code_in_pieces(column)
    return _code_by_hashing(column)


def _code_by_hashing(column: Column) -> Coded:
    codes, distinct = pd.factorize(column, size_hint=1 << 16 if len(column) > 1 << 16 else None)
    distinct = distinct.astype(column.dtype, copy=False)
    order = _sort_order(distinct)
    # Nullable floats can hold a NaN that pandas does not call missing.
    if column.dtype.kind == "f":
        order = order[~np.isnan(numbers(distinct))[order]]
    ranks = np.full(len(distinct) + 1, len(order))  # A null's code of -1 takes the last.
    ranks[order] = np.arange(len(order))
    order = np.append(order, -1)
    coded = Coded(len(order), ranks.__getitem__, lambda used: [take(distinct, order[used])])
    return coded.spread(codes, len(ranks))


def _code_categories(codes: Array, dtype: Any) -> Coded:
    null = len(dtype.categories)
    if len(codes) and codes.min() < 0:
        codes = np.where(codes < 0, codes.dtype.type(null), codes)
    return Coded(
        null + 1,
        lambda block: codes[block].astype(np.intp),
        lambda used: [pd.Categorical.from_codes(np.where(used == null, -1, used), dtype=dtype)],
    )


def _as_integers(column: Column) -> Callable[[Column], Array] | None:
    """What gives the integers that this kind of extension array is made of."""
    if isinstance(column, pd.arrays.DatetimeArray):
        return lambda times: times.view("i8")
    if column.dtype.kind in "iu":
        return lambda values: values.to_numpy(values.dtype.numpy_dtype)
    return None


def _code_in_pieces(column: Column) -> Coded:
    """Arrow hashes without the interpreter's lock, so two threads can share the pieces."""
    codes: Array = np.empty(len(column), np.int32 if len(column) < 1 << 30 else np.int64)

    def factorize(part: slice) -> list[tuple[slice, Column]]:
        pieces, start, rows = [], part.start, PIECE_ROWS
        while start < part.stop:
            piece = slice(start, min(start + rows, part.stop))
            codes[piece], distinct = column[piece].factorize()
            pieces.append((piece, distinct.astype(column.dtype, copy=False)))
            # Each piece's keys are hashed again below, so they should be few beside its rows.
            start, rows = piece.stop, max(rows, 64 * len(distinct))
        return pieces

    examples: list[Column | int] = []
    count = 0
    for part in in_parts(len(column), factorize):
        for piece, distinct in part:
            examples += [1, distinct]  # A null first, for the code -1.
            codes[piece] += count + 1
            count += 1 + len(distinct)
    return _code_by_hashing(stack(examples)).spread(codes, count)


def _sort_order(distinct: Column) -> Array:
    if not types.is_object_dtype(distinct.dtype):
        if getattr(getattr(distinct.dtype, "pyarrow_dtype", None), "value_type", None):
            return _sort_order(distinct.to_numpy(object))  # Arrow cannot sort dictionaries.
        return np.asarray(distinct.argsort())
    values = distinct.tolist()
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        order = sorted(range(len(values)), key=lambda i: _mixed_order(values[i]))
    return np.array(order, dtype=np.intp)


def _mixed_order(value: Any) -> tuple[str, Any]:
    """Numbers first, as pandas has them; then each other type by its text."""
    return ("", value) if types.is_number(value) else (type(value).__name__, str(value))


def compares_quickly(column: Column) -> bool:
    return (
        not types.is_object_dtype(column.dtype) and getattr(column.dtype, "storage", "") != "python"
    )


def differences(a: Column, b: Column) -> Array:
    """A null may be said to differ from another."""
    differs = a.codes != b.codes if isinstance(a.dtype, pd.CategoricalDtype) else a != b
    return np.flatnonzero(
        differs if isinstance(differs, np.ndarray) else differs.to_numpy(bool, na_value=True)
    )


def take(column: Column, rows: Array) -> Column:
    """Row -1 is a null."""
    if not len(rows) or rows.min() >= 0:
        return column.take(rows)
    return pd.api.extensions.take(column, rows, allow_fill=True)


def stack(parts: Sequence[Column | int]) -> Column:
    """The columns end to end, where an integer stands for that many nulls."""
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
