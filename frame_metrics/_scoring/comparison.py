"""Scores, ranks and tests models against their reference. Arrays have a row for each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Literal, TypeAlias

import numpy as np

from frame_metrics._formulas.binding import BoundMetrics, Score
from frame_metrics._formulas.gradient import is_additive
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.ops import mean, total
from frame_metrics._formulas.terms import Term
from frame_metrics._scoring.differences import MOST_REFERENCES, needed_for_pairs, standard_errors
from frame_metrics._scoring.grain import Units
from frame_metrics._scoring.influence import Influence, needed_with_score
from frame_metrics._scoring.intervals import has_interval
from frame_metrics._scoring.observations import Level
from frame_metrics._scoring.pairing import on_shared_rows
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.ranking import leaderboard, q_values, ranks
from frame_metrics._scoring.result import LevelTable, Rank
from frame_metrics._scoring.run import start
from frame_metrics._typing import Array

# A model's position, or a rule.
Reference: TypeAlias = int | Literal["best", "previous"]

# Storing values rounds them by up to this share of their size, which no score can see beyond.
_ROUNDING = 4e-15
# A copy of a model in float32 differs from it by about this share of its score.
_SINGLE_ROUNDING = 1e-6
_FAR_TAIL_FREEDOM = 0.75
_MEAN_ACTUAL = Metric("size", lambda y, p: mean(abs(y)))
_MEAN_SIZE = Metric("size", lambda y, p: mean(abs(y) + abs(p)))
_TOTAL_SIZE = Metric("size", lambda y, p: total(abs(y) + abs(p)))


def size_metric(metric: Metric) -> Metric:
    """How large the values behind a score are, which says how much of it is rounding."""
    if is_additive(metric._term):
        return _TOTAL_SIZE
    return _MEAN_SIZE if metric.direction in TARGETS else _MEAN_ACTUAL


@dataclass(frozen=True)
class Comparison:
    """A comparison ranks a plan's models by one metric, and tests each against its reference."""

    plan: Plan
    metric: Metric
    reference: Reference = "best"
    tolerance: float = 0.0
    min_coverage: float = 0.5

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The metrics that must be scored for the comparison."""
        return self.metric, size_metric(self.metric)

    @property
    def _is_tested(self) -> bool:
        if self.plan.independence is None or not has_interval(self.plan, self.metric):
            return False
        return self.plan.grain.units is not None or not self.metric._uses(Op.PERCENTILE)

    def columns(self) -> list[tuple[str, type]]:
        columns: list[tuple[str, type]] = [(name, int) for name in self.counts()]
        columns.append((self.metric.name, float))
        if self.plan.grain.units is not None:
            columns.append((f"{self.metric.name}_units", int))
        columns += [("rank", Rank), ("skill", float), ("diff", float)]
        if self.plan.independence is not None:
            columns += [(name, float) for name in ("diff_low", "diff_high", "p_value", "q_value")]
            columns.append(("verdict", str))
        if self.plan.grain.units is not None:
            columns += [(name, float) for name in ("mean_rank", "win_rate", "gmean_skill")]
        return columns

    def counts(self) -> list[str]:
        counts = self.plan.counts
        counts.insert(counts.index("n_zero") + 1, "n_unpaired")
        return counts

    def run(self) -> list[LevelTable]:
        """Compares the models at each level, where they are paired anew."""
        run, plan, tables = start(self.plan), self.plan, []
        for keys in plan.levels:
            [level] = run.score(
                self.metrics,
                [keys],
                models=on_shared_rows(plan, run.rows, keys, self.min_coverage),
                independence=plan.independence,
                ranked_by=self.metric,
                needs=self.needed,
            )
            tables.append(self.judge(level))
        return tables

    @np.errstate(all="ignore")
    def judge(self, level: Level) -> LevelTable:
        """Returns the comparison's columns for a level that was scored in `metrics`."""
        plan, metric = self.plan, self.metric
        scores = level.scores(metric)
        noise = self._noise(scores, level.scores(size_metric(metric)))
        rank = ranks(metric._as_loss(scores), noise)[0]
        reference = self._references(rank)
        against = np.take_along_axis(scores, reference, axis=0)
        is_loss, factor = metric.direction == "minimize", metric._factor(plan.percent)
        columns = {name: level.counts(name) for name in self.counts()} | {
            metric.name: factor * scores,
            f"{metric.name}_units": level.sizes(metric),
            "rank": rank,
            "skill": np.where(is_loss & (against > 0), 1 - scores / against, np.nan),
            "diff": factor * (scores - against),
        }
        if plan.independence is not None:
            influence = Influence(level, plan.independence.clusters)
            margin, p_value, q_value = self._test(
                influence, level.formulas(metric), scores, reference, noise
            )
            columns["diff_low"] = columns["diff"] - factor * margin
            columns["diff_high"] = columns["diff"] + factor * margin
            columns["p_value"], columns["q_value"] = p_value, q_value
            columns["verdict"] = self._verdicts(scores, rank, reference, columns["q_value"])
        if isinstance(level.observations, Units):
            columns |= self._leaderboard(level.observations, scores, reference)
        return LevelTable(level.rows.labelled(level.stats), columns)

    def _noise(self, scores: Array, sizes: Array) -> Array:
        """For each column, the gap in the metric that rounding alone can make."""
        if self.metric.unit == "squared":
            sizes = 2 * sizes * np.sqrt(abs(scores))
        elif self.metric.unit != "actual":
            sizes = np.ones_like(sizes)
        # The smallest, so that one wild model does not tie the others.
        finite = np.where(np.isfinite(sizes), sizes, np.nan)
        return np.asarray(_ROUNDING * np.nan_to_num(np.fmin.reduce(finite, axis=0)))

    def _references(self, rank: Array) -> Array:
        if self.reference == "best":
            return np.broadcast_to((rank == 1).argmax(axis=0), rank.shape)
        if self.reference == "previous":
            return np.broadcast_to((np.arange(len(rank)) - 1).clip(0)[:, None], rank.shape)
        return np.full(rank.shape, self.reference)

    def needed(self, bound: Sequence[BoundMetrics]) -> list[Term]:
        """What spares the tests a pass of their own, where the pairs are few or known."""
        scores = [own.scores[self.metric] for own in bound]
        needed = [score.size for score in scores]
        if self.plan.independence is None or not self._is_tested:
            return needed
        clusters = self.plan.independence.clusters
        if self.reference == "best":
            pairs = list(combinations(scores, 2)) if len(scores) <= MOST_REFERENCES else []
        elif self.reference == "previous":
            pairs = list(pairwise(scores))
        else:
            pairs = [(s, scores[self.reference]) for s in scores if s is not scores[self.reference]]
        needed += needed_for_pairs(clusters, pairs, self.metric.direction in TARGETS)
        return needed + [term for s in scores for term in needed_with_score(clusters, s)]

    def _test(
        self,
        influence: Influence,
        formulas: Sequence[Score],
        scores: Array,
        reference: Array,
        noise: Array,
    ) -> tuple[Array, Array, Array]:
        """Half the width of each gap's interval, its p-value and its q-value."""
        from scipy.special import stdtr

        if not self._is_tested:
            undefined = np.full(scores.shape, np.nan)
            return undefined, undefined, undefined
        target = TARGETS.get(self.metric.direction)
        errors = standard_errors(self.plan, influence, formulas, reference, target is not None)
        against = np.take_along_axis(scores, reference, axis=0)
        least = (
            _SINGLE_ROUNDING * abs(against) / np.sqrt(errors.freedom) + noise + np.finfo(float).tiny
        )
        t = abs(scores - against) / np.maximum(errors.of_difference, least)
        if target is not None:
            # Two scores are as far from the target if they are equal, or if they mirror each other.
            t = np.minimum(t, abs(scores + against - 2 * target) / np.maximum(errors.of_sum, least))
        # Bonferroni's rule. Picking the best as the reference amounts to looking at every pair.
        ranked = np.count_nonzero(~np.isnan(scores), axis=0)
        tests = ranked * (ranked - 1) / 2 if self.reference == "best" else ranked - 1
        margin = errors.margin(self._alpha / (2 * tests))
        # Many groups reach far into the tail, where Student's t flatters skewed errors.
        caution = _FAR_TAIL_FREEDOM if scores.shape[1] > 1 else 1
        p_value, far = (
            np.minimum(2 * tests * stdtr(k * errors.freedom, -t), 1) for k in (1, caution)
        )
        return margin, p_value, q_values(far)

    @property
    def _alpha(self) -> float:
        return 1 - (self.plan.ci or 0.95)

    def _verdicts(self, scores: Array, rank: Array, reference: Array, q_value: Array) -> Array:
        loss = self.metric._as_loss(scores)
        against, rank_against = (np.take_along_axis(a, reference, axis=0) for a in (loss, rank))
        counts = (q_value <= self._alpha) & (abs(loss - against) > self.tolerance * abs(against))
        cases = {
            "unscored": np.isnan(loss) | np.isnan(against),
            "reference": reference == np.arange(len(loss))[:, None],
            "worse": (loss == np.inf) | (counts & (rank > rank_against)),
            "better": (against == np.inf) | (counts & (rank < rank_against)),
        }
        return np.select(list(cases.values()), list(cases), "unclear")

    def _leaderboard(self, units: Units, scores: Array, reference: Array) -> dict[str, Array]:
        own, membership = units.scores(self.metric), units.membership()
        loss = np.where(np.isnan(scores)[:, membership.group], np.nan, self.metric._as_loss(own))
        noise = self._noise(own, units.scores(size_metric(self.metric)))
        columns = leaderboard(loss, noise, reference, units.weights(), membership)
        if self.metric.direction == "maximize":  # Such scores have no ratio, as they have no skill.
            columns["gmean_skill"] = np.full(scores.shape, np.nan)
        if self.plan.percent:
            columns["win_rate"] *= 100
        return columns
