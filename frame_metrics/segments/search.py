"""Finds the segments whose rows are significantly worse than the rest, and drops their shadows.

It sees two numbers per row: its influence on the metric, and its mass, which is what it adds to
the metric's denominator. A segment is worse when it has more influence per mass than other rows.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from frame_metrics import statistics as stat
from frame_metrics.cells import Cells
from frame_metrics.engines.in_memory import MemoryRows
from frame_metrics.intervals import FEWEST_UNITS
from frame_metrics.source import Array, Key, Keys, union
from frame_metrics.terms import TRUE, Term

_UNITS_TO_TRUST = 50


class Settings(NamedTuple):
    among: list[Hashable]
    depth: int
    min_rows: int
    top: int
    alpha: float
    bins: int | None


class Samples(NamedTuple):
    """Sets of rows. `total / mass` is how far a set's score lies above the overall one."""

    n: Array
    mass: Array
    total: Array
    # The variance of the total, per row, and how many rows or clusters it is taken from.
    variance: Array
    units: Array

    def take(self, positions: Array) -> "Samples":
        return Samples(*(field[positions] for field in self))

    def without(self, n: Array, mass: Array, total: Array) -> "Samples":
        left = self.n - n
        return Samples(
            left, self.mass - mass, self.total - total, self.variance, np.minimum(self.units, left)
        )

    def rest_of(self, whole: "Samples") -> "Samples":
        return whole.without(self.n, self.mass, self.total)

    def gap(self, other: "Samples") -> Array:
        return np.asarray(self.total / self.mass - other.total / other.mass)

    def p_value(self, other: "Samples") -> Array:
        """Of scoring this much worse than the other rows."""
        from scipy.special import stdtr

        error = np.sqrt(sum(side.variance * side.n / side.mass**2 for side in (self, other)))
        is_testable = (self.units >= FEWEST_UNITS) & (other.n > 0)
        return np.where(is_testable, stdtr(self.units - 1, -self.gap(other) / error), np.nan)


@dataclass
class Family:
    """The segments of one combination of columns that are large enough to test."""

    cells: Cells
    samples: Samples
    p_value: Array
    # The share of a segment's excess that is left once its worst children are taken out.
    own_share: Array
    is_cause: Array


class Segment(NamedTuple):
    codes: dict[Key, int]
    sample: Samples
    p_value: float
    own_share: float


class Search:
    """Tests every segment of `among`, whose keys hold codes from `rules.split`."""

    def __init__(
        self,
        rows: MemoryRows,
        influence: Term,
        mass: Term,
        scope: Term,
        among: Keys,
        cluster: Keys,
        settings: Settings,
    ) -> None:
        self._rows, self._cluster = rows, cluster
        self._influence, self._mass, in_scope = rows.evaluate([influence, mass, scope])
        self._in_scope = in_scope > 0
        influence, mass = rows.add_column(self._influence), rows.add_column(self._mass)
        sums = (stat.sum_of(term, scope) for term in (mass, influence, influence**2))
        self._sums = stat.count(TRUE, scope), *sums
        self._whole = self._measure(())[1]
        self._families = {
            keys: self._family(keys, settings.min_rows)
            for size in range(1, min(settings.depth, len(among)) + 1)
            for keys in combinations(among, size)
        }
        self._tests = max(sum(family.cells.size for family in self._families.values()), 1)
        self._threshold = settings.alpha / self._tests  # Bonferroni's rule.
        for keys, family in self._families.items():
            family.is_cause &= family.p_value <= self._threshold
            for fewer in combinations(keys, len(keys) - 1):
                if fewer:
                    self._settle(family, self._families[fewer])

    def causes(self) -> Iterator[list[Segment]]:
        """For each combination of columns, its significant segments that no relative explains."""
        for family in self._families.values():
            if family.is_cause.any():
                yield [
                    Segment(
                        {key: int(codes[i]) for key, codes in family.cells.keys.items()},
                        family.samples.take(np.array([i])),
                        min(family.p_value[i] * self._tests, 1),
                        family.own_share[i],
                    )
                    for i in np.flatnonzero(family.is_cause)
                ]

    def rows_of(self, segment: Segment) -> Array:
        codes = ((np.asarray(self._rows.key_column(k)), c) for k, c in segment.codes.items())
        return np.asarray(np.logical_and.reduce([column == code for column, code in codes]))

    def without_shadows(self, ranked: Iterable[Segment]) -> Iterator[Segment]:
        """Skip what an earlier segment of other columns explains, as a region does its stores."""
        earlier: list[tuple[Array, Samples]] = []
        for segment in ranked:
            inside = self.rows_of(segment)
            rows = np.flatnonzero(inside & self._in_scope)
            explained = np.zeros(len(rows), bool)
            for theirs, sample in earlier:
                shared = theirs[rows]
                part = segment.sample.without(*self._sums_of(rows[~shared]))
                if not self._stands_out(part, sample).all():
                    explained |= shared
            if self._take_out(segment.sample, *self._sums_of(rows[explained]))[1].all():
                earlier.append((inside, segment.sample))
                yield segment

    def _sums_of(self, rows: Array) -> list[Array]:
        return [np.array(len(rows)), self._mass[rows].sum(), self._influence[rows].sum()]

    def _measure(self, keys: Keys) -> tuple[Cells, Samples]:
        parts = self._rows.reduce(union(keys, self._cluster), self._sums)
        cells = parts.roll_up(keys) if self._cluster else parts
        n, mass, total, squares = (cells[statistic] for statistic in self._sums)
        variance, units = (squares - total**2 / n).clip(0) / (n - 1), n
        if self._cluster:
            group = parts.parents(keys)[1]
            part_n, part_mass, part_total, _ = (parts[statistic] for statistic in self._sums)
            residuals = part_total - part_mass * (total / mass)[group]
            units = np.bincount(group, part_n > 0, cells.size)
            variance = np.bincount(group, residuals**2, cells.size) / n * units / (units - 1)
        return cells, Samples(n, mass, total, variance, units)

    def _family(self, keys: Keys, min_rows: int) -> Family:
        cells, samples = self._measure(keys)
        large = np.flatnonzero((samples.n >= min_rows) & (samples.n < self._whole.n))
        codes = {key: np.asarray(column)[large] for key, column in cells.keys.items()}
        samples = samples.take(large)
        # Few rows can look steady by luck, so they are held to the variance that is usual.
        variances = samples.variance[np.isfinite(samples.variance)]
        usual = np.median(variances) if len(variances) else 0
        floor = usual * np.minimum(_UNITS_TO_TRUST / samples.units, 1)
        samples = samples._replace(variance=np.maximum(samples.variance, floor))
        return Family(
            Cells(cells.host, codes, len(large)),
            samples,
            samples.p_value(samples.rest_of(self._whole)),
            np.ones(len(large)),
            np.ones(len(large), bool),
        )

    def _stands_out(self, part: Samples, whole: Samples) -> Array:
        return np.asarray(part.p_value(part.rest_of(whole)) <= self._threshold)

    def _settle(self, children: Family, parents: Family) -> None:
        """Between each significant parent and its children, decide which are the causes."""
        is_significant = parents.p_value <= self._threshold
        if not is_significant.any():
            return
        parent = _positions(children.cells, parents.cells)
        under = np.flatnonzero((parent >= 0) & is_significant[parent])
        parent, samples = parent[under], children.samples.take(under)
        stands_out = self._stands_out(samples, parents.samples.take(parent))
        children.is_cause[under[~stands_out]] = False
        sums = (
            np.bincount(parent[stands_out], values[stands_out], parents.cells.size)
            for values in (samples.n, samples.mass, samples.total)
        )
        share, survives = self._take_out(parents.samples, *sums)
        parents.own_share = np.minimum(parents.own_share, share)
        parents.is_cause &= survives

    def _take_out(self, own: Samples, *sums: Array) -> tuple[Array, Array]:
        """If rows with these sums hold most of a segment's excess: the share left, and whether
        that is still significant. Otherwise the segment stands whole.
        """
        left, rest = own.without(*sums), own.rest_of(self._whole)
        share = np.where(left.n > 0, left.n * left.gap(rest) / (own.n * own.gap(rest)), 0)
        stands_whole = ~(share < 0.5)
        is_significant = left.p_value(rest) <= self._threshold
        return np.where(stands_whole, 1, share), stands_whole | is_significant


def _positions(children: Cells, parents: Cells) -> Array:
    def codes(cells: Cells) -> Sequence[tuple[int, ...]]:
        return list(zip(*(cells.keys[key].tolist() for key in parents.keys), strict=True))

    positions = {code: i for i, code in enumerate(codes(parents))}
    return np.array([positions.get(code, -1) for code in codes(children)], np.intp)
