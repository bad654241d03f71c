"""This module gives `ae_ratio` and `pbias` an interval in groups that have only a few events.

It is Fay and Feuer's gamma interval, which allows for one more event of the table's typical size.
"""

from typing import Any

import numpy as np
lazy from scipy.special import gammaincinv

from frame_metrics._formulas.binding import Score
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.gradient import denominator, gradient
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.statistics import Sum
from frame_metrics._scoring.influence import Influence
from frame_metrics._typing import Array

_FEWEST_EVENTS = 5


def with_rare_events(
    influence: Influence, metric: Metric, score: Score, ends: tuple[Array, Array], confidence: Any
) -> tuple[Array, Array]:
    """Returns the ends, replaced in each group that has under five rows or clusters with events."""
    is_ratio = metric._term is CATALOGUE["ae_ratio"]._term
    sums = [own for own in gradient(score.value) if isinstance(own, Sum)]
    if not (is_ratio or metric._term is CATALOGUE["pbias"]._term) or len(sums) != 2:
        return ends
    # ae_ratio is Σy / Σp, and pbias is Σ(p - y) / Σ abs(y).
    bottom = denominator(score)
    [top] = (own for own in sums if own is not bottom)
    [actual] = [top] if is_ratio else [own for own in sums if own is not top]
    observed, stats = influence.stats[actual], influence.stats
    expected = stats[bottom] if is_ratio else observed + stats[top]
    is_rare = influence.count_units(actual, lambda part: part != 0) < _FEWEST_EVENTS
    is_rare &= np.isfinite(influence.leverage(score).units + stats[score.value])
    if not is_rare.any():
        return ends
    is_rare &= (expected > 0) & (influence.count_units(actual, lambda part: part < 0) == 0)

    squares = influence.sum_of_squares(actual)
    ratio, variance = observed / expected, squares / expected**2
    one_more = squares.sum() / observed.sum() / expected
    low, high = (
        gammaincinv(mean**2 / spread, share) * spread / mean
        for mean, spread, share in (
            (ratio, variance, (1 - confidence) / 2),
            (ratio + one_more, variance + one_more**2, (1 + confidence) / 2),
        )
    )
    low = np.where((ratio == 0) & (high > 0), 0, low)
    if not is_ratio:
        low, high = 1 / high - 1, 1 / low - 1
    return np.where(is_rare, low, ends[0]), np.where(is_rare, high, ends[1])
