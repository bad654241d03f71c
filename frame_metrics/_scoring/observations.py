"""This module scores observations, which are the frame's rows, their sums, or units."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from frame_metrics._engines.passes import measure
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.binding import BoundMetrics, Score, bind
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model, UnitModel
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Keys, WindowKey, union
from frame_metrics._groups.windows import roll_windows
from frame_metrics._typing import Array

# Given the bound metrics, it names further formulas to measure in the same pass as the scores.
type Needs = Callable[[Sequence[BoundMetrics]], Iterable[Term]]


@dataclass(frozen=True)
class Observations:
    """Observations are rows together with each model's values on them."""

    rows: Rows
    models: Sequence[Model | UnitModel]

    def score(
        self,
        metrics: tuple[Metric, ...],
        levels: Sequence[Keys],
        clusters: Keys = (),
        needs: Needs | None = None,
    ) -> list[Level]:
        """Measures the metrics' statistics at each level, and also by any clusters."""
        bound = [bind(model, metrics) for model in self.models]
        formulas = [*own.terms() for own in bound]
        formulas += needs(bound) if needs else ()
        measured = measure_levels(self.rows, levels, [(), clusters] if clusters else [()], formulas)
        return [
            Level(keys, self, bound, stats, dict(zip([clusters], by_cluster, strict=False)))
            for keys, (stats, *by_cluster) in zip(levels, measured, strict=True)
        ]


@dataclass(frozen=True)
class Level:
    """A level is one grouping's statistics, from which its scores and counts are read.

    The arrays that it gives have a row for each model and a column for each group.
    """

    keys: Keys
    observations: Observations
    bound: Sequence[BoundMetrics]
    stats: GroupStats
    # The same statistics for each cluster within each group, by the clusters' keys.
    by_cluster: dict[Keys, GroupStats] = field(default_factory=dict)

    @property
    def rows(self) -> Rows:
        return self.observations.rows

    def formulas(self, metric: Metric) -> list[Score]:
        return [own.scores[metric] for own in self.bound]

    def scores(self, metric: Metric) -> Array:
        return self._by_model(score.value for score in self.formulas(metric))

    def sizes(self, metric: Metric) -> Array:
        """Returns how many observations go into each score."""
        return self._by_model(score.size for score in self.formulas(metric))

    def counts(self, name: str) -> Array:
        return self._by_model(own.counts[name] for own in self.bound)

    @np.errstate(all="ignore")
    def _by_model(self, formulas: Iterable[Term]) -> Array:
        arrays = [self.stats[formula] for formula in formulas]
        return arrays[0][None] if len(arrays) == 1 else np.array(arrays)


def measure_levels(
    rows: Rows, levels: Sequence[Keys], splits: Sequence[Keys], formulas: Sequence[Term]
) -> list[list[GroupStats]]:
    """Returns, for each level, its statistics with the groups split further by each of `splits`."""

    def by_time(level: Keys) -> Keys:
        """A window is combined from its times, unless an earlier step has done so."""
        return tuple(
            key.along if isinstance(key, WindowKey) and not rows.holds(key) else key
            for key in level
        )

    pairs = [(level, within) for level in levels for within in splits]
    found = measure(rows, [union(by_time(level), within) for level, within in pairs], formulas)
    measured = [
        stats if by_time(level) == level else roll_windows(stats, level, within)
        for (level, within), stats in zip(pairs, found, strict=True)
    ]
    return [measured[i : i + len(splits)] for i in range(0, len(measured), len(splits))]
