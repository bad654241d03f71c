"""This module is the one way to score. Every call, chart and report goes through `Run.score`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from frame_metrics._backends.binning import add_bin_keys
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import Model
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import Term, any_of
from frame_metrics._groups.keys import Keys, union
from frame_metrics._history.joining import scales_of_rows
from frame_metrics._scoring.grain import Part, Units, sums_of, units_of
from frame_metrics._scoring.observations import Level, Needs, Observations
from frame_metrics._scoring.plan import Grain, Independence, Plan


class Run[R: Rows]:
    """A run is a plan with its frame's rows opened. It can score them any number of times."""

    def __init__(self, plan: Plan, rows: R) -> None:
        self.plan, self.rows = plan, add_bin_keys(plan.frame, rows, plan.models[0].weight)

    @np.errstate(all="ignore")
    def score(
        self,
        metrics: tuple[Metric, ...],
        levels: Sequence[Keys],
        *,
        models: Sequence[Model] | None = None,
        grain: Grain | None = None,
        independence: Independence | None = None,
        pair_units: Callable[[Units], Units] | None = None,
        needs: Needs | None = None,
    ) -> list[Level]:
        """Scores models at each level, and raises any error that their data holds.

        Args:
            metrics: What to score. A level is then asked for each by the metric itself.
            levels: The sets of keys to group by.
            models: Some of the plan's models, perhaps on fewer rows. Default: all of them.
            grain: What the metrics are taken over. Default: the plan's.
            independence: The clusters to measure too, for intervals and tests.
            pair_units: Under `average_over`, puts the models on the same units.
            needs: Further statistics to measure in the same pass.
        """
        plan, ways = self.plan, (independence or Independence()).ways
        clusters = ways[0]  # Any other way takes a pass of its own, once it is needed.
        sum_to, units = grain = plan.grain if grain is None else grain
        history = plan.history if any(metric.needs_history for metric in metrics) else None

        parts = [Part(self.rows, plan.models if models is None else models, levels)]
        if sum_to is not None:
            parts = sums_of(parts[0], sum_to, history, float(plan.rules.zero_tol))
        elif history is not None:
            scaled = [replace(model, scales=self._scales) for model in parts[0].models]
            parts = [Part(self.rows, scaled, levels)]

        scored = []
        for part in parts:
            if units is None:
                observations = Observations(part.rows, part.models)
                scored += observations.score(metrics, part.levels, clusters, needs)
                continue
            for own in units_of(part, metrics, units, union(*ways)):
                own = own if pair_units is None else pair_units(own)
                scored += own.score(metrics, [own.groups], clusters, needs)
        if (sum_to is None) == (plan.grain.sum_to is None):  # A row may be 0 where no sum is.
            self._check_data(scored[0])
        return scored

    @cached_property
    def _scales(self) -> dict[Term, Term]:
        assert self.plan.history is not None
        scored = any_of(model.scored for model in self.plan.models)
        return scales_of_rows(self.plan.history, self.rows, scored)

    def _check_data(self, level: Level) -> None:
        for model, bound in zip(level.observations.models, level.bound, strict=True):
            for count, check in self.plan.data_checks[model.index].items():
                if (rows := level.stats[bound.counts[count]]).any():
                    worst = int(rows.argmax())
                    group = level.rows.describe(level.stats, worst)
                    example = f" (the group {group} has {rows[worst]:,.0f})" if group else ""
                    raise check.error(rows[worst] if self.plan.is_rolling else rows.sum(), example)


def start(plan: Plan) -> Run[Rows]:
    """Opens the frame's rows in whichever engine suits them."""
    needs_sorting = any(metric._uses(Op.PERCENTILE, Op.RANK) for metric in plan.metrics)
    return Run(plan, plan.frame.rows(needs_sorting))
