"""Ranks of losses, and what a leaderboard makes of them. Arrays have a row for each model."""

import numpy as np

from frame_metrics._groups.group_stats import Membership
from frame_metrics._typing import Array

# Losses this close differ only in the order that their rows were added.
_TIE = 1e-12
_RATIO_LIMIT = 100


def ranks(loss: Array, noise: Array) -> tuple[Array, Array]:
    """The best and the worst rank that each model ties for. Within `noise`, losses are equal."""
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
    loss: Array, noise: Array, reference: Array, weights: Array, membership: Membership
) -> dict[str, Array]:
    """From the units' losses, each group's mean rank, win rate and geometric mean skill."""

    def mean(values: Array) -> Array:
        counted = ~np.isnan(values) & (weights > 0)
        pairs = zip(
            np.where(counted, weights * values, 0), np.where(counted, weights, 0), strict=True
        )
        return np.array([membership.add(top) / membership.add(bottom) for top, bottom in pairs])

    rank = np.mean(ranks(loss, noise), axis=0)
    models = np.count_nonzero(~np.isnan(loss), axis=0)
    against = np.take_along_axis(loss, reference[:, membership.group], axis=0)
    ratio = np.where(loss == against, 1, loss / against).clip(1 / _RATIO_LIMIT, _RATIO_LIMIT)
    return {
        "mean_rank": mean(rank),
        "win_rate": mean((models - rank) / (models - 1)),
        "gmean_skill": 1 - np.exp(mean(np.log(ratio))),
    }


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's rule, for p-values that are already adjusted within their group."""
    is_tested = ~np.isnan(p_values)
    tested, groups = p_values[is_tested], np.count_nonzero(is_tested.any(axis=0))
    order = tested.argsort()
    adjusted = np.empty(len(tested))
    scaled = tested[order] * groups / np.arange(1, len(tested) + 1)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    result = np.full(p_values.shape, np.nan)
    result[is_tested] = adjusted.clip(tested, 1)
    return result
