"""This module has `check`, the release gate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from frame_metrics._backends.literals import as_text
from frame_metrics._backends.opening import open_frame
from frame_metrics._checks import check_choice, check_installed, check_number
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._history.history import History
from frame_metrics._scoring.forecasts import one_forecast, with_baseline
from frame_metrics._scoring.gate import Gate
from frame_metrics._scoring.metric_names import find_metric, find_score
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._scoring.result import LevelTable, Schema
from frame_metrics._typing import AnyFrame, KeySpec, Missing, ValueSpec, Zeros, returns_table

type OnFailure = Literal["raise", "return"]
_MOST_LISTED = 20


class CheckFailed(AssertionError):  # noqa: N818
    """A model failed `check`. The message lists the failures in words.

    Attributes:
        table: Every check, passed or failed, as `check` would have returned it.
    """

    __module__ = "frame_metrics"
    table: Any


@returns_table
def check(
    frame: AnyFrame,
    actual: ValueSpec,
    predicted: ValueSpec,
    by: KeySpec = None,
    *,
    baseline: ValueSpec = None,
    limits: Mapping[Any, float | tuple[float, float]] | None = None,
    metric: str | Metric = "rmse",
    tolerance: float = 0.0,
    max_ratio: float = 10.0,
    min_coverage: float = 0.99,
    on_failure: OnFailure = "raise",
    weights: ValueSpec = None,
    price: ValueSpec = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    history: History | None = None,
    cluster: KeySpec = None,
) -> Any:
    """Checks that a model is fit to release, in total and in each segment, and raises if not.

    It needs a `baseline`, `limits`, or both. It also fails if the model skips rows, or if there is
    nothing to go on. A LazyFrame is run at once. The other options are those of `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The actual values.
        predicted: One model's predictions.
        by: The keys that define the segments.
        baseline: The predictions to be no worse than, on the rows that both models predicted.
        limits: A bound for each metric, as in `{"wape": 0.3}`. A number bounds the bad side, or for
            a metric such as bias, the distance from the best value. A `(low, high)` pair bounds
            both sides. With `percent=True`, write ratios in percent.
        metric: What to set against the baseline. It is judged by its distance from its best value.
        tolerance: The share by which the model may be worse than the baseline: 0.02 for 2%,
            whatever `percent` is. It must be under 1.
        max_ratio: A segment whose error is over this many times the baseline's fails without a
            test. Where the baseline is perfect, its total score stands in.
        min_coverage: The model must predict this share of the rows that the baseline scores, or
            with no baseline, of the rows that have an actual.
        on_failure: `"raise"` raises `fm.CheckFailed`, and `"return"` returns the table anyway.
        cluster: What is independent. With it, a segment that is behind the baseline passes if that
            could be chance, by a one-sided t test at 5% over the number of segments. No test
            excuses the total, a limit, or a segment that cannot be tested.

    Returns:
        One row for each check of each segment and of the total: the keys, `level`, the counts,
            `check`, `value`, `limit`, `passed` and `reason`. `check` is `"baseline"`, `"coverage"`
            or the name of a limit's metric.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"shop": ["a", "b"], "y": 10, "live": [14, 11], "new": [11, 12]})
        >>> df.metrics.check("y", "new", by="shop", baseline="live")
        Traceback (most recent call last):
        frame_metrics.CheckFailed: 'new' failed 1 of 6 checks.
        - shop = b: rmse is 2, against the baseline's 1.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    check_choice("on_failure", on_failure, OnFailure)
    if baseline is None and not limits:
        raise ValueError("check needs a baseline, limits such as {'wape': 0.3}, or both.")
    opened, chosen, bounds = open_frame(frame), find_score(metric), _bounds(limits or {}, percent)
    forecasts = one_forecast(opened, predicted, "check")
    if baseline is not None:
        forecasts, position = with_baseline(opened, forecasts, baseline)
        if position == 0:
            raise ValueError(f"baseline: {baseline!r} is the model itself. Pass another column.")
    options = Options.of(locals() | {"totals": [[]]})
    metrics = (*[chosen] * (baseline is not None), *bounds)
    # Only `cluster` lets a segment off, so a History's own default does not.
    plan = make_plan(opened, options, forecasts, metrics, tests=cluster is not None)
    if plan.independence is not None:
        check_installed("stats")
    gate = Gate(
        plan,
        chosen,
        _tolerance(tolerance),
        check_number("max_ratio", max_ratio, 1),
        check_number("min_coverage", min_coverage, 0, 1),
        bounds,
    )
    schema = Schema(opened, plan.keys, True, None, gate.columns())
    levels = gate.run()
    if on_failure == "raise" and not all(level.columns["passed"].all() for level in levels):
        error = CheckFailed(_message(forecasts.names[0], levels))
        error.table = schema.to_frame(levels)
        raise error
    return schema.deliver(lambda: levels)


def _bounds(limits: Mapping[Any, Any], percent: bool) -> dict[Metric, tuple[float, float]]:
    """Returns each metric's lowest and highest score that passes."""
    if not isinstance(limits, Mapping):
        raise TypeError(f"limits takes a dict such as {{'wape': 0.3}}, not {limits!r}.")
    bounds = {}
    for name, given in limits.items():
        metric, argument = find_metric("limits", name), f"limits: the bound on {name!r}"
        if isinstance(given, tuple | list) and len(given) == 2:
            low = check_number(argument, given[0], -math.inf)
            bounds[metric] = low, check_number(argument, given[1], low)
        elif metric.direction in TARGETS:
            best = TARGETS[metric.direction] * metric._factor(percent)
            bounds[metric] = best - check_number(argument, given, 0), best + given
        elif metric.direction == "none":
            raise ValueError(f"{argument} has no bad side. Pass a (low, high) pair.")
        else:
            bound = check_number(argument, given, -math.inf)
            bounds[metric] = (
                (-math.inf, bound) if metric.direction == "minimize" else (bound, math.inf)
            )
    return bounds


def _tolerance(given: float) -> float:
    """Refuses a tolerance written in percent, which would let almost any model pass."""
    if (tolerance := check_number("tolerance", given, 0)) >= 1:
        raise ValueError(
            f"tolerance is a share under 1, even with percent=True. For {tolerance:g}%, pass "
            f"{tolerance / 100:g}."
        )
    return tolerance


def _message(model: object, levels: Sequence[LevelTable]) -> str:
    """Lists the failures check by check, each with the total first."""
    failures = [
        (own, group, position)
        for own in levels[::-1]
        for position, group in np.argwhere(~own.columns["passed"]).tolist()
    ]
    # One outage fails the coverage of many segments, which must not bury the other failures.
    failures.sort(key=lambda failure: failure[2])
    checks = sum(own.columns["passed"].size for own in levels)
    lines = [f"{model!r} failed {len(failures):,} of {checks:,} checks."]
    for (groups, columns), group, position in failures[:_MOST_LISTED]:
        place = " & ".join(
            f"{key.name} = {as_text(groups.backend, labels[group : group + 1])}"
            for key, labels in groups.keys.items()
        )
        lines.append(f"- {place or 'total'}: {columns['reason'][position, group]}")
    if len(failures) > _MOST_LISTED:
        lines.append(f"The other {len(failures) - _MOST_LISTED:,} are in this error's .table.")
    return "\n".join(lines)
