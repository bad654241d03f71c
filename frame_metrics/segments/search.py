"""Finds the segments whose rows are significantly worse than the rest, and drops their shadows.

It sees one number per row, the row's influence on the metric: a segment scores worse than the
other rows exactly when its mean influence is higher.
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


class Settings(NamedTuple):
    among: list[Hashable]
    depth: int
    min_rows: int
    top: int
    alpha: float
    bins: int | None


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
        scope: Term,
        among: Keys,
        cluster: Keys,
        settings: Settings,
    ) -> None:
        self._rows, self._cluster = rows, cluster
        self._influence, in_scope = rows.evaluate([influence, scope])
        self._in_scope = in_scope > 0
        column = rows.add_column(self._influence)
        self._sums = (
            stat.count(TRUE, scope),
            stat.sum_of(column, scope),
            stat.sum_of(column**2, scope),
        )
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
            influence, explained = self._influence[rows], np.zeros(len(rows), bool)
            for theirs, sample in earlier:
                shared = theirs[rows]
                part = segment.sample._replace(n=shared.sum(), total=influence[shared].sum())
                if not self._stands_out(part, sample).all():
                    explained |= shared
            if self._take_out(segment.sample, explained.sum(), influence[explained].sum())[1].all():
                earlier.append((inside, segment.sample))
                yield segment

    def _measure(self, keys: Keys) -> tuple[Cells, Samples]:
        parts = self._rows.reduce(union(keys, self._cluster), self._sums)
        cells = parts.roll_up(keys) if self._cluster else parts
        n, total, squares = (cells[statistic] for statistic in self._sums)
        variance = (squares - total**2 / n).clip(0) / (n - 1)
        if not self._cluster:
            return cells, Samples(n, total, variance, variance, n)
        group = parts.parents(keys)[1]
        part_n, part_total = parts[self._sums[0]], parts[self._sums[1]]
        residuals = part_total - part_n * (total / n)[group]
        units = np.bincount(group, part_n > 0, cells.size)
        clustered = np.bincount(group, residuals**2, cells.size) / n * units / (units - 1)
        return cells, Samples(n, total, variance, clustered, units)

    def _family(self, keys: Keys, min_rows: int) -> Family:
        cells, samples = self._measure(keys)
        large = np.flatnonzero((samples.n >= min_rows) & (samples.n < self._whole.n))
        codes = {key: np.asarray(column)[large] for key, column in cells.keys.items()}
        samples = samples.take(large)
        return Family(
            Cells(cells.host, codes, len(large)),
            samples,
            samples.p_within(self._whole),
            np.ones(len(large)),
            np.ones(len(large), bool),
        )

    def _stands_out(self, part: Samples, whole: Samples) -> Array:
        return np.asarray((part.n < whole.n) & (part.p_within(whole) <= self._threshold))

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
        n, total = (
            np.bincount(parent[stands_out], values[stands_out], parents.cells.size)
            for values in (samples.n, samples.total)
        )
        share, survives = self._take_out(parents.samples, n, total)
        parents.own_share = np.minimum(parents.own_share, share)
        parents.is_cause &= survives

    def _take_out(self, own: Samples, n: Array, total: Array) -> tuple[Array, Array]:
        """If `n` of a segment's rows hold most of its excess: the share left, and whether that is
        still significant. Otherwise the segment stands whole.
        """
        whole = self._whole
        left = own._replace(n=own.n - n, units=np.minimum(own.units, own.n - n))
        gap = (own.total - total) / left.n - (whole.total - own.total) / (whole.n - own.n)
        share = np.where(left.n > 0, left.n * gap / (own.n * own.gap_to_rest(whole)), 0)
        stands_whole = ~(share < 0.5)
        is_significant = left.p_value(gap, whole, whole.n - own.n) <= self._threshold
        return np.where(stands_whole, 1, share), stands_whole | is_significant


def _positions(children: Cells, parents: Cells) -> Array:
    def codes(cells: Cells) -> Sequence[tuple[int, ...]]:
        return list(zip(*(cells.keys[key].tolist() for key in parents.keys), strict=True))

    positions = {code: i for i, code in enumerate(codes(parents))}
    return np.array([positions.get(code, -1) for code in codes(children)], np.intp)
