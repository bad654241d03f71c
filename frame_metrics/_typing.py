"""This module has type aliases, and tells type checkers which kind of frame a call returns."""

from collections.abc import Callable
from typing import (
    Any,
    Concatenate,
    Literal,
    Protocol,
    overload,
)

import pandas as pd
import polars as pl
from numpy.typing import NDArray

type Array = NDArray[Any]
# A backend's own one-dimensional array. Outside the backends it is only sliced and measured.
type Column = Any
type TimeKind = Literal["numbers", "dates", "zoned times"]

type Zeros = Literal["omit", "propagate", "epsilon", "raise"]
type Missing = Literal["omit", "common", "propagate", "raise"]
type Layout = Literal["wide", "long"]
type Holes = Literal["raise", "zero", "ignore"]
# A column's label, an expression, a Series or an array.
type ValueSpec = Any
# One model's values, or several: a list, an Index of labels, a selector, or a dict by name.
type ModelSpec = Any
# One key or a list of them: a value, `fm.bins`, or what the frame's own library groups by.
type KeySpec = Any
type Totals = bool | list[KeySpec]


# These frames are recognised by their attributes, as their libraries may not be installed.
class DaskFrame(Protocol):
    @property
    def npartitions(self) -> Any: ...


class DuckDBRelation(Protocol):
    def sql_query(self) -> str: ...


class SparkFrame(Protocol):
    @property
    def sparkSession(self) -> Any: ...  # noqa: N802


type RemoteFrame = DaskFrame | DuckDBRelation | SparkFrame
type PandasOrPolars = pd.DataFrame | pl.DataFrame | pl.LazyFrame
type AnyFrame = PandasOrPolars | RemoteFrame


class TableCall[**P](Protocol):
    """A table call returns the caller's kind of frame, or pandas for a remote frame."""

    @overload
    def __call__(self, frame: pl.DataFrame, *args: P.args, **kwargs: P.kwargs) -> pl.DataFrame: ...
    @overload
    def __call__(self, frame: pl.LazyFrame, *args: P.args, **kwargs: P.kwargs) -> pl.LazyFrame: ...
    @overload
    def __call__(
        self, frame: pd.DataFrame | RemoteFrame, *args: P.args, **kwargs: P.kwargs
    ) -> pd.DataFrame: ...


def returns_table[**P](call: Callable[Concatenate[AnyFrame, P], Any]) -> TableCall[P]:
    """Types a call as a `TableCall`, which spares it three overloads of a long signature.

    It changes nothing at run time.
    """
    unchanged: Any = call
    typed: TableCall[P] = unchanged
    return typed
