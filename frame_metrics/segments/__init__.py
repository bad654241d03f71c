"""`worst_segments`: where a model fails."""

import json
import math
from collections.abc import Hashable
from itertools import islice
from typing import Any

import numpy as np

from frame_metrics import intervals
from frame_metrics import statistics as stat
from frame_metrics.binding import Formulas, bind_model
from frame_metrics.catalogue import CATALOGUE
from frame_metrics.cells import Cells, measure
from frame_metrics.engines.in_memory import FrameSource
from frame_metrics.history import History
from frame_metrics.history.scales import scales_of_rows
from frame_metrics.hosts import open_local
from frame_metrics.metric import Metric
from frame_metrics.ops import mean, total
from frame_metrics.problems import check_count, check_label, check_number
from frame_metrics.refusals import check_counts
from frame_metrics.request import KeySpec, Missing, Options, Request, Zeros, find_metric
from frame_metrics.segments import rules
from frame_metrics.segments.search import Search, Segment, Settings
from frame_metrics.source import Array, as_list
from frame_metrics.table import count_names
from frame_metrics.terms import ONE, ZERO, Term

MOST_COMBINATIONS = 5_000
_NUMBERS = ("excess", "row_share", "error_share", "mean_actual", "wape", "p_value")
_COLUMNS = ("segment", "n", "n_missing", "n_zero", "n_unscaled", *_NUMBERS, "rule")
_CONTEXT = (
    Metric("error", lambda y, p: total(abs(p - y))),
    Metric("mean_actual", lambda y, p: mean(y)),
    CATALOGUE["wape"],
)


def worst_segments(
    frame: Any,
    actual: Hashable,
    predicted: Hashable,
    among: Hashable | list[Any],
    *,
    metric: str | Metric = "mae",
    depth: int = 2,
    min_rows: int = 30,
    top: int = 10,
    alpha: float = 0.05,
    bins: int | None = 5,
    weights: Hashable | None = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    history: History | None = None,
    cluster: KeySpec = None,
) -> Any:
    """Find the segments where a model does significantly worse than on the other rows.

    A combination that says no more than one of its parts is dropped. A segment whose excess lies
    mostly in its combinations is ranked on the rest of it, and dropped if that is not significant.
    The other options are those of `regr_eval`.

    Args:
        frame: A pandas or polars frame. Of a LazyFrame, the columns needed are collected.
        actual: The column of actual values.
        predicted: The column of predictions.
        among: The columns whose values define segments. A numeric one with more than 20 values
            is binned.
        metric: A loss.
        depth: The most columns in one segment. Over 5,000 combinations of columns are refused.
        min_rows: The fewest scored rows in a segment.
        top: The most segments to return.
        alpha: The chance of any finding where no segment is worse.
        bins: How many bins, of about equal rows, to cut a numeric column into. None keeps
            every value apart, as numeric identifiers need.

    Returns:
        One row per segment, worst first: `segment`, its counts, the metric, `<metric>_rest` for
        the other rows, `excess` (n * their difference, less what its combinations explain),
        `row_share`, `error_share` (of the absolute error), `mean_actual`, `wape`, the adjusted
        `p_value`, and the `rule` that `segment_rows` takes.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"store": ["a", "b", "c"] * 40, "y": 10, "yhat": [11, 11, 15] * 40})
        >>> table = df.metrics.worst_segments("y", "yhat", among=["store"])
        >>> table[["segment", "n", "mae", "mae_rest", "excess"]]
             segment   n  mae  mae_rest  excess
        0  store = c  40  5.0       1.0   160.0
    """
    chosen = find_metric("metric", metric)
    if chosen.direction != "minimize":
        raise ValueError(f"metric: {chosen.name} is not a loss. Pass one such as mae or wape.")
    if chosen.name in _COLUMNS and chosen is not CATALOGUE["wape"]:
        raise ValueError(
            f"metric: {chosen.name!r} is named like a column of the result. Rename it."
        )
    if isinstance(predicted, list):
        raise TypeError("predicted: worst_segments takes one model. Call it once for each.")
    settings = Settings(
        [check_label("among", label) for label in as_list(among)],
        check_count("depth", depth),
        check_count("min_rows", min_rows),
        check_count("top", top),
        check_number("alpha", alpha, 0, 1, strict=True),
        None if bins is None else check_count("bins", bins, 2),
    )
    _check_size(settings)
    options = Options(
        actual=actual, metrics=(chosen,), weights=weights, zeros=zeros, zero_tol=zero_tol,
        missing=missing, percent=percent, history=history, ci=1 - alpha, cluster=cluster,
    )  # fmt: skip

    def build(source: FrameSource) -> Any:
        keys = source.keys("among", settings.among)
        keys += Request(source, options, [[predicted]]).cluster
        labels = [actual, predicted, weights, *(key.name for key in keys)]
        if history is not None:
            labels += [*history.series, history.time, history.cutoff]
        if any(key.spec is not key.name for key in keys):
            labels = list(source.labels)  # An expression may read any column.
        source = source.load([label for label in labels if source.has(label)])
        return _worst_segments(source, Request(source, options, [[predicted]]), settings)

    return open_local(frame, "worst_segments").run(build)


def _check_size(settings: Settings) -> None:
    columns = len(settings.among)
    if not columns:
        raise ValueError("among is empty. Name the columns whose values define segments.")
    size = sum(math.comb(columns, k) for k in range(1, min(settings.depth, columns) + 1))
    if size > MOST_COMBINATIONS:
        raise ValueError(
            f"among: {columns} columns at depth {settings.depth} make {size:,} combinations, and "
            f"the limit is {MOST_COMBINATIONS:,}. Lower depth, or search with depth=1 first and "
            "keep the columns that matter."
        )


@np.errstate(all="ignore")
def _worst_segments(source: FrameSource, request: Request, settings: Settings) -> Any:
    options, host, [model] = request.options, source.host, request.models
    [metric] = options.metrics
    scales = scales_of_rows(source, options, [model])
    line = bind_model(model, (metric, *_CONTEXT), options.zeros, options.zero_tol, scales)
    if options.missing == "propagate":
        line = line.undefined_if_missing()
    [overall] = measure(source, [()], [*line.terms(), line.scores[0].size])
    check_counts(request, overall, [line])
    splits = {}
    for label in settings.among:
        split = rules.split(host, label, source.column(label, "among"), settings.bins)
        splits[source.add_key(label, host.column(split.codes))] = split

    found: list[dict[str, Any]] = []
    if overall[line.scores[0].size][0]:
        if not np.isfinite(value := overall[line.scores[0].value][0]):
            raise ValueError(
                f"{metric.name} is {value} over the whole frame, so no segment can stand out. "
                "Remove infinite values, or choose another metric, zeros or missing."
            )
        terms = _influence(source, line, metric, overall)
        search = Search(source, *terms, tuple(splits), request.cluster, settings)
        ranked = search.without_shadows(_rank(source, line, overall, search))
        # Twice as many as are asked for, since exact scores can change the order.
        for segment in islice(ranked, 2 * settings.top):
            conditions = [splits[key].conditions[code] for key, code in segment.codes.items()]
            row = _score_apart(source, options, line, search.rows_of(segment))
            row["excess"] *= segment.own_share
            row["segment"] = " & ".join(map(rules.describe, conditions))
            row["rule"] = json.dumps(conditions, ensure_ascii=False)
            found.append(row | {"p_value": segment.p_value})

    counts = count_names(request)
    found = sorted((row for row in found if row["excess"] > 0), key=lambda row: -row["excess"])
    found = found[: settings.top]
    numbers = [metric.name, f"{metric.name}_rest", *_NUMBERS]

    def texts(name: str) -> Any:
        return host.texts(["", *(row[name] for row in found)], np.arange(len(found)) + 1)

    def values(names: list[str], dtype: type) -> dict[Hashable, Any]:
        return {n: host.column(np.array([row[n] for row in found], dtype)) for n in names}

    columns = {"segment": texts("segment"), **values(counts, np.int64), **values(numbers, float)}
    return host.frame(columns | {"rule": texts("rule")})


def _influence(
    source: FrameSource, line: Formulas, metric: Metric, overall: Cells
) -> tuple[Term, Term, Term]:
    """Each row's influence on the overall score and its mass, and the rows that count."""

    def linear(term: Term) -> Term:
        slopes = intervals.gradient(term).items()
        return sum((float(overall[k][0]) * intervals.row_share(s) for s, k in slopes), ZERO)

    value, size = score = line.scores[0]
    if metric.is_smooth:
        scope = stat.statistics_in([size])[0].args[0]
        return linear(value), linear(intervals.denominator(score)), scope
    for statistic in stat.statistics_in([value]):
        if statistic.op == "max":
            return statistic.args[1], ONE, statistic.args[0]
        if statistic.op == "quantile":
            # A quantile is higher where more of the weight lies above the overall one.
            scope, term, weight = statistic.args
            level = float(overall[statistic][0])
            above = (term > level) + 0.5 * (term == level)
            share = stat.mean_for(stat.centre(scope, weight, above))
            overall_share = float(measure(source, [()], [share])[0][share][0])
            return weight * (above - overall_share), weight, scope
    raise ValueError(f"metric: {metric.name} has no test by segment. Pass one such as mae or wape.")


def _rank(source: FrameSource, line: Formulas, overall: Cells, search: Search) -> list[Segment]:
    """By excess, taking the other rows' score as if the metric were a mean."""
    value, rows = line.scores[0].value, line.counts["n"]
    ranked: list[tuple[float, Segment]] = []
    for segments in search.causes():
        [cells] = measure(source, [tuple(segments[0].codes)], [value, rows])
        share = cells[rows] / overall[rows]
        excess = np.nan_to_num(cells[rows] * (cells[value] - overall[value]) / (1 - share))
        by_codes = dict(zip(cells.labels(), excess, strict=True))
        ranked += [(by_codes[tuple(s.codes.values())] * s.own_share, s) for s in segments]
    return [segment for _, segment in sorted(ranked, key=lambda pair: -pair[0])]


def _score_apart(
    source: FrameSource, options: Options, line: Formulas, inside: Array
) -> dict[str, Any]:
    """A segment's numbers, from scoring its rows and the others as two groups."""
    key = source.add_key("inside", source.host.column(inside))
    [sides] = measure(source, [(key,)], line.terms())
    source.drop_key(key)
    (rest, own), errors, (_, mean_actual), (_, wape) = (sides[s.value] for s in line.scores)
    [metric], n = options.metrics, sides[line.counts["n"]]
    factor = metric.factor(options.percent)
    return {name: sides[count][1] for name, count in line.counts.items()} | {
        "wape": CATALOGUE["wape"].factor(options.percent) * wape,
        metric.name: factor * own,
        f"{metric.name}_rest": factor * rest,
        "excess": 0 if math.isclose(own, rest, rel_tol=1e-9) else factor * n[1] * (own - rest),
        "row_share": n[1] / n.sum(),
        "error_share": errors[1] / errors.sum(),
        "mean_actual": mean_actual,
    }
