"""This module has `compare`, which ranks models on the same rows and tests their gaps."""

from collections.abc import Hashable
from typing import Any, Literal

from frame_metrics._backends.opening import open_frame
from frame_metrics._checks import check_installed, check_number
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.quantile_metrics import is_judged_by_nominal, quantile_metrics
from frame_metrics._history.history import History
from frame_metrics._scoring.comparison import Comparison
from frame_metrics._scoring.forecasts import (
    Forecasts,
    is_quantiles,
    point_forecasts,
    quantile_forecasts,
    with_reference,
)
from frame_metrics._scoring.metric_names import Metrics, find_metrics, find_score
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import SAY_WHAT_IS_INDEPENDENT, make_plan
from frame_metrics._scoring.result import LevelTable, Schema
from frame_metrics._scoring.run import start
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
    metric: Metrics | None = None,
    baseline: Hashable | None = None,
    tolerance: float = 0.0,
    min_coverage: float = 0.5,
    weights: ValueSpec = None,
    price: ValueSpec = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing | Literal["pairwise"] = "omit",
    percent: bool = False,
    totals: Totals = False,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    history: History | None = None,
    ci: float | None = None,
    cluster: KeySpec = None,
) -> Any:
    """Ranks models in each group on the rows that all of them predicted.

    Once the call says what is independent, as `cluster` does, each gap is tested too. With
    `cluster=False`, that is the Diebold-Mariano test at horizon 1. The other options are those of
    `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The actual values.
        predicted: The models, as `regr_eval` takes them; or several models' quantiles, as
            `quantile_eval` does.
        by: The keys to group by.
        metric: What to rank by. Its direction decides, so bias is ranked by distance from zero.
            Default: rmse, or for quantiles, pinball. Of a list, the first metric ranks and the
            others are shown on the same rows.
        baseline: The reference: a model, or a column to add to them. `"previous"` sets each model
            against the one before it, unless a column has that name. Default: each group's best.
        tolerance: The tests ask whether a gap is beyond this share of the reference's score.
        min_coverage: A model that predicts less than this share of a group's actuals is not
            scored or ranked there, and takes no rows from the others. If the rows that the rest
            share are still too few, the models with the most gaps drop out too.
        missing: As in `regr_eval`. With a `baseline`, `"pairwise"` scores each model on the rows
            that it shares with the baseline, and ranks the models by their skill.
        ci: The confidence level of the tests and of `diff_low` and `diff_high`. Default: 0.95.

    Returns:
        One row per group and model, with the counts; `n_unpaired`, the rows that the model
            predicted but was not scored on; the metrics; `rank`, which ties share; `reference`,
            the model that it is set against; `skill`, 1 - score / the reference's, for losses; and
            `diff`, the score less the reference's. Tests add `diff_low`, `diff_high` and `p_value`,
            adjusted within the group; `q_value`, adjusted across the groups too; and `verdict`:
            reference, better, worse, unclear or unscored. `average_over` adds `mean_rank`,
            `win_rate`, `gmean_skill` and `n_clipped`.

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
    forecasts, reference = with_reference(opened, forecasts, baseline)
    if len(forecasts.names) < 2:
        raise ValueError("predicted: compare needs a list of two or more models, or a baseline.")
    metrics, is_pairwise = _metrics(metric, forecasts), missing == "pairwise"
    if is_pairwise and not isinstance(reference, int):
        raise ValueError(
            "missing='pairwise' sets every model against one baseline. Pass that model as "
            "baseline=."
        )
    options = Options.of(locals() | ({"missing": "omit"} if is_pairwise else {}))
    plan = make_plan(opened, options, forecasts, metrics, tests=True)
    comparison = Comparison(
        plan,
        metrics,
        reference,
        check_number("tolerance", tolerance, 0),
        check_number("min_coverage", min_coverage, 0, 1),
        is_pairwise,
    )
    if plan.independence is not None:
        check_installed("stats")
    elif tolerance:
        raise ValueError(
            f"tolerance: a verdict depends on what is independent. {SAY_WHAT_IS_INDEPENDENT}"
        )

    def tables() -> list[LevelTable]:
        run = start(plan)
        return [comparison.judge(comparison.score(run, keys)) for keys in plan.levels]

    return Schema.of(plan, comparison.columns()).deliver(tables)


def _metrics(given: Metrics | None, forecasts: Forecasts) -> tuple[Metric, ...]:
    """Returns the metrics to show, once the first is known to be fit for ranking."""
    if not forecasts.quantiles:
        metrics = find_metrics("rmse" if given is None else given, argument="metric")
        return find_score(metrics[0]), *metrics[1:]
    known = quantile_metrics(forecasts.quantiles)
    metrics = find_metrics("pinball" if given is None else given, known, "metric")
    if is_judged_by_nominal(metrics[0]):
        raise ValueError(
            f"metric: a model can win in {metrics[0].name} just by making its bands too wide or "
            "too narrow. Rank by pinball, or by an interval score."
        )
    return metrics
