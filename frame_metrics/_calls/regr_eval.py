"""`regr_eval`: the table of scores."""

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
    """Score each model in each group, and count every row that is left out.

    Args:
        frame: A pandas, polars, Dask or PySpark frame, or a DuckDB relation. It is not changed.
        actual: The actual values: a column's name or, on pandas and polars, an expression, a
            Series or an array. The same goes for `predicted`, `weights` and `price`.
        predicted: One model's predictions. Several models add a `model` column: a list, an Index
            of labels, a polars selector, or a dict by name.
        by: One key or a list: any value, `fm.bins`, `fm.rolling`, a pandas index level or
            `Grouper`, or a polars selector. A null key is a group.
        metrics: Names, in any letter case, or `Metric` objects; or a dict of them by column name.
            Default: mae, mse, rmse, mape.
        weights: Row weights. Null is missing, and 0 adds nothing to a score.
        price: Multiplies each row's actual and prediction before anything else, so that scores
            and sums are in money. A history needs it too.
        zeros: What metrics that divide by each actual do with a zero one. `"omit"` leaves the
            row out of those metrics, `"propagate"` gives inf as R does, `"epsilon"` divides by
            2.2e-16 as scikit-learn does, and `"raise"` is an error.
        zero_tol: An actual no further than this from zero becomes 0, for every metric.
        missing: What to do with a row that lacks its actual, prediction, weight or price.
            `"omit"` drops it for that model, `"common"` for all the models, `"propagate"`
            makes the group's scores undefined, and `"raise"` is an error.
        percent: Multiply every fraction, such as mape, wape, error_share or within, by 100.
        layout: `"wide"` has a column per metric, and `"long"` has `metric` and `value` columns.
        totals: True also scores each prefix of `by`, down to the grand total. A list of key
            lists scores those levels. Totals come from their rows, never from other scores.
        sum_to: Sum actuals and predictions over the rows that share a level's keys and these,
            and score the sums. `n` then counts sums, and `n_rows` the rows in them.
        average_over: Score each unit that these keys define, and average the defined scores.
            `weights` then weigh whole units.
        history: The training data, for mase, rmsse, nmse and nmae.
        ci: A confidence level such as 0.95. Adds `<metric>_low` and `<metric>_high` for each
            metric that has an interval. The call must say what is independent.
        cluster: What is independent: the keys whose rows move together, such as a series, or
            False for independent rows. A list of lists gives several ways, of which the most
            cautious counts. Default: the units of `average_over`, or else the history's series and,
            as a second way, its time.

    Returns:
        One row per group and model: the keys, `level`, `model`, `n`, `n_missing`, `n_zero` and
        the metrics. An undefined score is NaN in pandas and null in polars. A LazyFrame gives a
        LazyFrame that has run nothing yet; Dask, PySpark and DuckDB give a pandas frame.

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
