"""Regression and forecast error metrics per group. Importing registers `.metrics` on pandas
DataFrames and on polars DataFrames, LazyFrames and expressions.
"""

from frame_metrics import ops
from frame_metrics.accessor import register as _register
from frame_metrics.catalogue import error_quantile, huber, pinball, tweedie, within
from frame_metrics.comparison import compare
from frame_metrics.evaluation import regr_eval
from frame_metrics.history import History
from frame_metrics.hosts import pandas_frames as _pandas
from frame_metrics.hosts import polars_expressions as _expressions
from frame_metrics.hosts import polars_frames as _polars
from frame_metrics.listing import list_metrics
from frame_metrics.metric import Metric
from frame_metrics.problems import ColumnNotFoundError
from frame_metrics.quantile_forecasts import quantile_eval
from frame_metrics.reporting import Report, plot, report
from frame_metrics.row_errors import errors
from frame_metrics.segments import worst_segments
from frame_metrics.segments.rules import segment_rows

__all__ = [
    "ColumnNotFoundError",
    "History",
    "Metric",
    "Report",
    "compare",
    "error_quantile",
    "errors",
    "huber",
    "list_metrics",
    "ops",
    "pinball",
    "plot",
    "quantile_eval",
    "regr_eval",
    "report",
    "segment_rows",
    "tweedie",
    "within",
    "worst_segments",
]

for _frame_type in (*_pandas.FRAME_TYPES, *_polars.FRAME_TYPES):
    _register(_frame_type)
_register(_expressions.EXPRESSION_TYPE, _expressions.ExprMetrics)
