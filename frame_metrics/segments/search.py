"""Finds the segments whose rows are significantly worse than the rest, and drops their shadows.

It sees one number per row, the row's influence on the metric: a segment scores worse than the
other rows exactly when its mean influence is higher.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from frame_metrics import statistics as stat
from frame_metrics.cells import Cells
from frame_metrics.engines.in_memory import MemoryRows
from frame_metrics.intervals import FEWEST_UNITS
from frame_metrics.source import Array, Keys, union
from frame_metrics.terms import TRUE, Term


class Settings(NamedTuple):
    among: list[Hashable]
    depth: int
    min_rows: int
    top: int
    alpha: float
    bins: int


class Samples(NamedTuple):
    """Sets of rows. `clustered` is the variance per row that gives the mean's true error."""

    n: Array
    total: Array
    variance: Array
    clustered: Array
    units: Array

    def take(self, positions: Array) -> "Samples":
        return Samples(*(field[positions] for field in self))

    def gap_to_rest(self, whole: "Samples") -> Array:
        return np.asarray(self.total / self.n - (whole.total - self.total) / (whole.n - self.n))

    def p_value(self, gap: Array, whole: "Samples", others: Array) -> Array:
        """Of a mean this much above that of `others` rows of the whole."""
        from scipy.special import stdtr

        # Skewed errors fool a segment's own variance one way and the whole's the other.
        own = np.maximum(self.clustered, whole.variance)
        t = gap / np.sqrt(own / self.n + whole.clustered / others)
        return np.where(self.units >= FEWEST_UNITS, stdtr(self.units - 1, -t), np.nan)

    def p_within(self, whole: "Samples") -> Array:
        return self.p_value(self.gap_to_rest(whole), whole, whole.n - self.n)


@dataclass
class Family:
    """The segments of one combination of columns that are large enough to test."""

    cells: Cells
    samples: Samples
    p_value: Array
    # The share of a segment's excess that is left once its worst children are taken out.
    own_share: Array
    is_cause: Array


def search(
    rows: MemoryRows, influence: Term, scope: Term, among: Keys, cluster: Keys, settings: Settings
) -> list[Family]:
    def measure(keys: Keys) -> tuple[Cells, Samples]:
        return _measure(rows, keys, influence, scope, cluster)

    whole = measure(())[1]
    families: dict[Keys, Family] = {}
    for size in range(1, min(settings.depth, len(among)) + 1):
        for keys in combinations(among, size):
            cells, samples = measure(keys)
            large = np.flatnonzero((samples.n >= settings.min_rows) & (samples.n < whole.n))
            codes = {key: np.asarray(column)[large] for key, column in cells.keys.items()}
            samples = samples.take(large)
            families[keys] = Family(
                Cells(cells.host, codes, len(large)),
                samples,
                samples.p_within(whole),
                np.ones(len(large)),
                np.ones(len(large), bool),
            )
    tests = max(sum(family.cells.size for family in families.values()), 1)
    threshold = settings.alpha / tests  # Bonferroni's rule.

    for keys, family in families.items():
        if len(keys) > 1:
            parents = [families[fewer] for fewer in combinations(keys, len(keys) - 1)]
            _settle(family, parents, whole, threshold)
    for family in families.values():
        family.is_cause &= family.p_value <= threshold
        family.p_value = np.minimum(family.p_value * tests, 1)
    return list(families.values())


def _measure(
    rows: MemoryRows, keys: Keys, influence: Term, scope: Term, cluster: Keys
) -> tuple[Cells, Samples]:
    sums = stat.count(TRUE, scope), stat.sum_of(influence, scope), stat.sum_of(influence**2, scope)
    parts = rows.reduce(union(keys, cluster), sums)
    cells = parts.roll_up(keys) if cluster else parts
    n, total, squares = (cells[statistic] for statistic in sums)
    variance = (squares - total**2 / n).clip(0) / (n - 1)
    if not cluster:
        return cells, Samples(n, total, variance, variance, n)
    group = parts.parents(keys)[1]
    residuals = parts[sums[1]] - parts[sums[0]] * (total / n)[group]
    units = np.bincount(group, parts[sums[0]] > 0, cells.size)
    clustered = np.bincount(group, residuals**2, cells.size) / n * units / (units - 1)
    return cells, Samples(n, total, variance, clustered, units)


def _settle(children: Family, families: list[Family], whole: Samples, threshold: float) -> None:
    """Between each significant parent and its children, decide which are the causes."""
    said_before = np.zeros(children.cells.size, bool)
    twins = []
    for parents in families:
        is_significant = parents.p_value <= threshold
        if not is_significant.any():
            continue
        parent = _positions(children.cells, parents.cells)
        under = np.flatnonzero((parent >= 0) & is_significant[parent])
        parent, samples = parent[under], children.samples.take(under)
        is_twin = samples.n == parents.samples.n[parent]
        stands_out = ~is_twin & (samples.p_within(parents.samples.take(parent)) <= threshold)
        children.is_cause[under[~stands_out]] = False
        said_before[under[~stands_out & ~is_twin]] = True
        twins.append((parents, parent[is_twin], under[is_twin]))
        _take_out(parents, parent[stands_out], samples.take(stands_out), whole, threshold)
    # A store has the same rows as that store in its region, so it is the region's child too.
    for parents, parent, child in twins:
        parents.is_cause[parent[said_before[child]]] = False
        said_before[child] = True


def _take_out(
    parents: Family, parent: Array, children: Samples, whole: Samples, threshold: float
) -> None:
    """Judge a parent on the rows left to it, if these children hold most of its excess."""
    own = parents.samples
    n = own.n - np.bincount(parent, children.n, len(own.n))
    total = own.total - np.bincount(parent, children.total, len(own.n))
    gap = total / n - (whole.total - own.total) / (whole.n - own.n)
    share = np.nan_to_num(n * gap / (own.n * own.gap_to_rest(whole)))
    taken = (n < own.n) & (share < 0.5)
    left = own._replace(n=n, units=np.minimum(own.units, n))
    parents.is_cause &= ~taken | (left.p_value(gap, whole, whole.n - own.n) <= threshold)
    parents.own_share[taken] = np.minimum(parents.own_share, share)[taken]


def _positions(children: Cells, parents: Cells) -> Array:
    def codes(cells: Cells) -> Sequence[tuple[int, ...]]:
        return list(zip(*(cells.keys[key].tolist() for key in parents.keys), strict=True))

    positions = {code: i for i, code in enumerate(codes(parents))}
    return np.array([positions.get(code, -1) for code in codes(children)], np.intp)
