"""This module tests the gaps between scores of the same groups, and gives them intervals.

Arrays have a row for each model and a column for each group.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.special import stdtr

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Score
from frame_metrics._formulas.gradient import (
    denominator,
    gradient,
    is_of_sums,
    is_ratio_of_sums,
    under_root,
    without_root,
)
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import Sum
from frame_metrics._formulas.terms import TRUE, Term, choose, substitute
from frame_metrics._groups.keys import Keys, windows_in
from frame_metrics._scoring.influence import (
    Influence,
    Leverage,
    Moments,
    needed_for,
    needed_for_leverage,
    needed_with_score,
)
from frame_metrics._scoring.intervals import (
    has_interval,
    intervals_of,
    signed_reaches,
    widest,
)
from frame_metrics._scoring.plan import Plan
from frame_metrics._typing import Array

# With more references than this among the groups, pairing each with each model would cost more
# than a pass that gives every row its own group's reference.
MOST_REFERENCES = 3
# Clusters' own statistics serve any pair, with no pass.
_MOST_REFERENCES_WITH_CLUSTERS = 10
# A copy of a model in float32 differs from it by about this share of its score.
_SINGLE_ROUNDING = 1e-6


def can_test(plan: Plan, metric: Metric) -> bool:
    if plan.independence is None or not has_interval(plan, metric):
        return False
    return plan.grain.units is not None or not metric._uses(Op.PERCENTILE)


def needed_for_gaps(
    clusters: Keys, scores: Sequence[Score], pairs: Sequence[tuple[Score, Score]]
) -> list[Term]:
    """Returns what can be measured along with the scores, for pairs that are known by then."""
    gaps = (_gap(clusters, a, b) for a, b in pairs if is_of_sums(a.value))
    needed = [*needed_for(clusters, gap, 4) for gap in gaps]
    return needed + [*needed_with_score(clusters, score) for score in scores]


def _gap(clusters: Keys, a: Score, b: Score) -> Term:
    """Returns a term on which each row has the influence that it has on a - b, under any root."""
    own, other = without_root(a), without_root(b)
    if not clusters and is_ratio_of_sums(own) and denominator(a) is denominator(b):
        # One sum of the rows' differences has far fewer powers to add up than two sums have.
        match [
            s
            for s in stat.statistics_in([own, other])
            if (s in gradient(own)) != (s in gradient(other))
        ]:
            case [Sum() as x, Sum() as y] if x.scope is y.scope:
                first, second = sorted((x, y), key=id)
                differences = stat.sum_of(first.values - second.values, x.scope)
                # The others are named too, or their scope, which reads every model, is searched.
                same: dict[Term, Term] = {s: s for s in stat.statistics_in([own])}
                return substitute(own, same | {x: differences if first is x else -differences})
    return own - other


class Gaps:
    """Gaps set each model's score against that of its reference, in one way of clustering.

    `reference` has a model's position for each model and group. A root such as RMSE is tested on
    what is under it, where one unit's pull is not hidden.
    """

    def __init__(self, influence: Influence, metric: Metric, reference: Array) -> None:
        self._influence, self._metric, self._reference = influence, metric, reference
        self._formulas = formulas = influence.level.formulas(metric)
        self._scores = influence.level.scores(metric)
        self._is_root = under_root(formulas[0].value) is not None
        terms, clusters = self._gap_terms(), influence.clusters
        needed = [*needed_for(clusters, term, 4) for own in terms for _, term in own]
        for score in formulas:
            needed += needed_for_leverage(clusters, score) + influence.needed_for_concentration(
                score
            )
        influence.require(needed)

        own = Leverage(*np.swapaxes([influence.leverage(score) for score in formulas], 0, 1))
        self._leverage = Leverage(
            own.units,
            np.maximum(own.factor, self._of_reference(own.factor)),
            np.minimum(own.freedom, self._of_reference(own.freedom)),
        )
        moments = np.full((len(Moments._fields), *reference.shape), np.nan)
        for i, own_terms in enumerate(terms):
            for groups, term in own_terms:
                found = influence.moments(term, Leverage(*(a[i] for a in self._leverage)))
                moments[:, i, groups] = np.array(found)[:, groups]
        self._moments = Moments(*moments)

    def _of_reference(self, values: Array) -> Array:
        return np.take_along_axis(values, self._reference, axis=0)

    def _gap_terms(self) -> list[list[tuple[Array, Term]]]:
        """Returns, for each model, sets of groups and the term that stands for its gap in them."""
        influence, scores, clusters = self._influence, self._formulas, self._influence.clusters
        references = [np.unique(own) for own in self._reference]
        most = _MOST_REFERENCES_WITH_CLUSTERS if clusters else MOST_REFERENCES
        are_few = is_of_sums(scores[0].value) and max(map(len, references)) <= most
        if are_few or windows_in(influence.level.keys):
            return [
                [(own == j, _gap(clusters, scores[i], scores[j])) for j in references[i] if j != i]
                for i, own in enumerate(self._reference)
            ]
        on_rows = [influence.on_rows(without_root(score)) for score in scores]
        chosen: dict[bytes, Term] = {}
        terms = []
        for i, own in enumerate(self._reference):
            if own.tobytes() not in chosen:
                among = [on_rows[j] for j in references[i]] or on_rows[:1]
                position = influence.lookup(references[i].searchsorted(own).astype(float))
                chosen[own.tobytes()] = choose(position, among)
            gap: Term = stat.sum_of(on_rows[i] - chosen[own.tobytes()], TRUE)
            terms.append([(own != i, gap)])
        return terms

    @cached_property
    def _own_variances(self) -> Array:
        influence = self._influence
        terms = [without_root(score) for score in self._formulas]
        terms = [term if is_of_sums(term) else influence.as_one_sum(term) for term in terms]
        influence.require(*needed_for(influence.clusters, term, 2) for term in terms)
        pairs = zip(terms, self._leverage.units, strict=True)
        return np.array([influence.central_sums(term, units, 2)[0] for term, units in pairs])

    def _error(self, k: Array) -> Array:
        """Returns the standard error of the score less k times its reference's."""
        variance, power = self._moments.variance, k * abs(k) if self._is_root else k
        if (k != 1).any():
            own, factor = self._own_variances, self._leverage.factor
            theirs = self._of_reference(own)
            parts = (
                power * variance,
                (1 - power) * factor * own,
                power * (power - 1) * factor * theirs,
            )
            variance = np.where(sum(parts) <= 1e-12 * sum(map(abs, parts)), 0, sum(parts))
        if not self._is_root:
            return np.sqrt(variance)
        roots = self._scores + abs(k) * self._of_reference(self._scores)
        return np.asarray(np.where(variance == 0, 0, np.sqrt(variance) / roots))

    def p_value(self, side: Any, k: Any, best: float, noise: Array, caution: Any = 1) -> Array:
        """Tests on one side whether a score is further from `best` than k times its reference is.

        With a `side` of -1 it tests whether the score is nearer. It is the paired t test, with
        `caution` times its degrees of freedom. A gap with no variance has no p-value.
        """
        own, freedom = self._scores - best, self._leverage.freedom
        against, k = self._of_reference(own), np.broadcast_to(k, own.shape)
        least = _SINGLE_ROUNDING * abs(against) / np.sqrt(freedom) + noise + np.finfo(float).tiny
        factors = [k]
        if self._metric.direction in TARGETS:
            # Two scores are as far from the target if they are equal, or if they mirror each other.
            factors.append(-k)
            sign = np.where(side > 0, np.sign(own), -np.sign(against))
        else:
            sign = -side if self._metric.direction == "maximize" else side
        t = np.full(own.shape, np.inf)
        for factor in factors:
            gap, error = sign * (own - factor * against), self._error(factor)
            if factor is not k:
                gap = np.where(side > 0, gap, -gap)
            is_certain = (error == 0) & (gap > least) & (self._moments.variance == 0)
            t = np.minimum(t, np.where(is_certain, np.inf, gap / np.maximum(error, least)))
        return np.asarray(np.where(t == np.inf, np.nan, stdtr(caution * freedom, -t)))

    def interval(self, confidence: Any) -> Array:
        """Returns the low and the high end of each score less its reference's."""
        influence, scores = self._influence, self._scores
        against, moments = self._of_reference(scores), self._moments
        below, above = signed_reaches(moments, self._leverage, confidence)
        scale = scores + against if self._is_root else 1
        ends = np.array([scores - against - below / scale, scores - against + above / scale])
        is_given = (moments.variance > 0) & np.isfinite(ends).all(axis=0)
        is_weak = np.array([influence.is_concentrated(score) for score in self._formulas])
        is_weak = is_weak | self._of_reference(is_weak)
        if (is_weak & is_given).any():
            low, high = intervals_of(influence, [self._metric], confidence)[self._metric]
            allowed = low - self._of_reference(high), high - self._of_reference(low)
            ends = np.where(is_weak, widest([ends, allowed]), ends)
        return np.where(is_given, ends, np.nan)

    def unpaired_interval(self, confidence: float) -> Array:
        """Returns the same for scores of different rows, from their own intervals (MOVER)."""
        low, high = intervals_of(self._influence, [self._metric], confidence)[self._metric]
        below, above, gap = self._scores - low, high - self._scores, self._scores
        gap = gap - self._of_reference(gap)
        down, up = (
            np.hypot(below, self._of_reference(above)),
            np.hypot(above, self._of_reference(below)),
        )
        return np.array([gap - down, gap + up])
