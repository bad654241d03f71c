"""This module holds `quantile_eval`, and `bands`, which names the columns of intervals for it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from frame_metrics._backends.opening import open_frame
from frame_metrics._checks import check_distinct, check_number
from frame_metrics._formulas.families import label
from frame_metrics._formulas.quantile_metrics import WIS_PARTS, quantile_metrics
from frame_metrics._history.history import History
from frame_metrics._scoring.evaluation import score_table
from frame_metrics._scoring.forecasts import quantile_forecasts
from frame_metrics._scoring.metric_names import find_metrics
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._typing import (
    AnyFrame,
    KeySpec,
    Layout,
    Missing,
    Totals,
    ValueSpec,
    Zeros,
    returns_table,
)


@returns_table
def quantile_eval(
    frame: AnyFrame,
    actual: ValueSpec,
    quantiles: Mapping[float, ValueSpec] | Mapping[Any, Mapping[float, ValueSpec]],
    by: KeySpec = None,
    *,
    metrics: str | Sequence[str] | Mapping[str, str] | None = None,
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
    """Scores quantile and interval forecasts in each group.

    A row that lacks any of a model's quantiles counts as missing for that model. The other options
    are those of `regr_eval`, with two differences. `zeros` changes no score, because none divides
    by single actuals. `sum_to` is refused, because a sum of quantiles is not a quantile of the sum.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The actual values.
        quantiles: A dict from each quantile, between 0 and 1, to its predictions, such as
            `{0.1: "q10", 0.9: "q90"}`. For several models, pass a dict of such dicts by name, as
            `fm.bands` makes. All the models need the same quantiles.
        by: The keys to group by.
        metrics: Which of the scores below to give. The default is all of them. Where each
            quantile has its mirror image, you can also ask for `dispersion`, `overprediction`
            and `underprediction`, which add up to `wis`.

    Returns:
        A table like that of `regr_eval`. `n_crossed` counts the scored rows whose quantiles are out
            of order. `pinball` is the mean pinball loss, `wis` is twice that, and `wql` is `wis`
            over the mean absolute actual. `calibration_<q>` is the share of actuals at or below
            the quantile q. Each symmetric pair of quantiles has three scores that are named by its
            nominal percentage, such as `coverage_80`, `width_80` and `interval_score_80`. With
            `history`, `scaled_pinball` and `msis_80` are the pinball loss and the interval score
            on MASE's scale.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"y": [4, 9], "lo": [3, 3], "hi": [7, 7]})
        >>> table = df.metrics.quantile_eval("y", {0.1: "lo", 0.9: "hi"})
        >>> table[["pinball", "coverage_80", "width_80", "interval_score_80"]]
           pinball  coverage_80  width_80  interval_score_80
        0      0.7          0.5       4.0               14.0
    """
    forecasts = quantile_forecasts("quantiles", quantiles)
    known = quantile_metrics(forecasts.quantiles)
    if metrics is None:
        usual = (name for name in known if name not in WIS_PARTS)
        metrics = [name for name in usual if history is not None or not known[name].needs_history]
    options = Options.of(locals())
    plan = make_plan(open_frame(frame), options, forecasts, find_metrics(metrics, known))
    return score_table(plan, layout)


def bands(
    models: str | Iterable[str], levels: float | Iterable[float], *, median: bool = True
) -> dict[str, dict[float, Hashable]]:
    """Builds the `quantiles` argument for columns that are named as in Nixtla's backtests.

    There, a model's 80% band is in the columns `Model-lo-80` and `Model-hi-80`.

    Args:
        models: The models' names.
        levels: The bands' nominal percentages, such as `[80, 95]`.
        median: Take the column `Model` as the quantile 0.5.

    Examples:
        >>> bands("ETS", 80)
        {'ETS': {0.1: 'ETS-lo-80', 0.5: 'ETS', 0.9: 'ETS-hi-80'}}
    """
    names = [models] if isinstance(models, str) else list(models)
    given = list(levels) if isinstance(levels, Iterable) else [levels]
    percentages = [check_number("levels", level, 0, 100) for level in given]
    check_distinct("models", names)
    check_distinct("levels", percentages)
    if min(percentages) < 1:
        raise ValueError(f"levels are percentages, such as 80, and not {min(percentages):g}.")
    suffixes = {0.5: ""} if median else {}
    for level in percentages:
        suffixes[float(label((100 - level) / 200))] = f"-lo-{label(level)}"
        suffixes[float(label((100 + level) / 200))] = f"-hi-{label(level)}"
    return {name: {q: f"{name}{suffixes[q]}" for q in sorted(suffixes)} for name in names}
