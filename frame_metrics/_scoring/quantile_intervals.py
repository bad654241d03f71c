"""This module gives medians and quantiles their confidence intervals, from binomial ranks."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import bdtrik, ndtri, stdtrit

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Score
from frame_metrics._formulas.statistics import Quantile
from frame_metrics._formulas.terms import ONE, number, substitute
from frame_metrics._scoring.influence import (
    Influence,
    needed_for,
    needed_for_leverage,
)
from frame_metrics._typing import Array


def quantile_in(score: Score) -> Quantile | None:
    return next((s for s in stat.statistics_in([score.value]) if isinstance(s, Quantile)), None)


def quantile_intervals(
    influence: Influence, scores: Sequence[Score], confidence: float
) -> list[tuple[Array, Array]]:
    """Returns the values at the ranks that hold each quantile, in a sample of effective size."""
    tail = (1 - confidence) / 2
    formulas, are_possible = [], []
    for score, size in zip(scores, _effective_sizes(influence, scores, confidence), strict=True):
        quantile = quantile_in(score)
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
    """Returns how many independent rows would fix the share below each quantile as well."""
    shares: list[list[Score]] = []
    for score in scores:
        quantile = quantile_in(score)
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
        *(
            *needed_for(influence.clusters, share.value, 2),
            *needed_for_leverage(influence.clusters, share),
        )
        for share in (*own for own in shares)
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
