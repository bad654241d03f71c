"""Scores, ranks and tests models against their reference. Arrays have a row for each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Literal, TypeAlias

import numpy as np

from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.binding import Line, Score
from frame_metrics._formulas.gradient import is_additive
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.ops import mean, total
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.keys import Keys
from frame_metrics._scoring.differences import MOST_REFERENCES, needed_for_pairs, standard_errors
from frame_metrics._scoring.influence import Spread, needed_with_score
from frame_metrics._scoring.intervals import has_interval
from frame_metrics._scoring.pairing import Units, on_shared_rows, on_shared_units, units_of
from frame_metrics._scoring.plan import Plan
from frame_metrics._scoring.ranking import leaderboard, q_values, ranks
from frame_metrics._scoring.run import Level, Sample, measure_levels, open_rows, samples
from frame_metrics._scoring.scores import Heading, LevelScores, Rank, counts_of
from frame_metrics._typing import Array

# A model's position, or a rule.
Reference: TypeAlias = int | Literal["best", "previous"]

# Storing values rounds them by up to this share of their size, which no score can see beyond.
_ROUNDING = 4e-15
# A copy of a model in float32 differs from it by about this share of its score.
_SINGLE_ROUNDING = 1e-6
_FAR_TAIL_FREEDOM = 0.75
_MEAN_ACTUAL = Metric(" size", lambda y, p: mean(abs(y)))
_MEAN_SIZE = Metric(" size", lambda y, p: mean(abs(y) + abs(p)))
_TOTAL_SIZE = Metric(" size", lambda y, p: total(abs(y) + abs(p)))


def size_metric(metric: Metric) -> Metric:
    """How large the values behind a score are, which says how much of it is rounding."""
    if is_additive(metric._term):
        return _TOTAL_SIZE
    return _MEAN_SIZE if metric.direction in TARGETS else _MEAN_ACTUAL


@dataclass(frozen=True)
class Contest:
    # Its metrics are the one to rank by, and that one's `size_metric`.
    plan: Plan
    reference: Reference = "best"
    tolerance: float = 0.0
    min_coverage: float = 0.5

    @property
    def metric(self) -> Metric:
        return self.plan.options.metrics[0]

    @property
    def _is_tested(self) -> bool:
        if self.plan.cluster is None or not has_interval(self.plan, self.metric):
            return False
        return self.plan.units is not None or not self.metric._uses(Op.PERCENTILE)

    def heading(self) -> Heading:
        return Heading(self.plan, self.columns())

    def columns(self) -> list[tuple[str, type]]:
        columns: list[tuple[str, type]] = [(name, int) for name in self.counts()]
        columns.append((self.metric.name, float))
        if self.plan.units is not None:
            columns.append((f"{self.metric.name}_units", int))
        columns += [("rank", Rank), ("skill", float), ("diff", float)]
        if self.plan.cluster is not None:
            columns += [(name, float) for name in ("diff_low", "diff_high", "p_value", "q_value")]
            columns.append(("verdict", str))
        if self.plan.units is not None:
            columns += [(name, float) for name in ("mean_rank", "win_rate", "gmean_skill")]
        return columns

    def counts(self) -> list[str]:
        counts = self.plan.counts
        counts.insert(counts.index("n_zero") + 1, "n_unpaired")
        return counts

    @np.errstate(all="ignore")
    def run(self) -> list[LevelScores]:
        rows = open_rows(self.plan)
        return [self._run_level(rows, level) for level in self.plan.levels]

    def _run_level(self, rows: Rows, keys: Keys) -> LevelScores:
        models = on_shared_rows(self.plan, rows, keys, self.min_coverage)
        [sample] = samples(self.plan, Sample(rows, models, [keys]))
        sample = on_shared_units(self.plan, sample)
        lines = sample.lines(self.plan)
        [level] = measure_levels(self.plan, sample, lines, self.needed(lines))
        return LevelScores.of(sample.rows, level.cells, self.judge(sample, level, lines))

    def judge(self, sample: Sample, level: Level, lines: Sequence[Line]) -> dict[str, Array]:
        """The columns of the heading."""
        plan, metric, cells = self.plan, self.metric, level.cells
        formulas = [line.scores[0] for line in lines]
        scores = np.array([cells[formula.value] for formula in formulas])
        noise = self._noise(scores, np.array([cells[line.scores[1].value] for line in lines]))
        rank = ranks(metric._as_loss(scores), noise)[0]
        reference = self._references(rank)
        against = np.take_along_axis(scores, reference, axis=0)
        is_loss, factor = metric.direction == "minimize", metric._factor(plan.options.percent)
        columns = counts_of(cells, lines, self.counts()) | {
            metric.name: factor * scores,
            f"{metric.name}_units": np.array([cells[formula.size] for formula in formulas]),
            "rank": rank,
            "skill": np.where(is_loss & (against > 0), 1 - scores / against, np.nan),
            "diff": factor * (scores - against),
        }
        if plan.cluster is not None:
            spread = Spread(plan, sample, level)
            margin, p_value, q_value = self._test(spread, formulas, scores, reference, noise)
            columns["diff_low"] = columns["diff"] - factor * margin
            columns["diff_high"] = columns["diff"] + factor * margin
            columns["p_value"], columns["q_value"] = p_value, q_value
            columns["verdict"] = self._verdicts(scores, rank, reference, columns["q_value"])
        if plan.units is not None:
            columns |= self._leaderboard(units_of(sample), scores, reference)
        return columns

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

    def needed(self, lines: Sequence[Line]) -> list[Term]:
        """What spares the tests a pass of their own, where the pairs are few or known."""
        scores = [line.scores[0] for line in lines]
        needed = [score.size for score in scores]
        if not self._is_tested:
            return needed
        if self.reference == "best":
            pairs = list(combinations(scores, 2)) if len(scores) <= MOST_REFERENCES else []
        elif self.reference == "previous":
            pairs = list(pairwise(scores))
        else:
            pairs = [(s, scores[self.reference]) for s in scores if s is not scores[self.reference]]
        needed += needed_for_pairs(self.plan, pairs, self.metric.direction in TARGETS)
        return needed + [term for s in scores for term in needed_with_score(self.plan, s)]

    def _test(
        self,
        spread: Spread,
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
        errors = standard_errors(self.plan, spread, formulas, reference, target is not None)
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
        return 1 - (self.plan.options.ci or 0.95)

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
        is_ranked = ~np.isnan(scores)[:, units.membership.group]
        loss = np.where(is_ranked, self.metric._as_loss(units.scores), np.nan)
        noise = self._noise(units.scores, units.sizes)
        columns = leaderboard(loss, noise, reference, units.weights, units.membership)
        if self.metric.direction == "maximize":  # Such scores have no ratio, as they have no skill.
            columns["gmean_skill"] = np.full(scores.shape, np.nan)
        if self.plan.options.percent:
            columns["win_rate"] *= 100
        return columns
