"""Splits the change in a score between two periods among the segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from frame_metrics._formulas.binding import Line, Score, bind_line
from frame_metrics._formulas.gradient import denominator, gradient, under_root, without_root
from frame_metrics._formulas.statistics import ROWS
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.cells import Cells, Membership
from frame_metrics._groups.keys import Key, union
from frame_metrics._scoring.differences import standard_errors
from frame_metrics._scoring.influence import Spread
from frame_metrics._scoring.periods import PeriodChoice
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.run import (
    Level,
    Sample,
    measure_levels,
    measure_with_clusters,
    open_rows,
    samples,
)
from frame_metrics._scoring.scores import Heading, LevelScores
from frame_metrics._typing import Array

_NUMBERS = ("before", "after", "rate_effect", "mix_effect", "effect")


_PERIODS = ("period_before", "period_after")


class Explained(NamedTuple):
    scores: LevelScores
    # The labels of the two periods, and each model's score in them.
    periods: list[Any]
    overall: Array


class _Side(NamedTuple):
    """One period's statistics: of each segment, 0 where it has no rows, and of all together."""

    segments: Cells
    whole: Cells


@dataclass(frozen=True)
class Change:
    # Each of its levels ends with `period`.
    plan: Plan
    period: Key
    before: Any = None
    after: Any = None

    def heading(self) -> Heading:
        counts = ["n_before", "n_after", *self.plan.counts[1:]]
        numbers = [
            *_NUMBERS,
            *(() if self.plan.options.ci is None else ("diff", "diff_low", "diff_high")),
        ]
        columns = dict.fromkeys(counts, int) | dict.fromkeys(numbers, float)
        return Heading(self.plan, [*columns.items(), *((name, str) for name in _PERIODS)])

    def run(self) -> list[LevelScores]:
        return [explained.scores for explained in self.explain()]

    @np.errstate(all="ignore")
    def explain(self) -> list[Explained]:
        plan, found, sizes = self.plan, [], set()
        for sample in samples(plan, Sample(open_rows(plan), plan.models, plan.levels)):
            lines = sample.lines(plan)
            # Clusters are measured later, for the two periods alone.
            for level in measure_levels(replace(plan, cluster=None), sample, lines):
                sizes.add((level.cells[ROWS].sum(), level.cells[lines[0].counts["n"]].sum()))
                found.append(self._explain(sample, level, lines))
        if len(sizes) > 1:
            raise self._not_nested()
        return found

    def _not_nested(self) -> ValueError:
        grains = {"sum_to": self.plan.sum_to, "average_over": self.plan.units}
        fixes = [
            f"{argument}={[key.name for key in union(self.plan.keys, keys)]}"
            for argument, keys in grains.items()
            if keys is not None
        ]
        return ValueError(
            "totals: some sums or units span several segments, so the segments' effects would not "
            f"add up to the total's change. Pass {' and '.join(fixes)}, or drop totals."
        )

    def _explain(self, sample: Sample, level: Level, lines: Sequence[Line]) -> Explained:
        cells, keys = level.cells, level.keys[:-1]
        periods, by_period = cells.parents((self.period,))
        labels = sample.rows.labels(self.period, periods.keys[self.period])
        count = "n" if self.plan.sum_to is None else "n_rows"
        scored_rows = by_period.add(np.sum([cells[line.counts[count]] for line in lines], axis=0))
        are_bins = isinstance(self.period.spec, Bins)
        choice = PeriodChoice(cells.host, self.period.name, labels, scored_rows, are_bins)
        chosen = choice.choose(self.before, self.after)
        is_inside = np.isin(by_period.group, np.concatenate(chosen))
        inside = cells.take(np.flatnonzero(is_inside))
        segments, by_segment = inside.parents(keys)
        sides = [
            _side(inside, by_segment, np.isin(by_period.group[is_inside], one)) for one in chosen
        ]

        factor = self.plan.options.metrics[0]._factor(self.plan.options.percent)
        numbers = factor * np.swapaxes([_effects(line.scores[0], *sides) for line in lines], 0, 1)
        columns = dict(zip(_NUMBERS, numbers, strict=True))
        for name in self.plan.counts:
            before, after = (
                np.array([side.segments[line.counts[name]] for line in lines]) for side in sides
            )
            columns |= (
                {"n_before": before, "n_after": after} if name == "n" else {name: before + after}
            )
        if self.plan.options.ci is not None:
            side = sample.rows.lookup(
                periods,
                np.select(
                    [np.isin(np.arange(periods.size), one) for one in chosen], [0.0, 1.0], 2.0
                ),
            )
            by_any = cells.parents(keys)[1]
            margin = factor * self._margins(replace(sample, levels=[keys]), side)
            margin = margin[:, np.unique(by_any.group[is_inside]) if keys else [0]]
            columns["diff"] = columns["after"] - columns["before"]
            columns["diff_low"], columns["diff_high"] = (
                columns["diff"] - margin,
                columns["diff"] + margin,
            )
        shown = [choice.describe(own) for own in chosen]
        for name, text in zip(_PERIODS, shown, strict=True):
            columns[name] = np.full(columns["before"].shape, text)
        overall = [[side.whole[line.scores[0].value][0] for side in sides] for line in lines]
        scores = LevelScores.of(sample.rows, segments, columns)
        return Explained(scores, shown, factor * np.array(overall))

    def _margins(self, sample: Sample, side: Term) -> Array:
        """Half the width of each segment's interval. A cluster in both periods is paired."""
        plan = self.plan
        assert plan.options.ci is not None
        models = [replace(m, scored=m.scored & (side == i)) for m in sample.models for i in (0, 1)]
        rules = plan.options.rules._replace(missing="omit")
        scores = [bind_line(model, plan.options.metrics, rules).scores[0] for model in models]
        [level] = measure_with_clusters(plan, sample, [score.value for score in scores])
        earlier = np.arange(len(scores)) // 2 * 2
        reference = np.broadcast_to(earlier[:, None], (len(scores), level.cells.size))
        errors = standard_errors(plan, Spread(plan, sample, level), scores, reference, False)
        return errors.margin((1 - plan.options.ci) / 2)[1::2]


def _side(cells: Cells, by_segment: Membership, is_own: Array) -> _Side:
    """The statistics are all counts and sums."""
    own = Membership(by_segment.group[is_own], by_segment.size)
    sums = {term: own.add(values[is_own]) for term, values in cells.statistics.items()}
    totals = {term: values.sum(keepdims=True) for term, values in sums.items()}
    return _Side(Cells(cells.host, {}, own.size, sums), Cells(cells.host, {}, 1, totals))


def _effects(score: Score, before: _Side, after: _Side) -> list[Array]:
    """The columns in `_NUMBERS`."""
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
