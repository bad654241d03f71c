"""The `Host` for polars. A column is a Series."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import polars as pl

from frame_metrics.engines.blocks import blocks
from frame_metrics.engines.grouping import Coded, code_by_rank
from frame_metrics.engines.integer_keys import code_integers
from frame_metrics.problems import not_times
from frame_metrics.source import Array, Column, TimeKind

_NUMPY_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_MADE_OF_INTEGERS = (*_NUMPY_INTEGERS, pl.Boolean, pl.Date, pl.Datetime)
# Below this, a dict codes text in less time than polars takes to plan its queries.
FEWEST_HASHED_ROWS = 1 << 14
_SAMPLE_STEP = 31


def column(values: Array) -> Column:
    return pl.Series("", values, nan_to_null=values.dtype.kind == "f")


def texts(labels: Sequence[Hashable], codes: Array) -> Column:
    return pl.Series("", labels, pl.String)[codes]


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


def _code_in_numpy(column: pl.Series) -> Coded | None:
    dtype = column.dtype
    if dtype in (pl.Categorical, pl.Enum):
        return _code_by_example(column, column.to_physical())
    if column.has_nulls() or dtype not in _MADE_OF_INTEGERS:
        return None
    physical = column.to_physical() if dtype.is_temporal() else column
    return code_integers(physical.to_numpy(), lambda values: pl.Series("", values, dtype))


def _code_by_example(column: pl.Series, physical: Any) -> Coded:
    """From small integers in any order: a row is found for each, and polars sorts those rows."""
    size = (physical.max() or 0) + 1
    if physical.has_nulls():
        physical, size = physical.cast(pl.UInt32).fill_null(size), size + 1
    codes, example = physical.to_numpy(), np.full(size, -1)
    for block in blocks(len(codes)):
        example[codes[block]] = np.arange(block.start, block.stop)
        if size <= block.stop - block.start and example.min() >= 0:
            break
    present = np.flatnonzero(example >= 0)
    present = present[column[example[present]].arg_sort(nulls_last=True).to_numpy()]
    ranks = np.zeros(size, np.intp)
    ranks[present] = np.arange(len(present))
    return code_by_rank(codes, ranks, lambda used: column[example[present[used]]])


def code(column: Column) -> Coded:
    if coded := _code_in_numpy(column):
        return coded
    if column.dtype == pl.Object:
        raise TypeError("polars cannot compare Python objects")
    if column.dtype == pl.String:
        return _code_text(column)
    rows = (column.fill_nan(None) if column.dtype.is_float() else column).to_frame("key")
    numbered = rows.lazy().unique().drop_nulls().with_row_index("code")
    coding = rows.lazy().join(numbered, on="key", how="left", maintain_order="left").select("code")
    return _code_by_example(rows.to_series(), coding.collect(engine="streaming").to_series())


def _code_text(column: pl.Series) -> Coded:
    if len(column) < FEWEST_HASHED_ROWS:
        values = column.to_list()
        labels = [*sorted(set(values) - {None}), None]
        slot_of = {label: i for i, label in enumerate(labels)}
        slots = np.fromiter(map(slot_of.__getitem__, values), np.intp, len(values))
        return Coded(len(labels), slots.__getitem__, lambda used: [texts(labels, used)])
    # Hashing gains nothing on values that hardly repeat, such as the heads of runs.
    if len(column) < 1 << 20 and column[:2000].n_unique() > 1980:
        return _code_by_example(column, column.rank("dense"))

    def hashed(values: pl.Series, known: pl.Series) -> pl.Series:
        codes = pl.first().cast(pl.Enum(known.drop_nulls()), strict=False).to_physical()
        query = values.to_frame().lazy().select(codes.cast(pl.UInt32))
        return query.collect(engine="streaming").to_series()

    # A sample has most values, which spares a pass over all the rows to list them.
    known = column.gather_every(_SAMPLE_STEP).unique()
    codes = hashed(column, known)
    if codes.null_count() > column.null_count():
        missed = codes.is_null()
        others = column.filter(missed)
        codes = codes.scatter(missed.arg_true(), hashed(others, others.unique()) + len(known))
    return _code_by_example(column, codes)


def changes(column: Column) -> Array | None:
    """Whether each row differs from the one before."""
    if column.dtype == pl.Object:
        return None
    return np.asarray(column[1:].ne_missing(column[:-1]).to_numpy())


def take(column: Column, rows: Array) -> Column:
    return column[rows]


def stack(parts: Sequence[Column | int]) -> Column:
    """The columns end to end, where an integer stands for that many nulls."""
    like = next(part for part in parts if not isinstance(part, int))
    return pl.concat([like.clear(part) if isinstance(part, int) else part for part in parts])


def frame(columns: dict[Hashable, Column]) -> Any:
    return pl.DataFrame([values.alias(name) for name, values in columns.items()])
