"""This module ranks losses, and makes a leaderboard of them. Arrays have a row for each model."""

import numpy as np

from frame_metrics._formulas.gradient import is_additive
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.ops import mean, total
from frame_metrics._groups.group_stats import Membership
from frame_metrics._typing import Array

# Losses this close differ only in the order that their rows were added.
_TIE = 1e-12
# Storing values rounds them by up to this share of their size, which no score can see beyond.
_ROUNDING = 4e-15
_RATIO_LIMIT = 100
_MEAN_ACTUAL = Metric("size", lambda y, p: mean(abs(y)))
_MEAN_SIZE = Metric("size", lambda y, p: mean(abs(y) + abs(p)))
_TOTAL_SIZE = Metric("size", lambda y, p: total(abs(y) + abs(p)))


def size_metric(metric: Metric) -> Metric:
    """Returns the metric for how large the values behind a score are, which `rounding` needs."""
    if is_additive(metric._term):
        return _TOTAL_SIZE
    return _MEAN_SIZE if metric.direction in TARGETS else _MEAN_ACTUAL


def rounding(metric: Metric, scores: Array, sizes: Array) -> Array:
    """Returns, for each column, the gap in the metric that rounding alone can make."""
    if metric.unit == "squared":
        sizes = 2 * sizes * np.sqrt(abs(scores))
    elif metric.unit != "actual":
        sizes = np.ones_like(sizes)
    # The smallest counts, so that one wild model does not tie the others.
    finite = np.where(np.isfinite(sizes), sizes, np.nan)
    return np.asarray(_ROUNDING * np.nan_to_num(np.fmin.reduce(finite, axis=0)))


def ranks(loss: Array, noise: Array) -> tuple[Array, Array]:
    """Returns the best and the worst rank that each model ties for, where `noise` is no gap."""
    order = loss.argsort(axis=0)
    ordered = np.take_along_axis(loss, order, axis=0)
    slack = _TIE * np.minimum(abs(ordered[:-1]), abs(ordered[1:])) + noise
    is_tied = (ordered[1:] == ordered[:-1]) | (np.diff(ordered, axis=0) <= slack)
    places = np.arange(1, len(loss) + 1)[:, None]
    edge = np.zeros((1, loss.shape[1]), bool)
    best = np.maximum.accumulate(np.where(np.vstack([edge, is_tied]), 0, places))
    worst = np.where(np.vstack([is_tied, edge]), len(loss), places)
    worst = np.minimum.accumulate(worst[::-1])[::-1]
    found = np.empty((2, *loss.shape))
    np.put_along_axis(found[0], order, best, axis=0)
    np.put_along_axis(found[1], order, worst, axis=0)
    found[:, np.isnan(loss)] = np.nan
    return found[0], found[1]


def leaderboard(
    loss: Array, against: Array, places: Array, weights: Array, membership: Membership
) -> dict[str, Array]:
    """Returns each group's leaderboard, from its units' losses, their references' and `ranks`."""

    def average(values: Array) -> Array:
        counted = ~np.isnan(values) & (weights > 0)
        pairs = zip(
            np.where(counted, weights * values, 0), np.where(counted, weights, 0), strict=True
        )
        return np.array([membership.add(top) / membership.add(bottom) for top, bottom in pairs])

    rank = places.mean(axis=0)
    models = np.count_nonzero(~np.isnan(loss), axis=0)
    ratio = np.where(loss == against, 1, loss / against)
    clipped = ratio.clip(1 / _RATIO_LIMIT, _RATIO_LIMIT)
    return {
        "mean_rank": average(rank),
        "win_rate": average((models - rank) / (models - 1)),
        "gmean_skill": 1 - np.exp(average(np.log(clipped))),
        "n_clipped": np.array(
            [membership.add(own) for own in (abs(ratio - clipped) > 0) & (weights > 0)]
        ),
    }


def q_values(p_values: Array) -> Array:
    """Applies Benjamini and Hochberg's rule to p-values that are adjusted within their groups."""
    is_tested = ~np.isnan(p_values)
    tested, groups = p_values[is_tested], np.count_nonzero(is_tested.any(axis=0))
    order = tested.argsort()
    adjusted = np.empty(len(tested))
    scaled = tested[order] * groups / np.arange(1, len(tested) + 1)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    result = np.full(p_values.shape, np.nan)
    result[is_tested] = adjusted.clip(tested, 1)
    return result
