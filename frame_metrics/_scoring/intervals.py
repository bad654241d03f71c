"""Confidence intervals of scores.

Errors are skewed, so an interval is bent by Hall's cubic transformation, and Student's t takes its
degrees of freedom from the kurtosis (Satterthwaite). Quantiles get binomial ranks.
"""

import math
from collections.abc import Sequence

import numpy as np

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import BoundMetrics, Score
from frame_metrics._formulas.gradient import is_of_sums, under_root, without_root
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import Quantile
from frame_metrics._formulas.terms import ONE, Term, number, substitute
from frame_metrics._scoring.influence import (
    Influence,
    needed_for,
    needed_for_leverage,
    needed_with_score,
)
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.plan import Plan
from frame_metrics._typing import Array

Ends = tuple[Array, Array]

# Signed errors cancel, so it is their squares that show whether a few units hold the score.
_FEWEST_BEHIND_VARIANCE = 4


def has_interval(plan: Plan, metric: Metric) -> bool:
    if metric.direction == "none":  # It describes the data, and estimates no error.
        return False
    if plan.grain.units is not None:
        return True
    if metric._uses(Op.PERCENTILE):
        return metric._term.op is Op.PERCENTILE and 0 < metric._term.value < 1
    # The others' influence is measured from the group's mean, and a row is in many windows.
    return not metric._uses(Op.LARGEST) and not (plan.is_rolling and metric._uses(Op.COVARIANCE))


def needed_for_intervals(
    plan: Plan, metrics: Sequence[Metric], bound: Sequence[BoundMetrics]
) -> list[Term]:
    """Returns the statistics for intervals that can be measured in the same pass as the scores."""
    assert plan.independence is not None
    clusters, needed = plan.independence.clusters, []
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
    scores = [(metric, score) for metric in chosen for score in level.formulas(metric)]
    found = _intervals(Influence(level, plan.independence.clusters), scores, plan.ci)
    ends: Array = np.reshape(found, (len(chosen), len(level.bound), 2, level.stats.size))
    return dict(zip(chosen, ends.swapaxes(1, 2), strict=True))


def _intervals(
    influence: Influence, scores: Sequence[tuple[Metric, Score]], confidence: float
) -> list[Ends]:
    """Returns each score's interval. Those that take further passes share them."""
    ranked = [score for metric, score in scores if _quantile_in(score) is not None]
    found = dict(
        zip((s.value for s in ranked), _of_quantiles(influence, ranked, confidence), strict=True)
    )
    terms = {
        score.value: term if is_of_sums(term := without_root(score)) else influence.as_one_sum(term)
        for _, score in scores
        if score.value not in found
    }
    needed = [
        needed for term in terms.values() for needed in needed_for(influence.clusters, term, 4)
    ]
    needed += [t for _, s in scores if s.value in terms for t in influence.needed_for_support(s)]
    influence.require(needed)
    return [
        found.get(score.value)
        or _of_influence(influence, metric, score, terms[score.value], confidence)
        for metric, score in scores
    ]


def _of_influence(
    influence: Influence, metric: Metric, score: Score, term: Term, confidence: float
) -> Ends:
    from scipy.special import stdtrit

    value, (units, factor, freedom) = (
        influence.stats[without_root(score)],
        influence.leverage(score),
    )
    second, third, fourth = influence.central_sums(term, units, 4)
    error = np.sqrt(second * factor)
    skew = np.nan_to_num(third / second**1.5).clip(-1, 1)
    concentration = np.nan_to_num(fourth / second**2)
    excess = (concentration - 1 / units).clip(0, 1)
    freedom = np.minimum(freedom, 2 / excess)
    if math.isfinite(metric.range[0]) != math.isfinite(metric.range[1]):
        # A loss is as uncertain as the number of units that it mostly comes from.
        freedom = np.fmin(freedom, influence.effective_units(score) - 2)
    critical = stdtrit(freedom, (1 + confidence) / 2)
    reaches = [_reach(side, critical, skew, skew) for side in (-1, 1)]
    is_root = under_root(score.value) is not None
    low, high = (max(metric.range[0], 0) ** 2, metric.range[1] ** 2) if is_root else metric.range
    is_given = influence.is_supported(score)

    if math.isfinite(high - low):
        if is_of_sums(score.value):
            ends = value - reaches[0] * error, value + reaches[1] * error
            is_given[:] = True  # No row of a bounded mean can be large.
        else:
            ends = _on_logit_scale(value, (-reaches[0] * error, reaches[1] * error), low, high)
        # All hits do not prove a share of 1: this much could differ and go unseen.
        unseen = np.where(second == 0, 1 - ((1 - confidence) / 2) ** (1 / units), 0)
        ends = ends[0] + unseen * (low - value), ends[1] + unseen * (high - value)
    elif math.isfinite(low):
        nearest, furthest = _on_log_scale(value - low, error, critical, skew)
        ends = low + nearest, low + furthest
    elif math.isfinite(high):
        if not is_of_sums(score.value):
            # One outlier can fill both sums of R², and so hide its own influence on their ratio.
            least = np.sqrt((1 / influence.effective_units(score) - 1 / units).clip(0))
            error = np.maximum(error, (high - value) * np.nan_to_num(least))
        nearest, furthest = _on_log_scale(high - value, error, critical, -skew)
        ends = high - furthest, high - nearest
    else:
        ends = value - reaches[0] * error, value + reaches[1] * error
        is_given &= concentration * _FEWEST_BEHIND_VARIANCE <= 1
    is_given &= np.isfinite(error)
    lower, upper = (np.where(is_given, end.clip(low, high), np.nan) for end in ends)
    return (np.sqrt(lower), np.sqrt(upper)) if is_root else (lower, upper)


def _on_log_scale(distance: Array, error: Array, critical: Array, skew: Array) -> Ends:
    """For a score's distance from its one bound, which the interval nears and never reaches."""
    variation = np.nan_to_num(error / distance, nan=0, posinf=0)
    # The logarithm itself bends the near end, so less of the skew is left to correct there.
    near, far = _reach(-1, critical, skew - 1.5 * variation, skew), _reach(1, critical, skew, skew)
    return distance * np.exp(-near * variation), distance * np.exp(far * variation)


def _reach(side: int, critical: Array, bend: Array, skew: Array) -> Array:
    """How many standard errors an end lies from the score, by Hall's transformation."""
    shifted = -side * critical - skew / 6
    root = np.cbrt(1 + bend * shifted)
    # SortedHistory a point the cubic flattens out, and would stretch one side without reason.
    return np.asarray((-side * 3 * shifted / (root * root + root + 1)).clip(0, 2 * critical))


def _on_logit_scale(value: Array, steps: Ends, low: float, high: float) -> Ends:
    """For a correlation, this is Fisher's z."""
    middle, half = (low + high) / 2, (high - low) / 2
    scaled = (value - middle) / half

    def moved(step: Array) -> Array:
        on_scale = np.tanh(np.arctanh(scaled) + step / half / (1 - scaled**2))
        return np.where(np.abs(scaled) < 1, middle + half * on_scale, value + step)

    return moved(steps[0]), moved(steps[1])


def _quantile_in(score: Score) -> Quantile | None:
    return next((s for s in stat.statistics_in([score.value]) if isinstance(s, Quantile)), None)


def _of_quantiles(influence: Influence, scores: Sequence[Score], confidence: float) -> list[Ends]:
    """The values at the ranks that hold the quantile in a binomial sample of the effective size."""
    from scipy.special import bdtrik

    tail = (1 - confidence) / 2
    formulas, are_possible = [], []
    for score, size in zip(scores, _effective_sizes(influence, scores, confidence), strict=True):
        quantile = _quantile_in(score)
        assert quantile is not None
        sizes, of_group = np.unique(size, return_inverse=True)
        # How many values may lie beyond each end.
        below, above = (
            np.floor(bdtrik(tail, sizes, share))[of_group]
            for share in (quantile.share.value, 1 - quantile.share.value)
        )
        shares = quantile.share.value, 1 - quantile.share.value
        are_possible.append(np.maximum(*(share**size for share in shares)) <= tail)
        for share in ((below + 0.5) / size, 1 - (above + 0.5) / size):
            at = influence.lookup(np.nan_to_num(share).clip(0, 1))
            end = stat.quantile(quantile.values, at, quantile.weight, quantile.scope)
            formulas.append(substitute(score.value, {quantile: end}))
    influence.require(formulas, by_cluster=False)
    return [
        (np.where(can, influence.stats[low], np.nan), np.where(can, influence.stats[high], np.nan))
        for can, low, high in zip(are_possible, formulas[::2], formulas[1::2], strict=True)
    ]


def _effective_sizes(
    influence: Influence, scores: Sequence[Score], confidence: float
) -> list[Array]:
    """How many independent rows would fix the share below each quantile as well as these do."""
    from scipy.special import ndtri, stdtrit

    shares: list[list[Score]] = []
    for score in scores:
        quantile = _quantile_in(score)
        assert quantile is not None
        weight, scope, at = (
            quantile.weight,
            quantile.scope,
            influence.lookup(influence.stats[quantile]),
        )
        # Where many rows equal the quantile, one of the two says little.
        flags = (
            [quantile.values < at, quantile.values <= at]
            if influence.clusters or weight is not ONE
            else []
        )
        means = (
            stat.sum_of(weight * number(f), scope) / stat.weight_of(weight, scope) for f in flags
        )
        shares.append([Score(mean, score.size) for mean in means])
    influence.require(
        needed
        for share in (share for own in shares for share in own)
        for needed in (
            *needed_for(influence.clusters, share.value, 2),
            *needed_for_leverage(influence.clusters, share),
        )
    )
    sizes = []
    for score, own in zip(scores, shares, strict=True):
        size = influence.stats[score.size]
        for share in own:
            units, factor, freedom = influence.leverage(share)
            [second], mean = (
                influence.central_sums(share.value, units, 2),
                influence.stats[share.value],
            )
            upper = (1 + confidence) / 2
            widening = (stdtrit(freedom, upper) / ndtri(upper)) ** 2
            effective = np.fmin(mean * (1 - mean) / (second * factor), influence.stats[score.size])
            size = np.minimum(size, np.floor(effective / widening))
        sizes.append(size)
    return sizes
