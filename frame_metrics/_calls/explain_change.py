"""`explain_change`: which segments moved a score, and whether they got worse or only bigger."""

from typing import Any

from frame_metrics._backends.opening import open_frame
from frame_metrics._formulas.gradient import is_ratio_of_sums, under_root
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.keys import windows_in
from frame_metrics._history.history import History
from frame_metrics._scoring.change import Change
from frame_metrics._scoring.forecasts import point_forecasts
from frame_metrics._scoring.metric_names import find_metric
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._scoring.result import Schema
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
def explain_change(
    frame: AnyFrame,
    actual: ValueSpec,
    predicted: ModelSpec,
    by: KeySpec,
    *,
    period: KeySpec,
    before: Any = None,
    after: Any = None,
    metric: str | Metric = "wape",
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
    """Split the change in a score between two periods into each segment's part.

    With r a segment's score, s its share of the metric's denominator, R the overall score and a
    bar for the mean of the two periods, `rate_effect` is s̄ Δr and `mix_effect` is Δs (r̄ - R̄).
    The effects of a level add up to ΔR. A segment with no score in one period is all mix. A root
    such as RMSE is split as its square, over the sum of the two roots. The other options are
    those of `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The actual values.
        predicted: One model's predictions, or several models'.
        by: The keys that define the segments.
        period: One key, such as `"month"` or `fm.bins("day", "1mo")`.
        before: The earlier period's value, or a `(first, last)` pair of them. For dates, a text
            such as `"2024"` or `"2024Q1"` names all the periods that start in it. Sums and units
            stay within their own periods. Default: as many periods as `after`, just before it.
        after: The later period or periods. Default: the last that has scored rows. Among three or
            more, a last one with under half the scored rows of the one before is passed over.
        metric: A mean, a ratio of sums or the root of one: not a median, `max_error` or R².
        ci: Adds `diff`, `diff_low` and `diff_high` for each segment's after - before.

    Returns:
        One row per model and segment that has rows in either period: the keys, `n_before`,
            `n_after`, the other counts over both periods, the scores `before` and `after`,
            `rate_effect`, `mix_effect`, their sum, `effect`, and as text, `period_before` and
            `period_after`.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame(
        ...     {"k": list("abab"), "t": [1, 1, 2, 2], "y": [10, 10, 10, 30], "p": [11, 13, 12, 39]}
        ... )
        >>> table = df.metrics.explain_change("y", "p", "k", period="t", percent=True)
        >>> table[["k", "before", "after", "rate_effect", "mix_effect", "effect"]].round(2)
           k  before  after  rate_effect  mix_effect  effect
        0  a    10.0   20.0         3.75        2.19    5.94
        1  b    30.0   30.0         0.00        1.56    1.56
    """
    chosen = find_metric("metric", metric)
    if average_over is None and not can_be_split(chosen):
        raise ValueError(
            f"metric: {chosen.name} is no weighted mean of its segments' scores, so its change has "
            "no parts that add up. Pass one that is, such as wape, mae, rmse or bias."
        )
    options = Options.of(locals())
    opened = open_frame(frame)
    periods = opened.keys("period", period)
    if len(periods) != 1:
        raise ValueError("period takes one key, such as 'month' or fm.bins('day', '1mo').")
    plan = make_plan(opened, options, point_forecasts(opened, predicted), (chosen,), within=periods)
    if periods[0] in plan.keys:
        raise ValueError(
            f"by: {periods[0].name!r} is the period, so no segment is in both. Drop it."
        )
    if plan.is_rolling or windows_in(periods):
        raise ValueError(
            "fm.rolling: windows overlap, so they do not split a score. Use fm.bins for periods."
        )
    change = Change(plan, chosen, periods[0], before, after, ci)
    return Schema.of(plan, change.columns()).deliver(
        lambda: change.explain(start(plan), plan.levels)
    )


def can_be_split(metric: Metric) -> bool:
    inner = under_root(metric._term)
    return is_ratio_of_sums(metric._term if inner is None else inner)
