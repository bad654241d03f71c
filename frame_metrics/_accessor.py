"""This module registers the `.metrics` accessor, which only forwards to the public functions."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import pandas as pd
import polars as pl

from frame_metrics._calls.align.align import align
from frame_metrics._calls.check import check
from frame_metrics._calls.compare import compare
from frame_metrics._calls.errors import errors
from frame_metrics._calls.explain_change import explain_change
from frame_metrics._calls.quantile_eval import quantile_eval
from frame_metrics._calls.regr_eval import regr_eval
from frame_metrics._calls.segments.rules import segment_rows
from frame_metrics._calls.segments.worst_segments import worst_segments
from frame_metrics._expressions import ExprMetrics
from frame_metrics._reporting.plot import plot
from frame_metrics._reporting.report import report

_NOT_A_COLUMN = (
    'df.metrics is the frame_metrics accessor. For a column of that name, use df["metrics"].'
)


class _Forward:
    """This descriptor binds a function to the frame, and keeps its own text for `help`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, accessor: FrameMetrics | None, owner: type) -> Callable[..., Any]:
        if accessor is None:
            return self._function
        return _Bound(self._function, accessor._frame)


class _Bound(partial[Any]):
    """This is a function bound to a frame, in a form that can be pickled.

    A bound method would be pickled as an attribute of the frame, which has none of that name.
    """

    def __init__(self, function: Callable[..., Any], frame: Any) -> None:
        self.__doc__, self.__name__ = function.__doc__, function.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bound, (self.func, *self.args)


class FrameMetrics:
    """This accessor scores its frame: `df.metrics.regr_eval(...)` is `fm.regr_eval(df, ...)`."""

    __slots__ = ("_frame",)

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    align = _Forward(align)
    regr_eval = _Forward(regr_eval)
    errors = _Forward(errors)
    quantile_eval = _Forward(quantile_eval)
    check = _Forward(check)
    compare = _Forward(compare)
    explain_change = _Forward(explain_change)
    worst_segments = _Forward(worst_segments)
    segment_rows = _Forward(segment_rows)
    plot = _Forward(plot)
    report = _Forward(report)

    # On pandas the accessor hides a column named "metrics", so using it as one must raise.
    def _not_a_column(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(_NOT_A_COLUMN)

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _not_a_column
    __getitem__ = __iter__ = __array__ = _not_a_column

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f".metrics has no {name!r}. {_NOT_A_COLUMN}", name=name, obj=self)


class _Namespace:
    """This descriptor makes a new accessor each time that `.metrics` is read.

    The libraries' own registration caches the accessor on the frame, in a reference cycle that
    keeps a large frame alive after `del`.
    """

    def __init__(self, accessor: type) -> None:
        self._accessor = accessor

    def __get__(self, frame: Any, owner: type) -> Any:
        return self._accessor if frame is None else self._accessor(frame)

    def __set__(self, frame: Any, value: object) -> NoReturn:
        raise TypeError(_NOT_A_COLUMN)


def register(backend: Any, accessor: type = FrameMetrics) -> None:
    """Adds `.metrics` to a library's class, with a warning if that replaces another package's."""
    present = getattr(backend, "metrics", accessor)
    if not getattr(present, "__module__", "").startswith("frame_metrics."):
        warnings.warn(
            f"frame_metrics replaces {backend.__name__}.metrics, {present!r}.", stacklevel=2
        )
    backend.metrics = _Namespace(accessor)


for _frame_class in (pd.DataFrame, pl.DataFrame, pl.LazyFrame):
    register(_frame_class)
register(pl.Expr, ExprMetrics)
