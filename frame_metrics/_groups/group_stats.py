"""This module holds each group's statistics, and combines them into those of larger groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from frame_metrics._formulas.evaluation import Evaluator
from frame_metrics._formulas.statistics import Combiner, Parts, Statistic, can_combine
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.grouping import number_groups
from frame_metrics._groups.keys import Key, Keys
from frame_metrics._typing import Array, Column


@dataclass(frozen=True)
class Membership:
    """A membership says which of `size` groups each part belongs to. It serves as a `Combiner`."""

    group: Array
    size: int

    def add(self, parts: Array) -> Array:
        return np.bincount(self.group, parts, self.size).astype(float, copy=False)

    def largest(self, parts: Array) -> Array:
        wholes = np.full(self.size, -np.inf)
        np.maximum.at(wholes, self.group, parts)
        return wholes

    def for_each_part(self, wholes: Array) -> Array:
        return np.asarray(wholes[self.group])


def combine_statistics(parts: Parts, combiner: Combiner) -> dict[Term, Array]:
    """Returns the groups' statistics from their parts'. Any that cannot combine are lost."""
    return {
        statistic: statistic.combine(parts, combiner)
        for statistic in parts
        if isinstance(statistic, Statistic) and can_combine(statistic)
    }


@dataclass(eq=False)
class GroupStats:
    """Group stats are a small table with a row for each group: its keys and its statistics."""

    backend: Backend
    keys: dict[Key, Column]
    size: int
    statistics: dict[Term, Array] = field(default_factory=dict)

    def __getitem__(self, formula: Term) -> Array:
        """Returns the value of a formula of statistics in each group."""
        values = self.statistics.get(formula)
        if values is None:
            evaluator = Evaluator([formula])
            evaluator.start(self.statistics.__getitem__, self.size)
            values = evaluator.next()
        return values

    def describe(self, group: int) -> str:
        """Returns a group's keys as text for a message, as in `store='a', week=3`."""
        return ", ".join(
            f"{key.name}={self.backend.to_list(column[group : group + 1])[0]!r}"
            for key, column in self.keys.items()
        )

    def take(self, positions: Array) -> GroupStats:
        keys = {key: self.backend.take(column, positions) for key, column in self.keys.items()}
        statistics = {term: values[positions] for term, values in self.statistics.items()}
        return GroupStats(self.backend, keys, len(positions), statistics)

    def parents(self, keys: Keys) -> tuple[GroupStats, Membership]:
        """Returns the larger groups by some of the keys, and which of them each group is in.

        The larger groups have no statistics. `roll_up` gives them those too.
        """
        group, size, labels = number_groups(self.backend, [self.keys[k] for k in keys], self.size)
        return GroupStats(self.backend, dict(zip(keys, labels, strict=True)), size), Membership(
            group, size
        )

    def roll_up(self, keys: Keys) -> GroupStats:
        """Returns the stats of the larger groups by some of the keys."""
        merged, membership = self.parents(keys)
        merged.statistics = combine_statistics(self.statistics, membership)
        return merged

    def in_key_order(self) -> GroupStats:
        ordered, membership = self.parents(tuple(self.keys))
        order = np.empty(self.size, np.intp)
        order[membership.group] = np.arange(self.size)
        ordered.statistics = {term: values[order] for term, values in self.statistics.items()}
        return ordered

    def absorb(self, other: GroupStats) -> None:
        """Takes on the statistics of another pass over the same groups."""
        if other.size != self.size:
            raise RuntimeError(
                "The frame gave different groups on two passes. If it samples rows or reads "
                "data that is changing, persist or collect it first."
            )
        self.statistics.update(other.statistics)


@np.errstate(all="ignore")
def combine_stats(*parts: GroupStats) -> GroupStats:
    """Returns the stats of several sets of rows together. Their keys correspond by position."""
    parts = tuple(part for part in parts if part.size) or parts[:1]
    first = parts[0]
    if len(parts) == 1:
        return first
    columns: Sequence[Column] = [
        first.backend.stack(own)
        for own in zip(*(part.keys.values() for part in parts), strict=True)
    ]
    statistics = {s: np.concatenate([part[s] for part in parts]) for s in first.statistics}
    keys = dict(zip(first.keys, columns, strict=True))
    return GroupStats(first.backend, keys, sum(p.size for p in parts), statistics).roll_up(
        tuple(keys)
    )
