"""Importing this module registers `.metrics` on Dask frames."""

from frame_metrics import _accessor, _checks

_checks.check_installed("dask")

from dask.dataframe import DataFrame as _DataFrame  # noqa: E402

_accessor.register(_DataFrame)
