"""This module writes single key values as JSON or text, and finds the groups that they name."""

import datetime as dt
import math
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from frame_metrics._backends import pandas_columns
from frame_metrics._checks import check_number
from frame_metrics._groups.calendars import DAY, read_point
from frame_metrics._groups.columns import Backend, TypedValues, microseconds
from frame_metrics._groups.matching import ValueIndex
from frame_metrics._typing import Array, Column

# As Python writes a timedelta, with up to nine decimals.
_DURATION = re.compile(r"(?:(-?\d+) days?, )?(\d+):(\d\d):(\d\d)(?:\.(\d{1,9}))?")


def as_json(backend: Backend, label: Column) -> Any:
    """Returns the one value of this column as JSON can hold it, the same from both backends."""
    [value], values = backend.to_list(label), backend.typed(label).values
    if values.dtype not in ("M8[ns]", "m8[ns]") or not len(values):
        return _plain(value)
    # polars' own Python values stop at microseconds.
    ticks = int(values.view(np.int64)[0])
    if values.dtype.kind == "M":
        return str(pd.Timestamp(ticks, tz=getattr(value, "tzinfo", None)))
    microseconds, nanoseconds = divmod(ticks, 1000)
    text = str(dt.timedelta(microseconds=microseconds))
    return f"{text}{'' if '.' in text else '.000000'}{nanoseconds:03}" if nanoseconds else text


def as_text(backend: Backend, label: Column) -> str:
    """Returns the one value of this column as a reader would write it."""
    return str(as_json(backend, label)).removesuffix(" 00:00:00")


def _plain(value: Any) -> Any:
    """Returns a value as a string, a finite number or None, which JSON can hold."""
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas makes floats of integers that have a gap.
    if isinstance(value, pd.Timedelta):
        value = value.to_pytimedelta()
    is_finite = not isinstance(value, float) or math.isfinite(value)
    return value if isinstance(value, str | int | float | None) and is_finite else str(value)


def find_value(argument: str, name: object, backend: Backend, labels: Column, value: Any) -> Array:
    """Tells which of a key's distinct labels equal this value. Text is read in the key's type."""
    known = backend.typed(labels)
    if value is None:
        return ~known.is_known
    if known.kind == "objects" or not known.is_known.any():
        wanted = _plain(value)
        return np.array([_plain(label) == wanted for label in backend.to_list(labels)], bool)
    try:
        given = _read(value, known)
    except TypeError, ValueError, InvalidOperation:
        raise TypeError(
            f"{argument}: column {name!r} holds {known.kind}, and {value!r} is not one of those. "
            "Give the column the type that the value was taken from."
        ) from None
    if given.kind == "dates" and known.kind == "zoned times":
        known = TypedValues(
            "dates", known.is_known, backend.times(labels, local=True)[known.is_known]
        )
    index = ValueIndex(given)
    found: Array = index.find(known) == 0
    if not found.any() and known.values.dtype in ("M8[ns]", "m8[ns]"):
        # A stored rule may have been written with its nanoseconds cut off.
        coarse = known.values.astype(f"{known.values.dtype.kind}8[us]")
        found = index.find(known._replace(values=coarse)) == 0
    return found


def find_span(argument: str, name: object, backend: Backend, labels: Column, value: Any) -> Array:
    """Tells which labels a value names. A text such as "2024" names every time in its span."""
    if not _are_dates(backend, labels) or _as_period(value) is None:
        return find_value(argument, name, backend, labels, value)
    (start, end), times = time_span(argument, value), microseconds(backend.times(labels, True))
    return np.asarray((start <= times) & (times <= end))


def find_range(argument: str, backend: Backend, labels: Column, first: Any, last: Any) -> Array:
    """Tells which dates, numbers or durations lie from `first` to `last`, both included."""
    times = microseconds(backend.times(labels, local=True))
    if _are_dates(backend, labels):
        low, high = time_span(argument, first)[0], time_span(argument, last)[1]
    elif backend.holds_durations(labels):
        low, high = (_read_duration(end) / pd.Timedelta(1, "us") for end in (first, last))
    else:
        low, high = (check_number(argument, end, -math.inf) for end in (first, last))
    return np.asarray((low <= times) & (times <= high))


def time_span(argument: str, value: Any) -> tuple[float, float]:
    """Returns the first and the last microsecond, on the local clock, that a value names."""
    if (period := _as_period(value)) is not None:
        start, end = (read_point(argument, own.start_time).value for own in (period, period + 1))
        return start, end - 1
    point = read_point(argument, value)
    point.check_suits(argument, "dates")
    return point.value, point.value + (DAY - 1 if type(value) is dt.date else 0)


def _are_dates(backend: Backend, labels: Column) -> bool:
    is_periods = isinstance(labels.dtype, pd.PeriodDtype)
    return is_periods or backend.typed(labels).kind in ("dates", "zoned times")


def _as_period(value: Any) -> pd.Period | None:
    """Returns the period that a value names, or None.

    A text must have no zone and start with its year, as 01/02/2024 could be in either month.
    """
    if isinstance(value, str) and re.fullmatch(r"\d{4}[-\dQ]*([ T][\d:.]+)?", value):
        with suppress(ValueError):
            return pd.Period(value)
    return value if isinstance(value, pd.Period) else None


def _read(value: Any, like: TypedValues) -> TypedValues:
    """Returns the caller's value in the kind of `like`, or raises if it cannot be read so."""
    if like.kind in ("dates", "zoned times"):
        if not isinstance(value, str | dt.date | np.datetime64 | pd.Period):
            raise TypeError
        value = value.start_time if isinstance(value, pd.Period) else pd.Timestamp(value)
        if value.tz is not None and like.kind == "dates":
            raise TypeError
    elif like.kind == "durations":
        value = _read_duration(value)
    elif like.kind == "numbers" and isinstance(value, str):
        value = Decimal(value) if like.values.dtype.kind == "O" else float(value)
    elif like.kind == "numbers" and like.values.dtype.kind == "O" and isinstance(value, float):
        value = Decimal(repr(value))
    given = pandas_columns.typed(pandas_columns.unwrap(pd.Series([value])))
    if given.kind != like.kind and (given.kind, like.kind) != ("dates", "zoned times"):
        raise TypeError
    return given


def _read_duration(value: Any) -> pd.Timedelta:
    if isinstance(value, str) and (parts := _DURATION.fullmatch(value)):
        days, hours, minutes, seconds = (int(part or 0) for part in parts.groups()[:4])
        whole = pd.Timedelta(dt.timedelta(days, seconds, hours=hours, minutes=minutes))
        return whole + pd.Timedelta(int(parts[5].ljust(9, "0")), "ns") if parts[5] else whole
    if not isinstance(value, str | dt.timedelta | np.timedelta64):
        raise TypeError
    return pd.Timedelta(value)
