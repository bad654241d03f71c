"""The small table of statistics, one cell per group, and how cells merge into larger groups."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from frame_metrics import statistics as stat
from frame_metrics.engines.arithmetic import Evaluator
from frame_metrics.engines.grouping import number_groups
from frame_metrics.source import Array, Column, Host, Key, Keys, Rows, union
from frame_metrics.terms import Term


@dataclass(eq=False)
class Cells:
    host: Host
    keys: dict[Key, Column]
    size: int
    statistics: dict[Term, Array] = field(default_factory=dict)

    def __getitem__(self, formula: Term) -> Array:
        """The value of a formula of statistics in each cell."""
        values = self.statistics.get(formula)
        if values is None:
            evaluator = Evaluator([formula])
            evaluator.start(self.statistics.__getitem__, self.size)
            values = evaluator.next()
        return values

    def labels(self) -> list[tuple[Any, ...]]:
        """Each cell's keys as Python values, which compare across hosts and dtypes."""
        columns = [self.host.to_list(column) for column in self.keys.values()]
        return list(zip(*columns, strict=True)) if columns else [()] * self.size

    def positions_in(self, other: Cells) -> Array:
        """Where each cell stands in `other`, or -1."""
        positions = {label: i for i, label in enumerate(other.labels())}
        return np.array([positions.get(label, -1) for label in self.labels()], dtype=np.intp)

    def describe(self, cell: int) -> str:
        return ", ".join(
            f"{key.name}={self.host.to_list(column[cell : cell + 1])[0]!r}"
            for key, column in self.keys.items()
        )

    def parents(self, keys: Keys) -> tuple[Cells, Array]:
        """The groups by some of the keys, without statistics, and each cell's group."""
        columns = [self.keys[key] for key in keys]
        parent, size, labels = number_groups(self.host, columns, self.size)
        return Cells(self.host, dict(zip(keys, labels, strict=True)), size), parent

    def roll_up(self, keys: Keys) -> Cells:
        """Merge cells into the groups by some of their keys. Quantiles do not come along."""
        merged, parent = self.parents(keys)

        def add(values: Array) -> Array:
            return np.bincount(parent, values, merged.size).astype(float, copy=False)

        def shift(scope: Term, weight: Term, factor: Term) -> Array:
            centre = stat.centre(scope, weight, factor)
            centres, weights = self[centre], self[stat.weight_of(weight, scope)]
            if centre not in merged.statistics:
                merged.statistics[centre] = np.nan_to_num(add(weights * centres) / add(weights))
            return np.asarray(centres - merged[centre][parent])

        for statistic, values in self.statistics.items():
            if statistic.op in ("count", "sum"):
                merged.statistics[statistic] = add(values)
            elif statistic.op == "max":
                merged.statistics[statistic] = np.full(merged.size, -np.inf)
                np.maximum.at(merged.statistics[statistic], parent, values)
            elif statistic.op == "moment":
                scope, weight, a, *second = statistic.args
                weights, move_a = self[stat.weight_of(weight, scope)], shift(scope, weight, a)
                moved = self[stat.moment(scope, weight, a)] + weights * move_a
                for b in second:
                    sum_b = self[stat.moment(scope, weight, b)]
                    moved = values + move_a * sum_b + shift(scope, weight, b) * moved
                merged.statistics[statistic] = add(moved)
        return merged

    def in_key_order(self) -> Cells:
        ordered, parent = self.parents(tuple(self.keys))
        order = np.argsort(parent)
        ordered.statistics = {term: values[order] for term, values in self.statistics.items()}
        return ordered

    def absorb(self, other: Cells) -> None:
        """Take on the statistics of another pass over the same groups."""
        if other.size != self.size:
            raise RuntimeError(
                "The frame gave different groups on two passes. If it samples rows or reads "
                "data that is changing, persist or collect it first."
            )
        self.statistics.update(other.statistics)


def measure(source: Rows, key_sets: Sequence[Keys], formulas: Iterable[Term]) -> list[Cells]:
    """The statistics in the formulas, by each set of keys, from as few passes as they allow."""
    statistics = stat.statistics_in(formulas)
    finest = union(*key_sets)
    quantiles = [term for term in statistics if term.op == "quantile"]
    if finest not in key_sets:
        statistics = tuple(term for term in statistics if term.op != "quantile")
    measured = {finest: _reduce(source, finest, statistics)}
    for keys in key_sets:
        if keys not in measured:
            smallest = min(
                (cells for cells in measured.values() if set(keys) <= set(cells.keys)),
                key=lambda cells: cells.size,
            )
            measured[keys] = smallest.roll_up(keys)
            if quantiles:
                measured[keys].absorb(source.reduce(keys, quantiles))
    return [measured[keys] for keys in key_sets]


def _reduce(source: Rows, keys: Keys, statistics: Sequence[Term]) -> Cells:
    moments = [term for term in statistics if term.op == "moment"]
    if not moments:
        return source.reduce(keys, statistics)
    means = {
        centre: stat.mean_for(centre)
        for scope, weight, *factors in (term.args for term in moments)
        for centre in (stat.centre(scope, weight, factor) for factor in factors)
    }
    first = [term for term in statistics if term.op != "moment"]
    cells = source.reduce(keys, stat.statistics_in([*first, *means.values()]))
    on_rows = {}
    for centre, mean in means.items():
        cells.statistics[centre] = np.nan_to_num(cells[mean], posinf=0, neginf=0)
        on_rows[centre] = source.lookup(cells, cells[centre])
    sums = {term: stat.as_sum(term, on_rows.__getitem__) for term in moments}
    second = source.reduce(keys, stat.statistics_in(sums.values()))
    second.statistics = {term: second[plain] for term, plain in sums.items()}
    cells.absorb(second)
    return cells
