"""Import this to register `.metrics` on Dask frames."""

from dask.dataframe import DataFrame

from frame_metrics.accessor import register

register(DataFrame)
