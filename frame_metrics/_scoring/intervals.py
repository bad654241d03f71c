"""This module gives scores their confidence intervals.

Errors are skewed, so an interval is bent by Hall's cubic transformation, and Student's t takes its
degrees of freedom from the kurtosis (Satterthwaite). Where a few units hold a score, it is wide.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import BoundMetrics, Score
from frame_metrics._formulas.gradient import (
    gradient,
    is_of_sums,
    is_ratio_of_sums,
    magnitude,
    under_root,
    without_root,
)
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import Sum
from frame_metrics._formulas.terms import Term, substitute
from frame_metrics._scoring.grain import Units
from frame_metrics._scoring.influence import (
    Influence,
    Leverage,
    Moments,
    needed_for,
    needed_for_leverage,
    needed_with_score,
)
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.quantile_intervals import quantile_in, quantile_intervals
from frame_metrics._scoring.rare_events import with_rare_events
from frame_metrics._typing import Array

type Ends = tuple[Array, Array]

_FEWEST_BEHIND_VARIANCE = 4


def has_interval(plan: Plan, metric: Metric) -> bool:
    if metric.direction == "none":  # It describes the data, and estimates no error.
        return False
    if plan.grain.units is not None:
        return True
    if metric._is_nested:  # A row's influence would also have to reach the other rows.
        return False
    if metric._uses(Op.PERCENTILE):
        return metric._term.op is Op.PERCENTILE and 0 < metric._term.value < 1
    # The others' influence is measured from the group's mean, and a row is in many windows.
    return not metric._uses(Op.LARGEST) and not (plan.is_rolling and metric._uses(Op.COVARIANCE))


def needed_for_intervals(
    plan: Plan, metrics: Sequence[Metric], bound: Sequence[BoundMetrics]
) -> list[Term]:
    """Returns the statistics for intervals that can be measured in the same pass as the scores."""
    assert plan.independence is not None
    clusters, needed = plan.independence.ways[0], []
    for score in (own.scores[m] for own in bound for m in metrics if has_interval(plan, m)):
        needed += needed_with_score(clusters, score)
        if is_of_sums(score.value):
            needed += needed_for(clusters, without_root(score), 4)
    return needed


def intervals(plan: Plan, level: Level, metrics: Sequence[Metric]) -> dict[Metric, Array]:
    """Returns the low and the high ends, by model and group, of each metric that has them."""
    assert plan.independence is not None
    assert plan.ci is not None
    chosen = [metric for metric in metrics if has_interval(plan, metric)]
    ways = [intervals_of(Influence(level, way), chosen, plan.ci) for way in plan.independence.ways]
    return {metric: widest([own[metric] for own in ways]) for metric in chosen}


def widest(intervals: Sequence[Array | Ends]) -> Array:
    """Returns the interval that holds all of these. An undefined one is passed over."""
    lows, highs = zip(*intervals, strict=True)
    return np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])


def intervals_of(
    influence: Influence, metrics: Sequence[Metric], confidence: Any
) -> dict[Metric, Array]:
    """Does the work of `intervals` for one way of clustering. The metrics share their passes."""
    level = influence.level
    scores = [(metric, score) for metric in metrics for score in level.formulas(metric)]
    ranked = [score for _, score in scores if quantile_in(score) is not None]
    ends = quantile_intervals(influence, ranked, confidence)
    found = {score.value: own for score, own in zip(ranked, ends, strict=True)}
    others = [score for _, score in scores if score.value not in found]
    terms = {score.value: _term(influence, score) for score in others}
    influence.require(*_needed(influence, own, terms[own.value]) for own in others)
    result: dict[Metric, Array] = {}
    for metric in metrics:
        by_model = [
            found.get(score.value)
            or _interval(influence, metric, score, terms[score.value], confidence, i)
            for i, score in enumerate(level.formulas(metric))
        ]
        result[metric] = np.swapaxes(by_model, 0, 1)
    return result


def lacks_events(level: Level) -> Array:
    """Tells where every actual is 0 although other groups' are not, which shows no error's size."""
    events = level.counts("n") - level.counts("n_zero")
    return np.asarray((events == 0) & events.any(axis=1, keepdims=True))


def _term(influence: Influence, score: Score) -> Term:
    term = without_root(score)
    return term if is_of_sums(term) else influence.as_one_sum(term)


def _needed(influence: Influence, score: Score, term: Term) -> list[Term]:
    clusters = influence.clusters
    concentration = influence.needed_for_concentration(score)
    return [*needed_for(clusters, term, 4), *needed_for_leverage(clusters, score), *concentration]


def _interval(
    influence: Influence, metric: Metric, score: Score, term: Term, confidence: Any, model: int
) -> Ends:
    """Returns one model's interval, by the method that suits the metric's range."""
    leverage, value = influence.leverage(score), influence.stats[without_root(score)]
    moments, is_root = influence.moments(term, leverage), under_root(score.value) is not None
    low, high = (max(metric.range[0], 0) ** 2, metric.range[1] ** 2) if is_root else metric.range
    is_given: Any = (moments.variance > 0) & ~lacks_events(influence.level)[model]
    if math.isfinite(high - low):
        if is_of_sums(score.value):
            ends, is_given = _of_share(value, low, high, moments, leverage, confidence), np.True_
        else:
            ends = _of_correlation(influence, score, low, high, moments, confidence)
    elif math.isfinite(low):
        nearest, furthest = _of_loss(influence, score, value - low, moments, confidence)
        ends = low + nearest, low + furthest
    elif math.isfinite(high):
        if not is_of_sums(score.value):
            least = (high - value) ** 2 * _hidden_variance(influence, score)
            moments = moments._replace(variance=np.maximum(moments.variance, least))
        moments = moments._replace(skew=-moments.skew)
        nearest, furthest = _of_loss(influence, score, high - value, moments, confidence)
        ends = high - furthest, high - nearest
    else:
        below, above = signed_reaches(moments, leverage, confidence)
        ends = value - below, value + above
        is_weak = influence.is_concentrated(score) | is_lopsided(moments)
        if is_ratio_of_sums(score.value) and (is_weak & is_given).any():
            bound = _bound_on_signed(influence, metric, score, confidence)
            lower, upper = np.where(is_weak, widest([ends, bound]), ends)
            ends = lower, upper
    is_given = is_given & np.isfinite(moments.variance)
    lower, upper = (np.where(is_given, end.clip(low, high), np.nan) for end in ends)
    if not isinstance(influence.level.observations, Units):
        lower, upper = with_rare_events(influence, metric, score, (lower, upper), confidence)
    return (np.sqrt(lower), np.sqrt(upper)) if is_root else (lower, upper)


def is_lopsided(moments: Moments) -> Array:
    """Signed errors cancel, so it is their squares that show whether a few units hold a score."""
    return moments.concentration * _FEWEST_BEHIND_VARIANCE > 1


def _critical(moments: Moments, leverage: Leverage, confidence: Any, most: Any = np.inf) -> Array:
    excess = (moments.concentration - 1 / leverage.units).clip(0, 1)
    freedom = np.fmin(np.minimum(leverage.freedom, 2 / excess), most)
    return _t_quantile(freedom, confidence)


def _t_quantile(freedom: Array, confidence: Any) -> Array:
    """Returns Student's critical values. Each is slow to find, so equal ones are found once."""
    pairs = freedom + 1j * (1 + confidence) / 2
    distinct, positions = np.unique(pairs, return_inverse=True)
    return np.asarray(stdtrit(distinct.real, distinct.imag)[positions])


def _hall_reaches(
    moments: Moments, leverage: Leverage, confidence: Any, most: Any = np.inf
) -> Ends:
    critical, error = _critical(moments, leverage, confidence, most), np.sqrt(moments.variance)
    below, above = (_reach(side, critical, moments.skew, moments.skew) for side in (-1, 1))
    return below * error, above * error


def signed_reaches(moments: Moments, leverage: Leverage, confidence: Any) -> Ends:
    """Returns how far the interval of a bias or a difference reaches below it, and above.

    A sample can lack the rare large errors of one side, so it allows for one more typical unit.
    """
    critical = _t_quantile(leverage.freedom, confidence)
    reach = moments.typical + critical * np.sqrt(moments.variance + moments.typical**2)
    below, above = _hall_reaches(moments, leverage, confidence)
    return np.maximum(below, reach), np.maximum(above, reach)


def _of_loss(
    influence: Influence, score: Score, distance: Array, moments: Moments, confidence: Any
) -> Ends:
    """Returns the interval of a score's distance from its one bound."""
    most = _most_freedom(influence, score)
    critical = _critical(moments, influence.leverage(score), confidence, most)
    return _on_log_scale(distance, np.sqrt(moments.variance), critical, moments.skew)


def _bound_on_signed(influence: Influence, metric: Metric, score: Score, confidence: Any) -> Ends:
    """Returns what the errors' sizes allow: a bias lies within the upper end of its MAE."""
    sums = (own for own in gradient(score.value) if isinstance(own, Sum))
    sizes = {own: stat.sum_of(magnitude(own.values), own.scope) for own in sums}
    loss = score._replace(value=substitute(score.value, dict(sizes.items())))
    influence.require(_needed(influence, loss, loss.value))
    moments = influence.moments(loss.value, influence.leverage(loss))
    low, high = _of_loss(influence, loss, influence.stats[loss.value], moments, confidence)
    return (low if metric.direction == "one" else -high), high


def _of_share(
    value: Array, low: float, high: float, moments: Moments, leverage: Leverage, confidence: Any
) -> Ends:
    """Returns the interval of a mean that has two bounds, so that no row of it can be large."""
    below, above = _hall_reaches(moments, leverage, confidence)
    # All hits do not prove a share of 1: this much could differ and go unseen.
    unseen = np.where(moments.variance == 0, 1 - ((1 - confidence) / 2) ** (1 / leverage.units), 0)
    return value - below + unseen * (low - value), value + above + unseen * (high - value)


def _of_correlation(
    influence: Influence, score: Score, low: float, high: float, moments: Moments, confidence: Any
) -> Ends:
    """Returns the interval of any other score with two bounds, on the scale of Fisher's z."""
    middle, half, leverage = (low + high) / 2, (high - low) / 2, influence.leverage(score)
    scaled = (influence.stats[score.value] - middle) / half
    on_scale = moments.variance / (half * (1 - scaled**2)) ** 2
    # On normal values, half of the hidden variance is Fisher's own 1 / n.
    moments = moments._replace(
        variance=np.maximum(on_scale, _hidden_variance(influence, score) / 2)
    )
    below, above = _hall_reaches(moments, leverage, confidence, _most_freedom(influence, score))
    lower, upper = (middle + half * np.tanh(np.arctanh(scaled) + step) for step in (-below, above))
    return lower, upper


def _hidden_variance(influence: Influence, score: Score) -> Array:
    """One outlier can fill every sum in R² or a correlation, and so hide its own influence."""
    return np.asarray(
        np.nan_to_num(1 / influence.effective_units(score) - 1 / influence.leverage(score).units)
    )


def _most_freedom(influence: Influence, score: Score) -> Array:
    """A score is as uncertain as the number of units that it mostly comes from."""
    return (influence.effective_units(score) - 2).clip(1)


def _on_log_scale(distance: Array, error: Array, critical: Array, skew: Array) -> Ends:
    """Returns an interval for a positive distance, which nears 0 and never reaches it."""
    variation = np.nan_to_num(error / distance, nan=0, posinf=0)
    # The logarithm itself bends the near end, so less of the skew is left to correct there.
    near, far = _reach(-1, critical, skew - 1.5 * variation, skew), _reach(1, critical, skew, skew)
    return distance * np.exp(-near * variation), distance * np.exp(far * variation)


def _reach(side: int, critical: Array, bend: Array, skew: Array) -> Array:
    """Returns how many standard errors an end lies from the score, by Hall's transformation."""
    shifted = -side * critical - skew / 6
    root = np.cbrt(1 + bend * shifted)
    # Past a point the cubic flattens out, and would stretch one side without reason.
    return np.asarray((-side * 3 * shifted / (root * root + root + 1)).clip(0, 2 * critical))
