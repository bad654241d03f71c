"""This module finds the segments whose rows are worse than the rest.

A segment that is worse only because it overlaps another is dropped. A segment's children add one
condition to its own, and its parents lack one. Those that nothing else explains are the causes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from frame_metrics._backends import pandas_columns
from frame_metrics._calls.segments.row_sets import RowSets, rank_z
from frame_metrics._engines.memory import Store
from frame_metrics._engines.rows import MemoryRows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.terms import TRUE
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Key, Keys
from frame_metrics._groups.matching import GroupIndex, typed_keys
from frame_metrics._scoring.influence import FEWEST_UNITS
from frame_metrics._scoring.plan import Independence
from frame_metrics._typing import Array

# A segment with no more rows or clusters than this is given at least the usual variance.
_UNITS_TO_TRUST = 50
# With skewed errors, the luck that moves a score also lowers its variance, by up to this factor.
_LUCKY_STEADINESS = 1.5


class Settings(NamedTuple):
    """Settings say how deep a search goes, and what it takes for a segment to be a finding."""

    depth: int
    min_rows: int
    alpha: float
    # With None nothing is tested, and any segment that scores worse than the rest is listed.
    independence: Independence | None

    @property
    def is_tested(self) -> bool:
        return self.independence is not None


class Evidence(NamedTuple):
    """Evidence is what a search knows of each row that counts in the metric."""

    influence: Array
    mass: Array
    # An array for each column that is searched.
    codes: Sequence[Array]
    # Each row's cluster, in each way of clustering. With none, the rows are independent.
    clusters: Sequence[Array]
    # For a metric that can miss on either side: the influence per mass at which it is just right.
    target: float | None
    # The influence is on the gap to a baseline, so a segment is set against 0 and not the rest.
    is_gap: bool


class Segment(NamedTuple):
    """A segment is the rows that have one given code in each of some columns."""

    # Each condition's code, by its column's position among those searched.
    codes: dict[int, int]
    row_set: RowSets
    p_value: float
    # The share of its excess that is left once its worst children are taken out.
    own_share: float


@dataclass
class _Family:
    """A family is the segments of one combination of columns that are large enough to test."""

    stats: GroupStats
    row_sets: RowSets
    p_value: Array
    own_share: Array
    is_cause: Array


class Search:
    """A search is one round: it measures every segment, and decides which are the causes."""

    def __init__(self, evidence: Evidence, settings: Settings) -> None:
        self._evidence, self._settings = evidence, settings
        self._among = among = tuple(Key(i) for i in range(len(evidence.codes)))
        columns = dict(zip(among, evidence.codes, strict=True))
        self._ways = [Key("cluster") for _ in evidence.clusters]
        columns |= zip(self._ways, evidence.clusters, strict=True)
        store = Store(pandas_columns, len(evidence.mass), key_columns=columns)
        self._rows = rows = MemoryRows(store)
        influence = rows.add_column(evidence.influence)
        self._total = stat.sum_of(influence, TRUE)
        self._squares = stat.ROWS if self._ways else stat.sum_of(influence**2, TRUE)
        is_plain = (evidence.mass == 1).all()
        self._mass = stat.ROWS if is_plain else stat.sum_of(rows.add_column(evidence.mass), TRUE)
        self._by_code: dict[int, tuple[Array, Array]] = {}

        self._whole = self._measure(())[1]
        self._families = {
            keys: self._family(keys)
            for size in range(1, min(settings.depth, len(among)) + 1)
            for keys in combinations(among, size)
        }
        sides = 1 if evidence.target is None else 2
        self._tests = sides * max(sum(f.stats.size for f in self._families.values()), 1)
        self._threshold = settings.alpha / self._tests  # Bonferroni's rule.
        for keys, family in self._families.items():
            family.is_cause &= self._is_notable(family)
            if len(keys) > 1:
                for fewer in combinations(keys, len(keys) - 1):
                    self._settle(family, self._families[fewer])

    def findings(self) -> Iterator[Segment]:
        """Yields the causes, most excess first.

        A cause is skipped if an earlier one explains it, as a region does its stores.
        """
        evidence = self._evidence
        earlier: list[Array] = []
        # For each row, the first finding that it is in, counted from 1.
        owner = np.zeros(len(evidence.mass), np.int32)
        for segment in self._causes():
            rows = self._rows_of(segment)
            owners, of_row = np.unique(owner[rows], return_inverse=True)
            if owners[-1] > 0:
                addends = None, evidence.mass[rows], evidence.influence[rows]
                sums = np.array([np.bincount(of_row, values) for values in addends])[:, owners > 0]
                theirs = RowSets(*np.hstack([earlier[i - 1] for i in owners[owners > 0]]))
                is_explained = ~self._stands_out(segment.row_set.with_sums(*sums), theirs)
                if not self._take_out(segment.row_set, *sums[:, is_explained].sum(axis=1))[1].all():
                    continue
            earlier.append(np.array(segment.row_set))
            owner[rows[owner[rows] == 0]] = len(earlier)
            yield segment

    def _causes(self) -> Iterator[Segment]:
        """Yields the notable segments that no parent or child explains, most excess first."""
        causes = []
        for family in self._families.values():
            row_sets = family.row_sets
            excess = row_sets.excess(self._others(row_sets)) * family.own_share
            causes += [(excess[i], family, i) for i in np.flatnonzero(family.is_cause)]
        for _, family, i in sorted(causes, key=lambda cause: -cause[0]):
            yield Segment(
                {self._among.index(key): int(codes[i]) for key, codes in family.stats.keys.items()},
                family.row_sets.take(np.array([i])),
                min(family.p_value[i] * self._tests, 1),
                family.own_share[i],
            )

    def _sort_by_code(self, position: int) -> tuple[Array, Array]:
        """Returns the rows in order of one column's codes, and where each code starts in them."""
        if position not in self._by_code:
            codes = self._evidence.codes[position]
            starts = np.append(0, np.bincount(codes).cumsum())
            self._by_code[position] = codes.argsort(kind="stable"), starts
        return self._by_code[position]

    def _rows_of(self, segment: Segment) -> Array:
        """Returns a segment's rows, looking only at those that meet its rarest condition."""
        choices = []
        for position, code in segment.codes.items():
            order, starts = self._sort_by_code(position)
            choices.append(order[starts[code] : starts[code + 1]])
        rows = min(choices, key=len)
        for position, code in segment.codes.items():
            rows = rows[self._evidence.codes[position][rows] == code]
        return np.asarray(rows)

    def _others(self, row_sets: RowSets) -> RowSets:
        """Returns what segments are set against: the other rows, or the baseline's own score."""
        rest = row_sets.rest_of(self._whole)
        if not self._evidence.is_gap:
            return rest
        return rest._replace(mass=np.ones_like(rest.n), total=0 * rest.n, variance=0 * rest.n)

    def _measure(self, keys: Keys) -> tuple[GroupStats, RowSets, list[Array]]:
        """Returns the segments by these keys, their sums, and each way of clustering's `rank_z`."""
        statistics, zs, variances, counts = (self._mass, self._total, self._squares), [], [], []
        if not self._ways:
            stats = self._rows.reduce(keys, statistics)
            n, mass, total, squares = (stats[s] for s in (stat.ROWS, *statistics))
            variances, counts = [(squares - total**2 / n).clip(0) / (n - 1)], [n]
        for cluster in self._ways:
            parts = self._rows.reduce((*keys, cluster), statistics)
            stats, segment = parts.parents(keys)
            n, mass, total = (segment.add(parts[s]) for s in (stat.ROWS, self._mass, self._total))
            ratio = segment.for_each_part(np.where(mass == 0, 0, total / mass))
            residuals = parts[self._total] - parts[self._mass] * ratio
            counts.append(units := segment.add(np.ones(parts.size)))
            variances.append(segment.add(residuals**2) / n * units / (units - 1))
            if keys and not self._evidence.is_gap:
                scores = np.nan_to_num(parts[self._total] / parts[self._mass])
                z = rank_z(scores, segment, parts.parents((cluster,))[1])
                zs.append(np.where(units >= FEWEST_UNITS, z, np.nan))
        # Of the ways that have enough clusters, the most cautious counts.
        way = np.where(np.array(counts) >= FEWEST_UNITS, variances, -1).argmax(axis=0)
        variance, units = (np.choose(way, own) for own in (variances, counts))
        return stats, RowSets(n, mass, total, variance, units, np.ones(stats.size)), zs

    def _family(self, keys: Keys) -> _Family:
        """Measures the segments by these keys, and tests each large one against the other rows."""
        stats, row_sets, zs = self._measure(keys)
        large = np.flatnonzero(
            (row_sets.n >= self._settings.min_rows) & (row_sets.n < self._whole.n)
        )
        row_sets, target = row_sets.take(large), self._evidence.target
        if not self._settings.is_tested:  # Only a test needs several units, and a variance.
            units = np.maximum(row_sets.units, FEWEST_UNITS)
            row_sets = row_sets._replace(
                units=units, variance=np.nan_to_num(row_sets.variance, posinf=0)
            )
        # Few rows can look steady by luck, so they are held to the variance that is usual.
        variances = row_sets.variance[np.isfinite(row_sets.variance)]
        usual = np.median(variances) if len(variances) else 0
        floor = usual * np.minimum(_UNITS_TO_TRUST / row_sets.units, 1)
        floor = np.maximum(floor, np.minimum(usual, _LUCKY_STEADINESS * row_sets.variance))
        row_sets = row_sets._replace(variance=np.maximum(row_sets.variance, floor))
        rest = self._others(row_sets)
        if target is not None:
            row_sets = row_sets._replace(sign=np.where(row_sets.gap(rest) < 0, -1.0, 1.0))
        p_value = row_sets.p_value(rest)
        if target is not None:  # To differ from the rest is no fault if it is the rest that is off.
            p_value = np.maximum(p_value, row_sets.p_value_beyond(target))
        for z in zs:
            p_value = np.where(
                np.isnan(z[large]), p_value, np.maximum(p_value, ndtr(-row_sets.sign * z[large]))
            )
        keys_only = GroupStats(stats.backend, stats.keys, stats.size).take(large)
        return _Family(keys_only, row_sets, p_value, np.ones(len(large)), np.ones(len(large), bool))

    def _is_notable(self, family: _Family) -> Array:
        """Tells whether each segment is worse than the rest: in a test, significantly so."""
        if self._settings.is_tested:
            return family.p_value <= self._threshold
        return family.p_value < 0.5

    def _stands_out(self, part: RowSets, whole: RowSets) -> Array:
        """Tells whether each part is significantly worse than the rest of its whole."""
        return np.asarray(part.p_value(part.rest_of(whole)) <= self._threshold)

    def _settle(self, children: _Family, parents: _Family) -> None:
        """Decides, between each notable parent and its children, which are the causes."""
        is_notable = self._is_notable(parents)
        if not is_notable.any():
            return
        keys = {key: children.stats.keys[key] for key in parents.stats.keys}
        index = GroupIndex(typed_keys(parents.stats), parents.stats.size)
        parent = index.find(typed_keys(GroupStats(pandas_columns, keys, 0)), children.stats.size)
        under = np.flatnonzero((parent >= 0) & is_notable[parent])
        parent, row_sets = parent[under], children.row_sets.take(under)
        stands_out = self._stands_out(row_sets, parents.row_sets.take(parent))
        children.is_cause[under[~stands_out]] = False
        takes_part = stands_out & self._is_notable(children)[under]
        sums = (
            np.bincount(parent[takes_part], values[takes_part], parents.stats.size)
            for values in (row_sets.n, row_sets.mass, row_sets.total)
        )
        share, survives = self._take_out(parents.row_sets, *sums)
        parents.own_share = np.minimum(parents.own_share, share)
        parents.is_cause &= survives

    def _take_out(self, own: RowSets, *sums: Array) -> tuple[Array, Array]:
        """Takes rows with these sums out of each segment, to see whether they explain it.

        Returns the share of the segment's excess that is left, and whether the segment survives.
        One that keeps half or more survives with a share of 1. Any other survives only if its
        remaining rows are still significantly worse than the rest.
        """
        left, rest = own.without(*sums), self._others(own)
        share = np.where(left.n > 0, left.excess(rest) / own.excess(rest), 0)
        stands_whole = ~(share < 0.5)
        is_significant = left.p_value(rest) <= self._threshold
        return np.where(stands_whole, 1, share), stands_whole | is_significant
