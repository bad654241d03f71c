"""`compare`: rank models on the same rows, and test the gaps between them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from frame_metrics import intervals
from frame_metrics import statistics as stat
from frame_metrics.binding import Formulas, Model
from frame_metrics.history import History
from frame_metrics.hosts import open_source
from frame_metrics.metric import Metric
from frame_metrics.problems import check_number
from frame_metrics.request import (
    KeySpec,
    Missing,
    Options,
    Request,
    Totals,
    Zeros,
    find_metric,
    model_labels,
)
from frame_metrics.scoring import Level, score
from frame_metrics.source import Array, Keys, Source
from frame_metrics.table import Table, count_names, counts_of
from frame_metrics.terms import TRUE, Term, all_of, isnan

_VERDICTS = ("rank", "skill", "diff", "diff_low", "diff_high", "p_value")
# Scores this close differ only in the order that their rows were added.
_TIE = 1e-12


def compare(
    frame: Any,
    actual: Hashable,
    predicted: list[Any],
    by: KeySpec = None,
    *,
    metric: str | Metric = "rmse",
    baseline: Hashable | None = None,
    min_coverage: float = 0.5,
    weights: Hashable | None = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    totals: Totals = False,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    history: History | None = None,
    ci: float = 0.95,
    cluster: KeySpec = None,
) -> Any:
    """Rank models in each group on the rows that all of them predicted, and test each gap.

    The other options are those of `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The column of actual values.
        predicted: The models' columns.
        by: The keys to group by.
        metric: What to rank by. Its direction decides, so bias is ranked by distance from zero.
        baseline: The reference model, added to the others if it is not among them. Default:
            each group's best.
        min_coverage: A model that predicts less than this share of a group's actuals is not
            scored or ranked there, and takes no rows from the others.
        ci: The confidence level of `diff_low` and `diff_high`.

    Returns:
        One row per group and model, with the counts; `n_unpaired`, the rows that the model
        predicted but was not scored on; the metric; `rank`, which ties share; `skill`, 1 - score
        / the reference's, for losses; and `diff`, the score less the reference's, with
        `diff_low`, `diff_high` and `p_value`. Those three are adjusted for the comparisons in the
        group. They are undefined for the reference, and for a metric that has no interval.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"y": [1, 2, 90], "a": [2, 3, 50], "b": [3, 4, None]})
        >>> table = df.metrics.compare("y", ["a", "b"], metric="mae")
        >>> table[["model", "n", "n_missing", "n_unpaired", "mae", "rank", "diff"]]
          model  n  n_missing  n_unpaired  mae  rank  diff
        0     a  2          0           1  1.0     1   0.0
        1     b  2          1           0  2.0     2   1.0
    """
    chosen = find_metric("metric", metric)
    if chosen.direction == "none":
        raise ValueError(f"metric: no value of {chosen.name} is better than another. Pass a score.")
    check_number("min_coverage", min_coverage, 0, 1)
    check_number("ci", ci, 0, 1, strict=True)
    options = Options(
        actual=actual, metrics=(chosen,), by=by, weights=weights, zeros=zeros, zero_tol=zero_tol,
        missing=missing, percent=percent, totals=totals, sum_to=sum_to, average_over=average_over,
        history=history, ci=ci, cluster=cluster,
    )  # fmt: skip
    labels = model_labels(predicted)
    source = open_source(frame)
    if baseline is not None and baseline not in labels:
        source.number("baseline", baseline)
        labels = [*labels, baseline]
    if len(labels) < 2:
        raise ValueError("predicted: compare needs a list of two or more models, or a baseline.")
    if missing == "common":
        min_coverage = 0  # The caller asked for every model's gaps to count against all.
    reference = None if baseline is None else labels.index(baseline)
    return source.run(lambda source: _compare(source, options, labels, reference, min_coverage))


@np.errstate(all="ignore")
def _compare(
    source: Source, options: Options, labels: list[Hashable], baseline: int | None, coverage: float
) -> Any:
    request = Request(source, options, [[label] for label in labels])
    [metric] = options.metrics
    counts = count_names(request, "n_unpaired")
    units = [f"{metric.name}_units"] * request.is_averaged
    table = Table(request, labels, [*counts, metric.name, *units, *_VERDICTS])
    is_testable = metric.is_smooth or request.is_averaged
    pairs = [
        pair
        for pair in combinations(range(len(labels)), 2)
        if is_testable and (baseline is None or baseline in pair)
    ]

    def spread_statistics(lines: Sequence[Formulas]) -> list[Term]:
        scores = [line.scores[0] for line in lines]
        return [
            s for a, b in pairs for s in intervals.statistics_for_difference(scores[a], scores[b])
        ]

    for keys in request.levels:
        [level] = score(request, _pair_rows(request, keys, coverage), [keys], spread_statistics)
        verdicts = _judge(level, options, baseline, pairs)
        lines = []
        for i, line in enumerate(level.lines):
            columns = counts_of(level.cells, line, counts) | {metric.name: verdicts["score"][i]}
            columns |= {name: level.cells[line.scores[0].size].astype(np.int64) for name in units}
            lines.append(columns | {name: verdicts[name][i] for name in _VERDICTS})
        table.add(keys, level.cells, lines)
    result = table.columns()
    result["rank"] = source.host.nullable_integers(source.host.numbers(result["rank"]))
    return source.host.frame(result)


def _pair_rows(request: Request, keys: Keys, coverage: float) -> list[Model]:
    """Each model on the rows that every model with enough coverage in the group predicted."""
    source, models = request.source, request.models
    known = stat.count(TRUE, ~(isnan(models[0].actual) | isnan(models[0].weight)))
    own = [stat.count(TRUE, model.scored) for model in models]
    cells = source.reduce(keys, stat.statistics_in([known, *own]))
    competes = []
    for rows in own:
        enough = (cells[rows] / cells[known] >= coverage) & (cells[rows] > 0)
        competes.append(TRUE if enough.all() else source.lookup(cells, enough.astype(float)) == 1)
    paired = all_of(m.scored | ~flag for m, flag in zip(models, competes, strict=True))
    return [
        replace(m, scored=scored, counts=m.counts | {"n_unpaired": rows - stat.count(TRUE, scored)})
        for m, rows, scored in zip(models, own, (paired & flag for flag in competes), strict=True)
    ]


def _judge(
    level: Level, options: Options, baseline: int | None, pairs: list[tuple[int, int]]
) -> dict[str, Array]:
    """The score and each verdict, with a row for each model and a column for each group."""
    from scipy.special import stdtr, stdtrit

    [metric] = options.metrics
    assert options.ci is not None
    formulas = [line.scores[0] for line in level.lines]
    scores = np.array([level.cells[formula.value] for formula in formulas])
    loss = metric.as_loss(scores)
    beaten = sum((other < loss) & ~np.isclose(other, loss, rtol=_TIE, atol=0) for other in loss)
    rank = np.where(np.isnan(scores), np.nan, beaten + 1)
    groups = np.arange(level.cells.size)
    reference = (rank == 1).argmax(axis=0) if baseline is None else np.full(len(groups), baseline)
    against = scores[reference, groups]
    diff = scores - against

    error, least_error, freedom = spreads = np.full((3, *scores.shape), np.nan)
    spread = intervals.Spread(level)
    for a, b in pairs:
        found = np.array(spread.difference(formulas[a], formulas[b]))
        for model, other in ((a, b), (b, a)):
            spreads[:, model, reference == other] = found[:, reference == other]
    # Bonferroni's rule. Picking the best as the reference amounts to looking at every pair.
    ranked = np.count_nonzero(~np.isnan(scores), axis=0)
    tests = ranked * (ranked - 1) / 2 if baseline is None else ranked - 1
    margin = error * stdtrit(freedom, 1 - (1 - options.ci) / (2 * tests))
    t = np.where(diff == 0, 0 * error, np.abs(diff) / np.maximum(error, least_error))
    is_loss = metric.direction == "minimize"
    factor = metric.factor(options.percent)
    return {
        "score": factor * scores,
        "rank": rank,
        "skill": np.where(is_loss & (against > 0), 1 - scores / against, np.nan),
        "diff": factor * diff,
        "diff_low": factor * (diff - margin),
        "diff_high": factor * (diff + margin),
        "p_value": np.minimum(2 * tests * stdtr(freedom, -t), 1),
    }
