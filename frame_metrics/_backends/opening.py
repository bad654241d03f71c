"""This module finds the backend for a caller's frame."""

from typing import Any

import pandas as pd
import polars as pl

from frame_metrics._backends.frame import Frame, LocalFrame
from frame_metrics._backends.pandas_frame import PandasFrame
from frame_metrics._backends.polars_frame import PolarsFrame
from frame_metrics._checks import check_installed
lazy from frame_metrics._backends.dask_frame import DaskFrame
lazy from frame_metrics._backends.duckdb_frame import DuckDBFrame
lazy from frame_metrics._backends.spark_frame import SparkFrame

# The call that makes a frame of something that is nearly one, by its library and class.
_CONVERSIONS = {
    ("pyarrow", "Table"): "polars.from_arrow(table)",
    ("pyarrow", "RecordBatch"): "polars.from_arrow(batch)",
    ("pyarrow", "Dataset"): "polars.scan_pyarrow_dataset(dataset)",
    ("ibis", "Table"): "table.to_polars()",
    ("pyspark", "DataFrame"): "frame.to_spark()",
    ("narwhals", "BaseFrame"): "frame.to_native()",
    ("pandas", "Series"): "series.to_frame()",
    ("builtins", "dict"): "pandas.DataFrame(data)",
}


def open_frame(frame: Any, argument: str = "frame") -> Frame:
    """Wraps the caller's frame in the `Frame` for its library."""
    if isinstance(frame, pd.DataFrame):
        return PandasFrame(frame)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return PolarsFrame(frame)
    # Classes are matched by name, so that these libraries are imported only if they are used.
    kinds = [
        (kind.__module__.split(".")[0].lstrip("_"), kind.__name__) for kind in type(frame).mro()
    ]
    if ("duckdb", "DuckDBPyRelation") in kinds:
        check_installed("duckdb")
        return DuckDBFrame(frame)
    if ("pyspark", "DataFrame") in kinds and hasattr(type(frame), "sparkSession"):
        check_installed("spark")
        return SparkFrame(frame)
    if ("dask", "DataFrame") in kinds or ("dask_expr", "DataFrame") in kinds:
        check_installed("dask")
        return DaskFrame(frame)
    advice = next((f" Convert it with {_CONVERSIONS[k]}." for k in kinds if k in _CONVERSIONS), "")
    library, name = kinds[0]
    raise TypeError(
        f"{argument} must be a pandas, polars, Dask or PySpark frame or a DuckDB relation, "
        f"not a {name if library == 'builtins' else f'{library} {name}'}.{advice}"
    )


def open_local(frame: Any, need: str, argument: str = "frame") -> LocalFrame:
    """Opens a pandas or polars frame for work on single rows, and refuses any other frame.

    `need` names that work in the error. A warehouse or cluster is never asked for its rows.
    """
    opened = open_frame(frame, argument)
    if not isinstance(opened, LocalFrame):
        raise NotImplementedError(
            f"{need} works on single rows, so it takes a pandas or polars frame, and rows are "
            "never collected unasked. Select the rows and columns you need, and collect them."
        )
    return opened
