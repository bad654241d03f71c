"""`regr_eval`, and the table of scores that it shares with `quantile_eval`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from frame_metrics import intervals
from frame_metrics.binding import Formulas
from frame_metrics.history import History
from frame_metrics.hosts import open_source
from frame_metrics.request import (
    KeySpec,
    Layout,
    Metrics,
    Missing,
    Options,
    Request,
    Totals,
    Zeros,
    find_metrics,
    model_labels,
)
from frame_metrics.scoring import score
from frame_metrics.table import Lines, Table, count_names, counts_of
from frame_metrics.terms import Term


def regr_eval(
    frame: Any,
    actual: Hashable,
    predicted: Hashable | list[Any],
    by: KeySpec = None,
    *,
    metrics: Metrics | None = None,
    weights: Hashable | None = None,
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
        actual: The column of actual values.
        predicted: A column of predictions, or a list of them. A list adds a `model` column.
        by: One key or a list: a column's name, a pandas index level, Series or `Grouper`, or a
            polars expression or selector. A null key is a group.
        metrics: Names, in any letter case, or `Metric` objects. Default: mae, mse, rmse, mape.
        weights: A column of row weights. Null is missing, and 0 adds nothing to a score.
        zeros: What metrics that divide by each actual do with a zero one. `"omit"` leaves the
            row out of those metrics, `"propagate"` gives inf as R does, `"epsilon"` divides by
            2.2e-16 as scikit-learn does, and `"raise"` is an error.
        zero_tol: An actual no further than this from zero becomes 0, for every metric.
        missing: What to do with a row that lacks its actual, prediction or weight. `"omit"`
            drops it for that model, `"common"` for all the models, `"propagate"` makes the
            group's scores undefined, and `"raise"` is an error.
        percent: Multiply ratios (mape, mdape, rmspe, wape, smape, pbias, mpe) by 100.
        layout: `"wide"` has a column per metric, and `"long"` has `metric` and `value` columns.
        totals: True also scores each prefix of `by`, down to the grand total. A list of key
            lists scores those levels. Totals come from their rows, never from other scores.
        sum_to: Sum actuals and predictions over the rows that share a level's keys and these,
            and score the sums. `n` then counts sums, and `n_rows` the rows in them.
        average_over: Score each unit that these keys define, and average the defined scores.
            `weights` then weigh whole units.
        history: The training data, for mase, rmsse, nmse and nmae.
        ci: A confidence level such as 0.95. Adds `<metric>_low` and `<metric>_high`.
        cluster: Keys whose rows move together, such as a series. Intervals then count these and
            not rows. It must be given with `history`, where False means independent rows.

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
    options = Options(
        actual=actual, metrics=find_metrics(metrics), by=by, weights=weights, zeros=zeros,
        zero_tol=zero_tol, missing=missing, percent=percent, layout=layout, totals=totals,
        sum_to=sum_to, average_over=average_over, history=history, ci=ci, cluster=cluster,
    )  # fmt: skip
    labels = model_labels(predicted)
    models = labels if isinstance(predicted, list) else None
    return open_source(frame).run(
        lambda source: tabulate(Request(source, options, [[label] for label in labels]), models)
    )


@np.errstate(all="ignore")
def tabulate(request: Request, models: Sequence[Hashable] | None, *further_counts: str) -> Any:
    options = request.options
    counts = count_names(request, *further_counts)
    suffixes = (
        [""] + ["_low", "_high"] * (options.ci is not None) + ["_units"] * request.is_averaged
    )
    names = [metric.name for metric in options.metrics]
    is_long = options.layout == "long"
    scores = [name + suffix for name in (["value"] if is_long else names) for suffix in suffixes]
    table = Table(request, models, counts + ["metric"] * is_long + scores)
    if options.ci is not None:
        for metric in options.metrics:
            intervals.check_has_interval(metric, request.is_averaged)

    def spread_statistics(lines: Sequence[Formulas]) -> list[Term]:
        wanted = [own for line in lines for own in line.scores if options.ci is not None]
        return [term for own in wanted for term in intervals.statistics_for_interval(own)]

    for level in score(request, request.models, request.levels, spread_statistics):
        cells, spread = level.cells, intervals.Spread(level)
        lines: Lines = []
        for line in level.lines:
            counted = counts_of(cells, line, counts)
            if not is_long:
                lines.append(counted)
            for metric, own in zip(options.metrics, line.scores, strict=True):
                values = [cells[own.value]]
                if options.ci is not None:
                    values += spread.interval(own, options.ci, metric.range)
                if (factor := metric.factor(options.percent)) != 1:
                    values = [factor * value for value in values]
                if request.is_averaged:
                    values.append(cells[own.size].astype(np.int64))
                if is_long:
                    lines.append(dict(counted))
                stem = "value" if is_long else metric.name
                lines[-1] |= zip((stem + suffix for suffix in suffixes), values, strict=True)
        table.add(level.keys, cells, lines)
    return request.source.host.frame(table.columns(names if is_long else ()))
