"""This module splits the change in a score between two periods among the segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._formulas.binding import Score
from frame_metrics._formulas.gradient import denominator, gradient, under_root, without_root
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.statistics import ROWS
from frame_metrics._formulas.terms import ZERO, Term
from frame_metrics._groups.bins import BinKey
from frame_metrics._groups.group_stats import GroupStats, Membership
from frame_metrics._groups.keys import Key, Keys, union
from frame_metrics._scoring.differences import Gaps
from frame_metrics._scoring.influence import FEWEST_UNITS, Influence
from frame_metrics._scoring.intervals import widest
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.periods import PeriodChoice
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.result import LevelTable
from frame_metrics._scoring.run import Run
from frame_metrics._typing import Array

_NUMBERS = ("before", "after", "rate_effect", "mix_effect", "effect")


_PERIODS = ("period_before", "period_after")


class _Side(NamedTuple):
    """A side is one period's statistics: of each segment, and of all together."""

    segments: GroupStats
    whole: GroupStats


@dataclass(frozen=True)
class Change:
    """A change is the difference in a metric between two periods, or two spans of periods."""

    plan: Plan
    metric: Metric
    period: Key
    before: Any = None
    after: Any = None
    ci: float | None = None

    def columns(self) -> list[tuple[str, type]]:
        counts = ["n_before", "n_after", *self.plan.counts[1:]]
        numbers = [*_NUMBERS, *(() if self.ci is None else ("diff", "diff_low", "diff_high"))]
        kinds = dict.fromkeys(counts, int) | dict.fromkeys(numbers, float)
        return [*kinds.items(), *((name, str) for name in _PERIODS)]

    @np.errstate(all="ignore")
    def explain(self, run: Run[Any], levels: Sequence[Keys], **options: Any) -> list[LevelTable]:
        """Splits the change among each level's segments. `options` go to `Run.score`."""
        # Units must know their clusters from the start. Rows are measured by cluster later.
        has_units = self.ci is not None and self.plan.grain.units is not None
        scored = run.score(
            (self.metric,),
            [(*keys, self.period) for keys in levels],
            independence=self.plan.independence if has_units else None,
            **options,
        )
        if len({(own.stats[ROWS].sum(), own.counts("n").sum()) for own in scored}) > 1:
            raise self._not_nested()
        return [self._explain(level) for level in scored]

    def _not_nested(self) -> ValueError:
        fixes = [
            f"{argument}={[key.name for key in union(self.plan.keys, keys)]}"
            for argument, keys in zip(("sum_to", "average_over"), self.plan.grain, strict=True)
            if keys is not None
        ]
        return ValueError(
            "totals: some sums or units span several segments, so the segments' effects would not "
            f"add up to the total's change. Pass {' and '.join(fixes)}, or drop totals."
        )

    def _explain(self, level: Level) -> LevelTable:
        stats, keys, formulas = level.stats, level.keys[:-1], level.formulas(self.metric)
        periods, by_period = stats.parents((self.period,))
        choice = PeriodChoice(
            stats.backend,
            self.period.name,
            level.rows.labels(self.period, periods.keys[self.period]),
            scored_rows=by_period.add(level.counts(self.plan.row_count).sum(axis=0)),
            are_bins=isinstance(self.period, BinKey),
        )
        chosen = choice.choose(self.before, self.after)
        # For each period: 0 if it is in `before`, 1 if in `after`, and 2 if in neither.
        side_of = np.full(periods.size, 2.0)
        side_of[chosen[0]], side_of[chosen[1]] = 0, 1
        inside = np.flatnonzero(by_period.for_each_part(side_of) < 2)
        compared, side = stats.take(inside), by_period.for_each_part(side_of)[inside]
        segments, by_segment = compared.parents(keys)
        sides = [_side(compared, by_segment, side == i) for i in (0, 1)]

        factor = self.metric._factor(self.plan.percent)
        numbers = factor * np.swapaxes([_effects(score, *sides) for score in formulas], 0, 1)
        columns = dict(zip(_NUMBERS, numbers, strict=True))
        for name in self.plan.counts:
            counts = [own.counts.get(name, ZERO) for own in level.bound]
            before, after = (np.array([own.segments[n] for n in counts]) for own in sides)
            columns |= (
                {"n_before": before, "n_after": after} if name == "n" else {name: before + after}
            )
        if self.ci is not None:
            shown = np.unique(stats.parents(keys)[1].group[inside])
            ends = factor * self._interval(level, level.rows.lookup(periods, side_of))[:, :, shown]
            columns["diff"] = columns["after"] - columns["before"]
            columns["diff_low"], columns["diff_high"] = ends
        names = [choice.describe(own) for own in chosen]
        for name, text in zip(_PERIODS, names, strict=True):
            columns[name] = np.full(columns["before"].shape, text)
        return LevelTable(level.rows.labelled(segments), columns)

    def _interval(self, level: Level, side: Term) -> Array:
        """Returns the ends of each segment's interval. A cluster in both periods is paired."""
        assert self.ci is not None
        assert self.plan.independence is not None
        ways = self.plan.independence.ways
        models = [model.only(side == i) for model in level.observations.models for i in (0, 1)]
        observations = replace(level.observations, models=models)
        [both] = observations.score((self.metric,), [level.keys[:-1]], ways[0])
        earlier = np.arange(len(models)) // 2 * 2
        reference = np.broadcast_to(earlier[:, None], (len(models), both.stats.size))
        scores, found = both.formulas(self.metric), []
        for way in ways:
            influence = Influence(both, way)
            gaps = Gaps(influence, self.metric, reference)
            shared = [
                influence.shared_clusters(own, scores[i])
                for own, i in zip(scores, earlier, strict=True)
            ]
            is_paired = np.array(shared) >= FEWEST_UNITS
            found.append(
                np.where(is_paired, gaps.interval(self.ci), gaps.unpaired_interval(self.ci))
            )
        return widest(found)[:, 1::2]


def _side(stats: GroupStats, by_segment: Membership, is_own: Array) -> _Side:
    """Adds up one side's statistics by segment. They are all counts and sums."""
    own = Membership(by_segment.group[is_own], by_segment.size)
    sums = {term: own.add(values[is_own]) for term, values in stats.statistics.items()}
    totals = {term: values.sum(keepdims=True) for term, values in sums.items()}
    return _Side(
        GroupStats(stats.backend, {}, own.size, sums), GroupStats(stats.backend, {}, 1, totals)
    )


def _effects(score: Score, before: _Side, after: _Side) -> list[Array]:
    """Returns the columns in `_NUMBERS`, by the formulas that `explain_change` documents."""
    sides, term, base = (before, after), without_root(score), denominator(score)
    r0, r1 = (side.segments[term] for side in sides)
    s0, s1 = (side.segments[base] / side.whole[base] for side in sides)
    whole0, whole1 = (side.whole[term] for side in sides)
    middle = (whole0 + whole1) / 2
    rate, mix = (s0 + s1) / 2 * (r1 - r0), (s1 - s0) * ((r0 + r1) / 2 - middle)

    # s (r - R) has a value even where r has none, as with errors on actuals that are all zero.
    pull0, pull1 = (
        sum(side.whole[slope] * side.segments[s] for s, slope in gradient(term).items())
        for side in sides
    )
    has_one_score = np.isnan(r0) | np.isnan(r1)
    rate = np.where(has_one_score, 0, rate)
    mix = np.where(
        has_one_score, pull1 - pull0 + s1 * (whole1 - middle) - s0 * (whole0 - middle), mix
    )

    scale = 1.0 if under_root(score.value) is None else np.sqrt(whole0) + np.sqrt(whole1)
    scale = np.where(np.isfinite(middle), np.where(scale == 0, 1, scale), np.nan)
    scores = (side.segments[score.value] for side in sides)
    return [*scores, rate / scale, mix / scale, (rate + mix) / scale]
