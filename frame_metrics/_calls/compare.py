"""`compare`: rank models on the same rows, and test the gaps between them."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from frame_metrics._backends.frame import Frame
from frame_metrics._backends.opening import open_frame
from frame_metrics._checks import check_installed, check_number, is_label
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.quantile_metrics import is_judged_by_nominal, quantile_metrics
from frame_metrics._history.history import History
from frame_metrics._scoring.comparison import Comparison, Reference
from frame_metrics._scoring.forecasts import (
    Forecasts,
    is_quantiles,
    point_forecasts,
    quantile_forecasts,
)
from frame_metrics._scoring.metric_names import find_metric, find_score
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import SAY_WHAT_IS_INDEPENDENT, make_plan
from frame_metrics._scoring.result import Schema
from frame_metrics._typing import (
    AnyFrame,
    KeySpec,
    Missing,
    ModelSpec,
    Totals,
    ValueSpec,
    Zeros,
    returns_table,
)


@returns_table
def compare(
    frame: AnyFrame,
    actual: ValueSpec,
    predicted: ModelSpec,
    by: KeySpec = None,
    *,
    metric: str | Metric | None = None,
    baseline: Hashable | None = None,
    tolerance: float = 0.0,
    min_coverage: float = 0.5,
    weights: ValueSpec = None,
    price: ValueSpec = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    totals: Totals = False,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    history: History | None = None,
    ci: float | None = None,
    cluster: KeySpec = None,
) -> Any:
    """Rank models in each group on the rows that all of them predicted.

    Once the call says what is independent, as `cluster` does, each gap is tested too. The other
    options are those of `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The actual values.
        predicted: The models, as `regr_eval` takes them; or several models' quantiles, as
            `quantile_eval` does.
        by: The keys to group by.
        metric: What to rank by. Its direction decides, so bias is ranked by distance from zero.
            Default: rmse, or for quantiles, pinball.
        baseline: The reference: a model, or a column to add to them. `"previous"` sets each model
            against the one before it, unless a column has that name. Default: each group's best.
        tolerance: A gap of up to this share of the reference's score is never better or worse.
        min_coverage: A model that predicts less than this share of a group's actuals is not
            scored or ranked there, and takes no rows from the others.
        ci: The confidence level of the tests and of `diff_low` and `diff_high`. Default: 0.95.

    Returns:
        One row per group and model, with the counts; `n_unpaired`, the rows that the model
            predicted but was not scored on; the metric; `rank`, which ties share; `skill`, 1 -
            score / the reference's, for losses; and `diff`, the score less the reference's. Tests
            add `diff_low`, `diff_high` and `p_value`, adjusted within the group; `q_value`,
            adjusted across the groups too; and `verdict`: reference, better, worse, unclear or
            unscored. `average_over` adds `mean_rank`, `win_rate` and `gmean_skill`.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"y": [1, 2, 90], "a": [2, 3, 50], "b": [3, 4, None]})
        >>> table = df.metrics.compare("y", ["a", "b"], metric="mae")
        >>> table[["model", "n", "n_missing", "n_unpaired", "mae", "rank", "diff"]]
          model  n  n_missing  n_unpaired  mae  rank  diff
        0     a  2          0           1  1.0     1   0.0
        1     b  2          1           0  2.0     2   1.0
    """
    opened = open_frame(frame)
    if is_quantiles(predicted):
        forecasts = quantile_forecasts("predicted", predicted)
    else:
        forecasts = point_forecasts(opened, predicted)
    forecasts, reference = _with_baseline(opened, forecasts, baseline)
    chosen = _ranking_metric(metric, forecasts)
    plan = make_plan(opened, Options.of(locals()), forecasts, (chosen,), tests=True)
    comparison = Comparison(
        plan,
        chosen,
        reference,
        check_number("tolerance", tolerance, 0),
        check_number("min_coverage", min_coverage, 0, 1),
    )
    if plan.independence is not None:
        check_installed("stats")
    elif tolerance:
        raise ValueError(
            f"tolerance: a verdict depends on what is independent. {SAY_WHAT_IS_INDEPENDENT}"
        )
    return Schema.of(plan, comparison.columns()).deliver(comparison.run)


def _with_baseline(
    frame: Frame, forecasts: Forecasts, baseline: Any
) -> tuple[Forecasts, Reference]:
    reference: Reference
    if baseline is None:
        reference = "best"
    elif is_label(baseline) and baseline in forecasts.names:
        reference = forecasts.names.index(baseline)
    elif is_label(baseline) and baseline == "previous" and not frame.has(baseline):
        reference = "previous"
    elif forecasts.quantiles:
        raise ValueError(f"baseline: {baseline!r} is none of the models {list(forecasts.names)}.")
    else:
        frame.number("baseline", baseline)
        reference, name = len(forecasts.names), baseline if is_label(baseline) else "baseline"
        forecasts = replace(
            forecasts, names=(*forecasts.names, name), columns=(*forecasts.columns, (baseline,))
        )
    if len(forecasts.names) < 2:
        raise ValueError("predicted: compare needs a list of two or more models, or a baseline.")
    return replace(forecasts, are_several=True), reference


def _ranking_metric(given: str | Metric | None, forecasts: Forecasts) -> Metric:
    if forecasts.quantiles:
        metric = find_metric("metric", given or "pinball", quantile_metrics(forecasts.quantiles))
        if is_judged_by_nominal(metric):
            raise ValueError(
                f"metric: a model can win in {metric.name} just by making its bands too wide or "
                "too narrow. Rank by pinball, or by an interval score."
            )
        return metric
    return find_score("rmse" if given is None else given)
