"""The standard error of the gap between two scores of the same groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Score
from frame_metrics._formulas.gradient import is_of_sums, under_root, without_root
from frame_metrics._formulas.terms import TRUE, Term, choose
from frame_metrics._groups.keys import Keys
from frame_metrics._scoring.influence import Influence, needed_for, needed_for_leverage
from frame_metrics._scoring.plan import Plan
from frame_metrics._typing import Array

# With more references than this among the groups, pairing each with each model would cost more
# than a pass that gives every row its own group's reference.
MOST_REFERENCES = 3
# Clusters' own statistics serve any pair, with no pass.
_MOST_REFERENCES_WITH_CLUSTERS = 10


class Errors(NamedTuple):
    """Each has a row for each score and a column for each group."""

    of_difference: Array
    of_sum: Array
    freedom: Array
    # Whether both scores rest on enough units for an interval. A test of equality needs fewer.
    is_supported: Array

    def margin(self, tail: Array | float) -> Array:
        """Half the width of the difference's interval that leaves out this much on each side."""
        from scipy.special import stdtrit

        margin = self.of_difference * stdtrit(self.freedom, 1 - tail)
        return np.where(self.is_supported, margin, np.nan)


def _pair(a: Term, b: Term, with_sum: bool) -> list[Term]:
    return [a - b, a + b] if with_sum else [a - b]


def needed_for_pairs(
    clusters: Keys, pairs: Sequence[tuple[Score, Score]], with_sum: bool
) -> list[Term]:
    """What can be measured along with the scores, if the pairs are known by then."""
    terms = [
        t
        for a, b in pairs
        for t in _pair(without_root(a), without_root(b), with_sum)
        if is_of_sums(t)
    ]
    return [needed for term in terms for needed in needed_for(clusters, term, 2)]


def standard_errors(
    plan: Plan, influence: Influence, scores: Sequence[Score], reference: Array, with_sum: bool
) -> Errors:
    """Of each score against its reference, a position among the scores for each group."""
    # A root is tested on what is under it, where one unit's pull is not hidden.
    inside = [without_root(score) for score in scores]
    references = [np.unique(own) for own in reference]
    # For each score: the groups, and the terms whose influence holds for them.
    gaps: list[list[tuple[Array, list[Term]]]]
    most = _MOST_REFERENCES_WITH_CLUSTERS if influence.clusters else MOST_REFERENCES
    if plan.is_rolling or (is_of_sums(inside[0]) and max(map(len, references)) <= most):
        gaps = [
            [(own == j, _pair(inside[i], inside[j], with_sum)) for j in references[i] if j != i]
            for i, own in enumerate(reference)
        ]
    else:
        influences = [influence.on_rows(term) for term in inside]
        chosen: dict[bytes, Term] = {}
        gaps = []
        for i, own in enumerate(reference):
            if own.tobytes() not in chosen:
                among = [influences[j] for j in references[i]] or influences[:1]
                position = influence.lookup(references[i].searchsorted(own).astype(float))
                chosen[own.tobytes()] = choose(position, among)
            terms = _pair(influences[i], chosen[own.tobytes()], with_sum)
            gaps.append([(own != i, [stat.sum_of(term, TRUE) for term in terms])])
    needed = [
        t
        for own in gaps
        for _, terms in own
        for term in terms
        for t in needed_for(influence.clusters, term, 2)
    ]
    for score in scores:
        needed += [
            *needed_for_leverage(influence.clusters, score),
            *influence.needed_for_support(score),
        ]
    influence.require(needed)

    units, factor, freedom = np.swapaxes([influence.leverage(score) for score in scores], 0, 1)
    variances = np.full((2, *reference.shape), np.nan)
    for i, own_gaps in enumerate(gaps):
        for groups, terms in own_gaps:
            for variance, term in zip(variances, terms, strict=False):
                variance[i, groups] = influence.central_sums(term, units[i], 2)[0][groups]

    def of_reference(values: Array) -> Array:
        return np.take_along_axis(values, reference, axis=0)

    errors = np.sqrt(variances * np.maximum(factor, of_reference(factor)))
    if under_root(scores[0].value) is not None:
        roots = np.array([influence.stats[score.value] for score in scores])
        errors = np.where(errors == 0, 0, errors / (roots + of_reference(roots)))
    is_supported = np.array([influence.is_supported(score) for score in scores])
    return Errors(
        errors[0],
        errors[1],
        np.minimum(freedom, of_reference(freedom)),
        is_supported & of_reference(is_supported),
    )
