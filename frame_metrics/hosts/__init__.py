"""The only modules that import a frame library: `<library>_frames` checks and reads a frame, and
`<library>_columns` works on columns in memory.
"""

from typing import Any

from frame_metrics.engines.in_memory import FrameSource
from frame_metrics.hosts import pandas_frames, polars_frames
from frame_metrics.problems import check_installed
from frame_metrics.source import Source


def open_source(frame: Any, argument: str = "frame") -> Source:
    if isinstance(frame, pandas_frames.FRAME_TYPES):
        return pandas_frames.PandasSource(frame)
    if isinstance(frame, polars_frames.FRAME_TYPES):
        return polars_frames.PolarsSource(frame)
    # Going by names means that these libraries are imported only by those who use them.
    kinds = {
        (kind.__module__.split(".")[0].lstrip("_"), kind.__name__) for kind in type(frame).mro()
    }
    if ("duckdb", "DuckDBPyRelation") in kinds:
        check_installed("duckdb", "pyarrow")
        from frame_metrics.hosts.duckdb_frames import DuckDBSource

        return DuckDBSource(frame)
    if ("pyspark", "DataFrame") in kinds and hasattr(frame, "sparkSession"):
        check_installed("spark", "pyarrow")
        from frame_metrics.hosts.spark_frames import SparkSource

        return SparkSource(frame)
    if ("dask", "DataFrame") in kinds:
        from frame_metrics.hosts.dask_frames import DaskSource

        return DaskSource(frame)
    raise TypeError(
        f"{argument} must be a pandas, polars, Dask or PySpark frame or a DuckDB relation, "
        f"not a {type(frame).__name__}."
    )


def open_local(frame: Any, need: str, argument: str = "frame") -> FrameSource:
    """For work on single rows, which a warehouse or cluster is never asked to hand over."""
    source = open_source(frame, argument)
    if not isinstance(source, FrameSource):
        raise NotImplementedError(
            f"{need} works on single rows, so it takes a pandas or polars frame, and rows are "
            "never collected unasked. Select the rows and columns you need, and collect them."
        )
    return source
