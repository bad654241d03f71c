"""This module has type aliases, and tells type checkers which kind of frame a call returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    overload,
)

from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Array: TypeAlias = NDArray[Any]
# A backend's own one-dimensional array. Outside the backends it is only sliced and measured.
Column: TypeAlias = Any
TimeKind: TypeAlias = Literal["numbers", "dates", "zoned times"]

Zeros: TypeAlias = Literal["omit", "propagate", "epsilon", "raise"]
Missing: TypeAlias = Literal["omit", "common", "propagate", "raise"]
Layout: TypeAlias = Literal["wide", "long"]
Holes: TypeAlias = Literal["raise", "zero", "ignore"]
# A column's label, an expression, a Series or an array.
ValueSpec: TypeAlias = Any
# One model's values, or several: a list, an Index of labels, a selector, or a dict by name.
ModelSpec: TypeAlias = Any
# One key or a list of them: a value, `fm.bins`, or what the frame's own library groups by.
KeySpec: TypeAlias = Any
Totals: TypeAlias = bool | list[KeySpec]

P = ParamSpec("P")


# These frames are recognised by their attributes, as their libraries may not be installed.
class DaskFrame(Protocol):
    @property
    def npartitions(self) -> Any: ...


class DuckDBRelation(Protocol):
    def sql_query(self) -> str: ...


class SparkFrame(Protocol):
    @property
    def sparkSession(self) -> Any: ...  # noqa: N802


RemoteFrame: TypeAlias = DaskFrame | DuckDBRelation | SparkFrame
PandasOrPolars: TypeAlias = "pd.DataFrame | pl.DataFrame | pl.LazyFrame"
AnyFrame: TypeAlias = "PandasOrPolars | RemoteFrame"
FrameT = TypeVar("FrameT", "pl.DataFrame", "pl.LazyFrame", "pd.DataFrame")


class TableCall(Protocol[P]):
    """A table call returns the caller's kind of frame, or pandas for a remote frame."""

    @overload
    def __call__(self, frame: pl.DataFrame, *args: P.args, **kwargs: P.kwargs) -> pl.DataFrame: ...
    @overload
    def __call__(self, frame: pl.LazyFrame, *args: P.args, **kwargs: P.kwargs) -> pl.LazyFrame: ...
    @overload
    def __call__(
        self, frame: pd.DataFrame | RemoteFrame, *args: P.args, **kwargs: P.kwargs
    ) -> pd.DataFrame: ...


def returns_table(call: Callable[Concatenate[AnyFrame, P], Any]) -> TableCall[P]:
    """Types a call as a `TableCall`, which spares it three overloads of a long signature.

    It changes nothing at run time.
    """
    unchanged: Any = call
    typed: TableCall[P] = unchanged
    return typed
