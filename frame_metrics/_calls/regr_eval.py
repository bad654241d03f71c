"""This module holds `regr_eval`, which makes the table of scores."""

from typing import Any

from frame_metrics._backends.opening import open_frame
from frame_metrics._history.history import History
from frame_metrics._scoring.evaluation import score_table
from frame_metrics._scoring.forecasts import point_forecasts
from frame_metrics._scoring.metric_names import Metrics, find_metrics
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._typing import (
    AnyFrame,
    KeySpec,
    Layout,
    Missing,
    ModelSpec,
    Totals,
    ValueSpec,
    Zeros,
    returns_table,
)


@returns_table
def regr_eval(
    frame: AnyFrame,
    actual: ValueSpec,
    predicted: ModelSpec,
    by: KeySpec = None,
    *,
    metrics: Metrics | None = None,
    weights: ValueSpec = None,
    price: ValueSpec = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    layout: Layout = "wide",
    totals: Totals = False,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    history: History | None = None,
    ci: float | None = None,
    cluster: KeySpec = None,
) -> Any:
    """Scores each model in each group, and counts every row that is left out.

    Args:
        frame: A pandas, polars, Dask or PySpark frame, or a DuckDB relation. It is not changed.
        actual: The actual values: a column's name or, on pandas and polars, an expression, a
            Series or an array. The same goes for `predicted`, `weights` and `price`.
        predicted: One model's predictions. For several models, pass a list, an Index of labels, a
            polars selector, or a dict by name. The result then has a `model` column.
        by: The key to group by, or a list of keys. A key is a column's name, anything else that
            `actual` takes, `fm.bins`, `fm.rolling`, a pandas index level or `Grouper`, or a polars
            selector. Rows whose key is null form a group.
        metrics: The metrics to compute, as names in any letter case or as `Metric` objects. A dict
            of them names the result's columns. The default is mae, mse, rmse and mape.
        weights: How much each row counts. A null weight makes its row missing, and a weight of 0
            adds nothing to a score. Do not pass volume for wape, which already weighs by volume.
        price: Each row's price. It multiplies the actual and the prediction before anything else,
            so that scores and sums are in money. A history needs the same column.
        zeros: What metrics that divide by each actual do with a zero one. `"omit"` leaves the
            row out of those metrics, `"propagate"` gives inf as R does, `"epsilon"` divides by
            2.2e-16 as scikit-learn does, and `"raise"` is an error.
        zero_tol: An actual no further than this from zero becomes 0, for every metric.
        missing: What to do with a row that lacks its actual, prediction, weight or price.
            `"omit"` drops it for that model, `"common"` for all the models, `"propagate"`
            makes the group's scores undefined, and `"raise"` is an error.
        percent: Multiply every fraction, such as mape, wape, error_share or within, by 100.
        layout: `"wide"` has a column per metric, and `"long"` has `metric` and `value` columns.
        totals: The subtotals to add. True adds each prefix of `by`, down to the grand total, and a
            list of key lists adds those levels. A total is scored on its rows, never from other
            scores.
        sum_to: The keys of the grain to score at, such as the week. Within each group, the actuals
            and predictions of rows that share these keys are added up, and the sums are scored.
            `n` then counts the sums, and `n_rows` the rows in them.
        average_over: The keys of a unit, such as a series. Each unit is scored, and the scores that
            are defined are averaged. `weights` then weigh whole units.
        history: The training data as an `fm.History`, for mase, rmsse, nmse and nmae.
        ci: A confidence level such as 0.95. It adds `<metric>_low` and `<metric>_high` for each
            metric that has an interval. An interval depends on which rows are independent, so
            `ci` needs `cluster` or one of its defaults.
        cluster: The keys whose rows move together, such as a series, or False if every row is
            independent. A list of lists gives several ways to cluster, and the most cautious one
            counts. The default is the units of `average_over`, or else the history's series and,
            as a second way, its time.

    Returns:
        A table with one row for each group and model. Its columns are the keys, `level` (with
            `totals`), `model` (with several models), the counts and the metrics. `n` counts the
            scored rows, `n_missing` the rows left out, and `n_zero` the scored rows whose actual is
            zero. An undefined score is NaN in pandas and null in polars. A LazyFrame gives a
            LazyFrame that has run nothing yet. Dask, PySpark and DuckDB give a pandas frame.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"k": list("aab"), "y": [0, 4, 10], "yhat": [1, 5, 8]})
        >>> df.metrics.regr_eval("y", "yhat", by="k")
           k  n  n_missing  n_zero  mae  mse  rmse  mape
        0  a  2          0       1  1.0  1.0   1.0  0.25
        1  b  1          0       0  2.0  4.0   2.0  0.20
    """
    options = Options.of(locals())
    opened = open_frame(frame)
    plan = make_plan(opened, options, point_forecasts(opened, predicted), find_metrics(metrics))
    return score_table(plan, layout)
