"""Codes a pandas column of keys."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from pandas.api import types

from frame_metrics._groups.columns import Codes, Labels
from frame_metrics._groups.integers import code_integers
from frame_metrics._groups.memory_layout import Chunk, arrow_chunks
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column


def code(column: Column) -> Codes:
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "biu":
            return code_integers([column], column[:0])
        return _code_by_hashing(column)
    if isinstance(column, pd.Categorical):
        return _code_categories(column)
    if (chunks := integer_chunks(column)) is not None:
        return code_integers(chunks, column[:0])
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        return _code_arrow(column)
    return _code_by_hashing(column)


def sorted_texts(column: Column) -> list[Chunk]:
    """Of an Arrow column, with null last. polars sorts as Arrow does, and faster."""
    return arrow_chunks(pl.Series(_arrow(column)).sort(nulls_last=True)) or []


def _is_arrow_text(column: Column) -> bool:
    is_arrow = isinstance(column, pd.arrays.ArrowExtensionArray)
    return is_arrow and types.is_string_dtype(column.dtype)


def integer_chunks(column: Column) -> list[Array] | None:
    """What an extension array with no nulls is made of, if that is integers."""
    is_times = isinstance(column, pd.arrays.DatetimeArray)
    if not (is_times or column.dtype.kind in "iu") or column.isna().any():
        return None
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        return [chunk.to_numpy() for chunk in _arrow(column).chunks]
    return [column.view("i8") if is_times else column.to_numpy(column.dtype.numpy_dtype)]


def _arrow(column: Column) -> Any:
    return column.__arrow_array__()


def _code_categories(column: Column) -> Codes:
    size = len(column.categories)
    labels = (Labels(column, np.append(np.arange(size), -1), are_integers=True),)
    if len(column) and column.codes.min() < 0:
        return Codes(column.codes, size + 1, labels, -1, np.roll(np.arange(size + 1), 1))
    return Codes(column.codes, size + 1, labels)


def _code_by_hashing(column: Column) -> Codes:
    codes, distinct = pd.factorize(column, size_hint=1 << 16 if len(column) > 1 << 16 else None)
    distinct = distinct.astype(column.dtype, copy=False)
    ranks, examples = _ranks(distinct)
    table = np.append(len(examples), ranks)  # A null's code is -1.
    return Codes(codes, len(examples) + 1, (Labels(distinct, np.append(examples, -1)),), -1, table)


def _ranks(distinct: Column) -> tuple[Array, Array]:
    """Each value's rank, with NaN after the last, and a value's position for each rank."""
    if distinct.dtype.kind == "f":
        # Arrow hashes 0.0 and -0.0 apart, and it and nullable floats can hold NaN as a value.
        values: Array = np.asarray(pd.array(distinct).to_numpy(float, na_value=np.nan))
        known, examples, ranks = np.unique(values, return_index=True, return_inverse=True)
        return ranks, examples[~np.isnan(known)]
    order = _sort_order(distinct)
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    return ranks, order


def _code_arrow(column: Column) -> Codes:
    import pyarrow as pa

    values = _arrow(column)
    if pa.types.is_nested(values.type):
        raise TypeError("it holds nested values")
    if pa.types.is_dictionary(values.type) or pa.types.is_string_view(values.type):
        # A dictionary can repeat a value, and Arrow can neither sort nor pick from these types.
        plain = getattr(values.type, "value_type", pa.large_string())
        codes = code(pd.arrays.ArrowExtensionArray(values.cast(plain)))
        [labels] = codes.labels
        if pa.types.is_dictionary(values.type):
            examples = np.full(codes.size, -1)
            examples[codes.slots()] = np.arange(len(column))
            labels = Labels(column, examples)
        return Codes(codes.values, codes.size, (labels,), codes.offset, codes.table)
    return _code_by_hashing(column)


def _sort_order(distinct: Column) -> Array:
    if _is_arrow_text(distinct) and len(distinct) > THRESHOLDS.sorted_texts:
        # In the same order as Arrow would, and several times faster.
        return np.asarray(pl.Series(_arrow(distinct)).arg_sort().to_numpy(), np.intp)
    if not types.is_object_dtype(distinct.dtype):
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
