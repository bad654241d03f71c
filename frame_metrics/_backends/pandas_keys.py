"""This module factorizes a pandas column of keys, which gives each row a group id."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from frame_metrics._groups.columns import Codes, Labels
from frame_metrics._groups.integers import factorize_integers
from frame_metrics._groups.memory_layout import Chunk, is_fragmented
from frame_metrics._groups.text_order import text_order
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column


def factorize(column: Column) -> Codes:
    if isinstance(column, pd.Categorical):
        return _factorize_categories(column)
    if (chunks := integer_chunks(column)) is not None:
        return factorize_integers(chunks, column[:0])
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        return _factorize_arrow(column)
    return _factorize_by_hashing(column)


def order_of_texts(
    column: Column, positions_of: Callable[[list[Chunk]], Array] | None = None
) -> Array:
    """Returns the positions that sort an Arrow column of distinct texts, with null last."""
    if len(column) <= THRESHOLDS.sorted_texts:
        return np.asarray(pc.array_sort_indices(_arrow(column).combine_chunks())).view(np.intp)
    texts = _arrow(column).cast("large_binary").combine_chunks()
    _, offsets, content = texts.buffers()
    order = text_order(
        np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset),
        np.frombuffer(content or b"", np.uint8),
    )
    return order[np.asarray(texts.is_null())[order].argsort(kind="stable")]


def integer_chunks(column: Column) -> list[Array] | None:
    if isinstance(column, np.ndarray):
        return [column] if column.dtype.kind in "biu" else None
    is_times = isinstance(column, pd.arrays.DatetimeArray)
    if not (is_times or column.dtype.kind in "iu") or column.isna().any():
        return None
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        return [chunk.to_numpy() for chunk in joined_if_fragmented(column).chunks]
    return [column.view("i8") if is_times else column.to_numpy(column.dtype.numpy_dtype)]


def _arrow(column: Column) -> Any:
    return column.__arrow_array__()


def joined_if_fragmented(column: Column) -> Any:
    """Returns the Arrow array in a column, with many short chunks joined into one."""
    values = _arrow(column)
    is_short = is_fragmented(values.num_chunks, len(values))
    return pa.table([values], [""]).combine_chunks()[0] if is_short else values


def _factorize_categories(column: Column) -> Codes:
    size = len(column.categories)
    labels = (Labels(column, np.append(np.arange(size), -1), are_integers=True),)
    if len(column) and column.codes.min() < 0:
        return Codes(column.codes, size + 1, labels, -1, np.roll(np.arange(size + 1), 1))
    return Codes(column.codes, size + 1, labels)


def _factorize_by_hashing(column: Column) -> Codes:
    codes, distinct = pd.factorize(column, size_hint=1 << 16 if len(column) > 1 << 16 else None)
    distinct = distinct.astype(column.dtype, copy=False)
    ranks, examples = _ranks(distinct)
    table = np.append(len(examples), ranks)  # pandas gives a null the code -1.
    return Codes(codes, len(examples) + 1, (Labels(distinct, np.append(examples, -1)),), -1, table)


def _ranks(distinct: Column) -> tuple[Array, Array]:
    """Returns each value's rank, with NaN ranked last, and the position of a value of each rank."""
    if distinct.dtype.kind == "f":
        # Arrow hashes 0.0 and -0.0 apart, and it and nullable floats can hold NaN as a value.
        values: Array = np.asarray(pd.array(distinct).to_numpy(float, na_value=np.nan))
        known, examples, ranks = np.unique(values, return_index=True, return_inverse=True)
        return ranks, examples[~np.isnan(known)]
    order = _sort_order(distinct)
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    return ranks, order


def _factorize_arrow(column: Column) -> Codes:
    values = _arrow(column)
    if pa.types.is_nested(values.type):
        raise TypeError("it holds nested values")
    if pa.types.is_dictionary(values.type) or pa.types.is_string_view(values.type):
        # A dictionary can repeat a value, and Arrow can neither sort nor pick from these types.
        plain = getattr(values.type, "value_type", pa.large_string())
        codes = factorize(pd.arrays.ArrowExtensionArray(values.cast(plain)))
        [labels] = codes.labels
        if pa.types.is_dictionary(values.type):
            examples = np.full(codes.size, -1)
            examples[codes.ids()] = np.arange(len(column))
            labels = Labels(column, examples)
        return Codes(codes.values, codes.size, (labels,), codes.offset, codes.table)
    return _factorize_by_hashing(column)


def _sort_order(distinct: Column) -> Array:
    """Returns the positions that sort distinct values, even if their types are mixed."""
    is_arrow = isinstance(distinct, pd.arrays.ArrowExtensionArray)
    if is_arrow and types.is_string_dtype(distinct.dtype):
        return order_of_texts(distinct)
    if not types.is_object_dtype(distinct.dtype):
        return np.asarray(distinct.argsort())
    values = distinct.tolist()
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        order = sorted(range(len(values)), key=lambda i: _mixed_order(values[i]))
    return np.array(order, dtype=np.intp)


def _mixed_order(value: Any) -> tuple[str, Any]:
    """Returns a sort key that puts numbers first, as pandas does, then each other type by text."""
    return ("", value) if types.is_number(value) else (type(value).__name__, str(value))
