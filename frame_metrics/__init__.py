"""This package computes regression and forecast error metrics for each group of a frame.

Importing it registers `.metrics` on pandas DataFrames and on polars DataFrames, LazyFrames and
expressions.
"""

from frame_metrics import _accessor, ops  # noqa: F401
from frame_metrics._calls.align.align import align
from frame_metrics._calls.check import CheckFailed, check
from frame_metrics._calls.compare import compare
from frame_metrics._calls.d2 import d2
from frame_metrics._calls.errors import errors
from frame_metrics._calls.example_data import example_data
from frame_metrics._calls.explain_change import explain_change
from frame_metrics._calls.list_metrics import list_metrics
from frame_metrics._calls.quantile_eval import bands, quantile_eval
from frame_metrics._calls.regr_eval import regr_eval
from frame_metrics._calls.scorer import scorer
from frame_metrics._calls.segments.rules import segment_rows
from frame_metrics._calls.segments.worst_segments import worst_segments
from frame_metrics._formulas.families import error_quantile, huber, pinball, tweedie, within
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.bins import bins
from frame_metrics._groups.windows import rolling
from frame_metrics._history.history import History
from frame_metrics._messages import ColumnNotFoundError
from frame_metrics._reporting.plot import plot
from frame_metrics._reporting.report import Report, report

__all__ = [
    "CheckFailed",
    "ColumnNotFoundError",
    "History",
    "Metric",
    "Report",
    "align",
    "bands",
    "bins",
    "check",
    "compare",
    "d2",
    "error_quantile",
    "errors",
    "example_data",
    "explain_change",
    "huber",
    "list_metrics",
    "ops",
    "pinball",
    "plot",
    "quantile_eval",
    "regr_eval",
    "report",
    "rolling",
    "scorer",
    "segment_rows",
    "tweedie",
    "within",
    "worst_segments",
]
