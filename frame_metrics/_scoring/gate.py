"""This module judges a model against a baseline, limits and its coverage, and words each failure.

Arrays have a value for each group.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import BoundMetrics
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.terms import TRUE, Term, any_of, isnan
from frame_metrics._scoring.differences import Gaps, can_test, needed_for_gaps
from frame_metrics._scoring.influence import Influence
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.pairing import on_shared_units, paired
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.ranking import rounding, size_metric
from frame_metrics._scoring.result import LevelTable
from frame_metrics._scoring.run import start
from frame_metrics._typing import Array

_ALPHA = 0.05
# The rows of the scored models: the model on all its rows, then it and the baseline on theirs.
_OWN, _PAIRED, _BASELINE = range(3)


class Outcome(NamedTuple):
    """An outcome is one check's result in every group of a level."""

    check: str
    # The scored model whose counts the check shows.
    model: int
    value: Array
    limit: Array
    passed: Array
    # Says why a group failed, or why it passed although its value is past the limit or undefined.
    reason: Callable[[int], str]
    needs_reason: Array


@dataclass(frozen=True)
class Gate:
    """A gate checks the plan's first model. A second model is its baseline."""

    plan: Plan
    metric: Metric
    tolerance: float
    max_ratio: float
    min_coverage: float
    # Each metric's lowest and highest score that passes, in the result's own scale.
    limits: Mapping[Metric, tuple[float, float]]

    @property
    def _has_baseline(self) -> bool:
        return len(self.plan.models) > 1

    def columns(self) -> list[tuple[str, type]]:
        kinds = {"check": str, "value": float, "limit": float, "passed": bool, "reason": str}
        return [*((name, int) for name in self.plan.counts), *kinds.items()]

    @np.errstate(all="ignore")
    def run(self) -> list[LevelTable]:
        """Returns the checks of the segments, if there are keys, and then those of the total."""
        plan, partners = self.plan, np.array([_OWN, _BASELINE, _PAIRED])
        pair_units = partial(on_shared_units, metric=self.metric, partners=partners)
        levels = start(plan).score(
            (*plan.metrics, size_metric(self.metric)),
            plan.levels,
            models=self._models(),
            independence=plan.independence,
            pair_units=pair_units if self._has_baseline else None,
            needs=self._needed,
        )
        return [self._table(level, list(self._outcomes(level, levels[-1]))) for level in levels]

    def _models(self) -> list[Model]:
        model, *baseline = self.plan.models
        # Coverage is read off the columns, as missing="common" would hide the model's gaps.
        wanted = (*baseline[0].priced, model.weight) if baseline else model.unit_free[:1]
        is_due = ~any_of(map(isnan, wanted))
        counts = {
            "n_due": stat.count(TRUE, is_due),
            "n_covered": stat.count(TRUE, is_due & ~isnan(model.predicted[0])),
        }
        model = replace(model, counts={**model.counts, **counts})
        pair = [model, *baseline] if baseline else []
        return [model, *(paired(own, model.scored & pair[1].scored) for own in pair)]

    def _needed(self, bound: Sequence[BoundMetrics]) -> list[Term]:
        if self.plan.independence is None or not self._is_tested:
            return []
        own, against = (bound[i].scores[self.metric] for i in (_PAIRED, _BASELINE))
        return needed_for_gaps(self.plan.independence.ways[0], [own, against], [(own, against)])

    @property
    def _is_tested(self) -> bool:
        return self._has_baseline and can_test(self.plan, self.metric)

    def _outcomes(self, level: Level, total: Level) -> Iterator[Outcome]:
        if self._has_baseline:
            yield self._against_baseline(level, total)
        for metric, (low, high) in self.limits.items():
            yield self._within_limits(level, metric, low, high)
        yield self._coverage(level)

    def _table(self, level: Level, outcomes: Sequence[Outcome]) -> LevelTable:
        models = [outcome.model for outcome in outcomes]
        columns = {name: level.counts(name)[models] for name in self.plan.counts}
        for name in ("value", "limit", "passed"):
            columns[name] = np.array([getattr(outcome, name) for outcome in outcomes])
        names = np.array([outcome.check for outcome in outcomes])
        columns["check"] = np.broadcast_to(names[:, None], columns["value"].shape)
        columns["reason"] = reasons = np.full(columns["value"].shape, "", object)
        for own, outcome in zip(reasons, outcomes, strict=True):
            for group in np.flatnonzero(outcome.needs_reason | ~outcome.passed).tolist():
                own[group] = outcome.reason(group)
        return LevelTable(level.rows.labelled(level.stats), columns)

    def _distance(self, scores: Array) -> Array:
        """Returns how far scores lie from the best one, on the bad side."""
        return self.metric._as_loss(scores) - self.metric._as_loss(np.array(self._best))

    @property
    def _best(self) -> float:
        bound = self.metric.range[self.metric.direction == "maximize"]
        return TARGETS.get(self.metric.direction, bound if np.isfinite(bound) else 0)

    def _against_baseline(self, level: Level, total: Level) -> Outcome:
        metric, factor = self.metric, self.metric._factor(self.plan.percent)
        scores = level.scores(metric)
        noise = rounding(metric, scores, level.scores(size_metric(metric)))
        _, own, against = self._distance(scores)
        k = 1 + self.tolerance * np.nan_to_num(np.sign(against))
        is_past = (own > k * against + 1e-12 * abs(against) + noise) | (own == np.inf)
        p_value, is_chance = np.full(len(own), np.nan), np.zeros(len(own), bool)
        if self.plan.independence is not None and self._is_tested and is_past.any():
            reference = np.broadcast_to([[_OWN], [_BASELINE], [_BASELINE]], scores.shape)
            ways = (
                Gaps(Influence(level, w), metric, reference) for w in self.plan.independence.ways
            )
            p_value = np.fmax.reduce([own.p_value(1, k, self._best, noise) for own in ways])[
                _PAIRED
            ]
            is_chance = p_value > _ALPHA / len(own)
        # A few huge errors never prove anything, so a blow-up fails without a test.
        usual = np.where(against > noise, against, self._distance(total.scores(metric))[_BASELINE])
        is_blown_up = own > self.max_ratio * abs(usual)
        is_excused = is_chance & ~is_blown_up & bool(level.keys)
        is_undefined = np.isnan(own) & ~np.isnan(against)
        is_blank = np.isnan(against)
        passed = (~is_past | is_excused) & ~is_undefined & (~is_blank | bool(level.keys))
        is_below = metric.direction == "maximize" or (
            metric.direction in TARGETS and scores[_PAIRED] < self._best
        )
        limit = factor * (self._best + np.where(is_below, -k, k) * against)
        value, reference_value = factor * scores[_PAIRED], factor * scores[_BASELINE]

        def reason(group: int) -> str:
            if is_blank[group]:
                return (
                    f"There is nothing to go on: the baseline has no {metric.name} on shared rows."
                )
            shown, theirs = _apart(value[group], reference_value[group])
            text = f"{metric.name} is {shown}, against the baseline's {theirs}"
            if is_undefined[group]:
                return f"{text}."
            text += f", and beyond the tolerance of {100 * self.tolerance:.4g}%" * bool(
                self.tolerance
            )
            if not is_chance[group]:
                is_untested = self.plan.independence is not None and np.isnan(p_value[group])
                return f"{text}." + " Whether that is chance cannot be tested." * bool(is_untested)
            if level.keys and is_blown_up[group]:
                return f"{text}. That is over {self.max_ratio:g} times the usual error."
            return f"{text}. That could be chance (p = {p_value[group]:.2g})."

        return Outcome("baseline", _PAIRED, value, limit, passed, reason, is_past | is_blank)

    def _within_limits(self, level: Level, metric: Metric, low: float, high: float) -> Outcome:
        scores = metric._factor(self.plan.percent) * level.scores(metric)
        value, n = scores[_OWN], level.counts("n")[_OWN]
        limit = np.where(abs(value - low) < abs(value - high), low, high if high < np.inf else low)
        limit = np.where(value < low, low, limit)
        is_inside = (low - 1e-12 * abs(low) <= value) & (value <= high + 1e-12 * abs(high))
        # A segment may have no score through no fault of the model.
        if self._has_baseline:
            is_excused = np.isnan(scores[_BASELINE]) & np.isnan(scores[_PAIRED])
            is_excused &= (level.counts("n")[_PAIRED] > 0) | (n == 0)
        else:
            is_excused = level.counts("n_zero")[_OWN] == n
            if metric.needs_history:
                is_excused |= level.counts("n_unscaled")[_OWN] == n
        passed = is_inside | (np.isnan(value) & is_excused & bool(level.keys))

        def reason(group: int) -> str:
            if np.isnan(value[group]):
                rows = f"{n[group]:,.0f} rows"
                return f"There is nothing to go on: {metric.name} is undefined on {rows}."
            shown, bound = _apart(value[group], limit[group])
            side = "below" if value[group] < low else "above"
            return f"{metric.name} is {shown}, which is {side} the limit of {bound}."

        return Outcome(metric.name, _OWN, value, limit, passed, reason, np.isnan(value))

    def _coverage(self, level: Level) -> Outcome:
        counts = level.bound[_OWN].counts
        due, covered = level.stats[counts["n_due"]], level.stats[counts["n_covered"]]
        passed = np.where(due > 0, covered / due >= self.min_coverage - 1e-12, bool(level.keys))
        which = "that the baseline scores" if self._has_baseline else "that have an actual"

        def reason(group: int) -> str:
            if not due[group]:
                return f"There is nothing to go on: there are no rows {which}."
            shown, least = _apart(100 * covered[group] / due[group], 100 * self.min_coverage)
            return (
                f"The model predicts {covered[group]:,.0f} of the {due[group]:,.0f} rows {which}. "
                f"That is {shown}%, and it needs {least}%."
            )

        factor = 100 if self.plan.percent else 1
        limit = np.full(len(due), factor * self.min_coverage)
        return Outcome("coverage", _OWN, factor * covered / due, limit, passed, reason, due == 0)


def _apart(a: float, b: float) -> tuple[str, str]:
    """Writes two numbers with enough digits to tell them apart."""
    digits = next((n for n in range(4, 17) if f"{a:.{n}g}" != f"{b:.{n}g}"), 4)
    first, second = ("undefined" if np.isnan(own) else f"{own:,.{digits}g}" for own in (a, b))
    return first, second
