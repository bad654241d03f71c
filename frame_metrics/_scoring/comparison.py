"""This module ranks models, and tests each against its reference.

Arrays have a row for each model and a column for each group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from frame_metrics._formulas.binding import BoundMetrics
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.keys import Keys
from frame_metrics._scoring.differences import MOST_REFERENCES, Gaps, can_test, needed_for_gaps
from frame_metrics._scoring.forecasts import Reference
from frame_metrics._scoring.grain import Units
from frame_metrics._scoring.influence import Influence
from frame_metrics._scoring.intervals import lacks_events, widest
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.pairing import in_pairs, on_shared_rows, on_shared_units
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.ranking import leaderboard, q_values, ranks, rounding, size_metric
from frame_metrics._scoring.result import LevelTable, ModelName, Rank
from frame_metrics._scoring.run import Run
from frame_metrics._typing import Array

# Many groups reach far into the tail, where Student's t flatters skewed errors. So q-values take
# only this share of the degrees of freedom.
_FAR_TAIL_FREEDOM = 0.75


@dataclass(frozen=True)
class Comparison:
    """A comparison ranks a plan's models by its first metric, and shows the others beside it."""

    plan: Plan
    shown: tuple[Metric, ...]
    reference: Reference = "best"
    tolerance: float = 0.0
    min_coverage: float = 0.5
    # Each model is scored on the rows that it shares with the baseline. The scored models are then
    # followed by a copy of the baseline for each.
    is_pairwise: bool = False

    @property
    def metric(self) -> Metric:
        return self.shown[0]

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The metrics that must be scored for the comparison."""
        return *self.shown, size_metric(self.metric)

    def counts(self) -> list[str]:
        counts = self.plan.counts
        counts.insert(counts.index("n_zero") + 1, "n_unpaired")
        return counts

    def columns(self) -> list[tuple[str, type]]:
        has_units = self.plan.grain.units is not None
        columns: list[tuple[str, type]] = [(name, int) for name in self.counts()]
        for metric in self.shown:
            columns += [(metric.name, float), *[(f"{metric.name}_units", int)] * has_units]
        columns += [("rank", Rank), ("reference", ModelName), ("skill", float), ("diff", float)]
        if self.plan.independence is not None:
            columns += [(name, float) for name in ("diff_low", "diff_high", "p_value", "q_value")]
            columns.append(("verdict", str))
        if has_units:
            columns += [(name, float) for name in ("mean_rank", "win_rate", "gmean_skill")]
            columns.append(("n_clipped", int))
        return columns

    def score(self, run: Run[Any], keys: Keys) -> Level:
        """Pairs the models within each group of one level, and scores them."""
        plan, partners = self.plan, None
        if self.is_pairwise:
            assert isinstance(self.reference, int)
            models = in_pairs(plan, run.rows, keys, self.min_coverage, self.reference)
            partners = np.roll(np.arange(len(models)), len(plan.models))
        else:
            models = on_shared_rows(plan, run.rows, keys, self.min_coverage)
        [level] = run.score(
            self.metrics,
            [keys],
            models=models,
            independence=plan.independence,
            pair_units=partial(on_shared_units, metric=self.metric, partners=partners),
            needs=self.needed,
        )
        return level

    def needed(self, bound: Sequence[BoundMetrics]) -> list[Term]:
        """Returns what spares the tests a pass of their own, where the pairs are few or known."""
        needed = [own.scores[metric].size for own in bound for metric in self.shown]
        if self.plan.independence is None or not can_test(self.plan, self.metric):
            return needed
        scores = [own.scores[self.metric] for own in bound]
        if self.reference == "best":
            pairs = list(combinations(scores, 2)) if len(scores) <= MOST_REFERENCES else []
        else:
            references = self._references(np.zeros((len(scores), 1)))[:, 0]
            pairs = [(scores[i], scores[j]) for i, j in enumerate(references) if i != j]
        return needed + needed_for_gaps(self.plan.independence.ways[0], scores, pairs)

    @np.errstate(all="ignore")
    def judge(self, level: Level) -> LevelTable:
        """Returns the comparison's columns for a level that was scored in `metrics`."""
        plan, metric, scores = self.plan, self.metric, level.scores(self.metric)
        noise = rounding(metric, scores, level.scores(size_metric(metric)))
        on_scores = ranks(metric._as_loss(scores), noise)[0]
        reference = self._references(on_scores)
        against = np.take_along_axis(scores, reference, axis=0)
        indices = np.array([model.index for model in level.observations.models])
        is_unranked = np.isnan(on_scores).all(axis=0) & (self.reference == "best")
        columns = {name: level.counts(name) for name in self.counts()} | {
            "rank": self._ranks(scores, against, noise)[0] if self.is_pairwise else on_scores,
            "reference": np.where(is_unranked, -1, indices[reference]),
            "skill": np.where(
                (metric.direction == "minimize") & (against > 0), 1 - scores / against, np.nan
            ),
            "diff": metric._factor(plan.percent) * (scores - against),
        }
        for own in self.shown:
            columns[own.name] = own._factor(plan.percent) * level.scores(own)
            columns[f"{own.name}_units"] = level.sizes(own)
        if plan.independence is not None:
            is_reference = indices[reference] == indices[:, None]
            gap = on_scores - np.take_along_axis(on_scores, reference, axis=0)
            columns |= self._tests(level, reference, is_reference, np.sign(gap), noise)
        if isinstance(level.observations, Units):
            columns |= self._leaderboard(level.observations, scores, reference)
        shown = {name: values[: len(plan.models)] for name, values in columns.items()}
        return LevelTable(level.rows.labelled(level.stats), shown)

    def _references(self, rank: Array) -> Array:
        """Returns the position of each model's reference in each group."""
        own, count = np.arange(len(rank))[:, None], len(self.plan.models)
        if self.is_pairwise:
            return np.broadcast_to(own % count + count, rank.shape)
        if self.reference == "best":
            return np.broadcast_to((rank == 1).argmax(axis=0), rank.shape)
        if self.reference == "previous":
            return np.broadcast_to((own - 1).clip(0), rank.shape)
        return np.full(rank.shape, self.reference)

    def _ranks(self, scores: Array, against: Array, noise: Array) -> Array:
        """Ranks the plan's models. On different rows, only their gains can be set side by side."""
        loss, reference = self.metric._as_loss(scores), self.metric._as_loss(against)
        if self.is_pairwise and self.metric.direction == "minimize":
            loss, noise = np.where(loss == reference, 1, loss / reference), np.zeros_like(noise)
        elif self.is_pairwise:
            loss = loss - reference
        return np.array(ranks(loss[: len(self.plan.models)], noise))

    def _tests(
        self, level: Level, reference: Array, is_reference: Array, side: Array, noise: Array
    ) -> dict[str, Array]:
        """Returns the intervals, tests and verdicts. `side` is 1 where a model is behind."""
        plan, metric, alpha = self.plan, self.metric, 1 - (self.plan.ci or 0.95)
        loss = metric._as_loss(level.scores(metric))
        against = np.take_along_axis(loss, reference, axis=0)
        low, high, p_value, far = np.full((4, *loss.shape), np.nan)
        if plan.independence is not None and can_test(plan, metric):
            # Bonferroni's rule. Picking the best as the reference amounts to looking at every pair.
            ranked = np.count_nonzero(~np.isnan(loss[: len(plan.models)]), axis=0)
            tests = np.maximum(
                ranked * (ranked - 1) / 2 if self.reference == "best" else ranked - 1, 1
            )
            ways = [
                Gaps(Influence(level, way), metric, reference) for way in plan.independence.ways
            ]
            low, high = widest([gaps.interval(1 - alpha / tests) for gaps in ways])
            # The gap to test is the part beyond the tolerance.
            k = (1 + np.nan_to_num(side * self.tolerance * np.sign(against))).clip(0)
            best = TARGETS.get(metric.direction, 0)
            cautions = np.reshape([1, _FAR_TAIL_FREEDOM if loss.shape[1] > 1 else 1], (2, 1, 1))
            tails = np.fmax.reduce([gaps.p_value(side, k, best, noise, cautions) for gaps in ways])
            found = low, high, *np.minimum(2 * tests * tails, 1)
            low, high, p_value, far = np.where(is_reference | lacks_events(level), np.nan, found)
        q_value = q_values(far)
        cases = {
            "unscored": np.isnan(loss) | np.isnan(against),
            "reference": is_reference,
            "worse": (loss == np.inf) | ((q_value <= alpha) & (side > 0)),
            "better": (against == np.inf) | ((q_value <= alpha) & (side < 0)),
        }
        factor = metric._factor(plan.percent)
        return {
            "diff_low": factor * low,
            "diff_high": factor * high,
            "p_value": p_value,
            "q_value": q_value,
            "verdict": np.select(list(cases.values()), list(cases), "unclear"),
        }

    def _leaderboard(self, units: Units, scores: Array, reference: Array) -> dict[str, Array]:
        metric, membership, count = self.metric, units.membership(), len(self.plan.models)
        own = np.where(np.isnan(scores)[:, membership.group], np.nan, units.scores(metric))
        against = np.take_along_axis(own, reference[:, membership.group], axis=0)
        places = self._ranks(own, against, rounding(metric, own, units.scores(size_metric(metric))))
        loss, against = metric._as_loss(own[:count]), metric._as_loss(against[:count])
        columns = leaderboard(loss, against, places, units.weights(), membership)
        if metric.direction == "maximize":  # Such scores have no ratio, as they have no skill.
            columns["gmean_skill"][:], columns["n_clipped"][:] = np.nan, 0
        if self.plan.percent:
            columns["win_rate"] *= 100
        return columns
