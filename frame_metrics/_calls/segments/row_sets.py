"""This module tests whether one set of rows scores worse than another.

A row has two numbers: its influence on the metric, and its mass, which is what it adds to the
metric's denominator. A set is worse when it has more influence per mass than the other rows.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtr

from frame_metrics._groups.group_stats import Membership
from frame_metrics._scoring.influence import FEWEST_UNITS
from frame_metrics._typing import Array


class RowSets(NamedTuple):
    """Row sets hold the sums of several sets of rows, with an entry in each array for each set.

    `total` is the sum of a set's influence, so `total / mass` is how far its score lies above the
    overall one.
    """

    n: Array
    mass: Array
    total: Array
    # The variance of the total, per row, and how many rows or clusters it is taken from.
    variance: Array
    units: Array
    # 1 where a higher score is worse, and -1 where a lower one is.
    sign: Array

    def take(self, positions: Array) -> RowSets:
        return RowSets(*(field[positions] for field in self))

    def with_sums(self, n: Array, mass: Array, total: Array) -> RowSets:
        """Returns the subsets that have these sums. Each keeps its set's variance per row."""
        return self._replace(n=n, mass=mass, total=total, units=np.minimum(self.units, n))

    def without(self, n: Array, mass: Array, total: Array) -> RowSets:
        """Returns what is left of each set once rows with these sums are taken out."""
        return self.with_sums(self.n - n, self.mass - mass, self.total - total)

    def rest_of(self, whole: RowSets) -> RowSets:
        """Returns the rows of `whole` that are outside each set."""
        return whole.without(self.n, self.mass, self.total)

    def excess(self, other: RowSets) -> Array:
        """Returns the error beyond what these rows would have at the other rows' score."""
        beyond = self.total - self.mass * other.total / other.mass
        return np.asarray(self.sign * np.where(self.mass < 0, -beyond, beyond))

    def gap(self, other: RowSets) -> Array:
        """Returns how much worse each set's score is than the other rows' score."""
        return np.asarray(self.sign * (self.total / self.mass - other.total / other.mass))

    def squared_error(self) -> Array:
        """Returns the squared standard error of each set's score."""
        return np.asarray(self.variance * self.n / self.mass**2)

    def p_value(self, other: RowSets) -> Array:
        """Returns the one-sided p-value of each set scoring this much worse than the other rows."""
        p_value = self.p_value_beyond(other.total / other.mass, other.squared_error())
        return np.where(other.n > 0, p_value, np.nan)

    def p_value_beyond(self, level: Array | float, squared_error: Array | float = 0) -> Array:
        """Returns the p-value of each set's score lying this far on the worse side of a level.

        `squared_error` is the level's own squared standard error, if the level is an estimate.
        """
        # Nothing is divided by the mass, which is 0 for WAPE where nothing was sold.
        excess = self.sign * (self.total - self.mass * level)
        spread = np.sqrt(self.variance * self.n + self.mass**2 * squared_error)
        t = np.where(self.mass < 0, -excess, excess) / spread
        return np.asarray(np.where(self.units >= FEWEST_UNITS, stdtr(self.units - 1, -t), np.nan))


def rank_z(scores: Array, segment: Membership, cluster: Membership) -> Array:
    """Returns each segment's z-score for how far its clusters' scores rank above the others'.

    Each score belongs to one segment and one cluster. Where a few giant clusters set the overall
    score, any set of ordinary ones differs from it, and only ranks show that to be no finding.
    """
    _, position, ties = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - (ties - 1) / 2)[position] / (len(scores) + 1) - 0.5
    share = segment.add(np.ones(len(scores))) / len(scores)
    # A cluster that spans segments is set against itself: it adds its rank in the segment, less
    # the segment's share of all its ranks.
    by_cluster = cluster.add(ranks)
    own = share[segment.group] * cluster.for_each_part(by_cluster)
    variance = share**2 * (by_cluster**2).sum() + segment.add((ranks - own) ** 2 - own**2)
    # With few clusters that is far too cautious, and the variance of a random draw is the smaller.
    of_draw = share * (1 - share) * (ranks**2).sum()
    return np.asarray(segment.add(ranks) / np.sqrt(np.minimum(variance, of_draw)))
