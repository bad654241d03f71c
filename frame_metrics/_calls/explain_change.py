"""This module holds `explain_change`, which finds the segments that moved a score."""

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
    """Splits the change in a score between two periods into each segment's part.

    A segment can move the overall score in two ways. Its own score can change, which is its
    `rate_effect`. Its share of the whole can grow or shrink, which is its `mix_effect`. The effects
    of a level's segments add up to the change in the overall score. A segment with no score in one
    of the periods has only a mix effect. The other options are those of `regr_eval`.

    In symbols, `rate_effect` is s̄ Δr and `mix_effect` is Δs (r̄ - R̄). Here r is the segment's
    score, s is its share of the metric's denominator, R is the overall score, and a bar is the mean
    of the two periods. For a root such as RMSE, the change in its square is split, and each part is
    divided by the sum of the two periods' roots.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The actual values.
        predicted: One model's predictions, or several models'.
        by: The keys that define the segments.
        period: The key that defines the periods, such as `"month"` or `fm.bins("day", "1mo")`.
        before: The earlier period's value, or a `(first, last)` pair of them. For dates, a text
            such as `"2024"` or `"2024Q1"` names all the periods that start in it. The sums of
            `sum_to` and the units of `average_over` stay within their own periods. The default is
            as many periods as `after` has, just before it.
        after: The later period or periods. The default is the last period that has scored rows.
            If there are three or more, and the last has under half the scored rows of the one
            before it, the last is taken to be incomplete and is passed over.
        metric: The score to split. It must be a mean, a ratio of sums or the root of either. A
            median, `max_error` or R² has no parts that add up, unless you pass `average_over`.
        ci: A confidence level such as 0.95. It adds `diff`, which is the segment's `after` minus
            its `before`, and the interval from `diff_low` to `diff_high`.

    Returns:
        A table with one row for each model and each segment that has rows in either period. After
            the keys come `n_before` and `n_after`, and the other counts over both periods. `before`
            and `after` are the segment's scores. `effect` is the sum of `rate_effect` and
            `mix_effect`. `period_before` and `period_after` name the periods as text.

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
