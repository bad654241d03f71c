"""This module has `worst_segments`, which finds where a model fails."""

import math
from collections.abc import Hashable

import pandas as pd
import polars as pl

from frame_metrics._backends.opening import open_local
from frame_metrics._calls.segments.rounds import CONTEXT, TAKEN_NAMES, SegmentSearch
from frame_metrics._calls.segments.search import Settings
from frame_metrics._calls.segments.splits import read_among
from frame_metrics._checks import check_count, check_installed, check_number
from frame_metrics._formulas.gradient import is_additive, is_ratio_of_sums, under_root
from frame_metrics._formulas.metric import TARGETS, Metric
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import find
from frame_metrics._groups.bins import check_bin_count
from frame_metrics._groups.keys import as_list
from frame_metrics._history.history import History
from frame_metrics._scoring.forecasts import one_forecast, with_baseline
from frame_metrics._scoring.metric_names import find_metric
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import Independence, make_plan
from frame_metrics._scoring.run import Run
from frame_metrics._typing import Column, KeySpec, Missing, ValueSpec, Zeros

MOST_COMBINATIONS = 5_000


def worst_segments[FrameT: (pl.DataFrame, pl.LazyFrame, pd.DataFrame)](
    frame: FrameT,
    actual: ValueSpec,
    predicted: ValueSpec,
    among: KeySpec,
    *,
    baseline: ValueSpec = None,
    metric: str | Metric = "mae",
    depth: int = 2,
    min_rows: int = 30,
    top: int = 10,
    alpha: float = 0.05,
    bins: int | None = 5,
    weights: ValueSpec = None,
    price: ValueSpec = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    history: History | None = None,
    cluster: KeySpec = None,
) -> FrameT:
    """Find the segments where a model does worse than on the other rows.

    Once the call says what is independent, as `cluster` does, only significant segments are
    returned. Otherwise it describes the data: the list is of the segments with the most excess
    error, whether or not by chance. Either way, a segment that another explains is dropped. The
    other options are those of `regr_eval`.

    Args:
        frame: A pandas or polars frame. Of a LazyFrame, the columns needed are collected.
        actual: The actual values.
        predicted: One model's predictions.
        among: The columns whose values define segments, by name or as `fm.bins`. One of numbers or
            dates that has more than 20 values is binned.
        baseline: Another model's predictions. The search is then for the segments where the model
            is worse than the baseline, on the rows that both predicted.
        metric: A loss; or bias, pbias, me, mpe or ae_ratio, which are searched on both sides.
        depth: The most columns in one segment. Over 5,000 combinations of columns are refused.
        min_rows: The fewest scored rows in a segment.
        top: The most segments to return.
        alpha: In a test, the chance of any finding where no segment is worse.
        bins: How many bins, of about equal rows, to cut a numeric column into. Dates are cut into
            up to about 36 calendar periods. None keeps every value apart, as identifiers need.

    Returns:
        One row per segment, worst first: `segment`, its counts, the metric, `<metric>_rest` for
            all the other rows, `excess` (its error beyond that of the usual rows, less what its
            combinations explain), `row_share`, `error_share` (of the absolute error),
            `mean_actual`, `wape`, and the `rule` that `segment_rows` takes. A test adds the
            adjusted `p_value`, and `n_left_out`, the number of findings beyond `top`. A baseline
            adds `n_unpaired` and `<metric>_baseline`, and `excess` is then the error beyond its
            own.

    Examples:
        >>> import pandas as pd
        >>> df = pd.DataFrame({"store": ["a", "b", "c"] * 40, "y": 10, "yhat": [11, 11, 15] * 40})
        >>> table = df.metrics.worst_segments("y", "yhat", among=["store"], cluster=False)
        >>> table[["segment", "n", "mae", "mae_rest", "excess"]]
             segment   n  mae  mae_rest  excess
        0  store = c  40  5.0       1.0   160.0
    """
    check_installed("stats")
    chosen = _searchable(find_metric("metric", metric))
    _check_size(len(as_list(among)), check_count("depth", depth))
    options = Options.of(locals())
    opened = open_local(frame, "worst_segments")
    forecasts, reference = one_forecast(opened, predicted, "worst_segments"), None
    if baseline is not None:
        forecasts, reference = with_baseline(opened, forecasts, baseline)
        if not can_search_gaps(chosen):
            raise ValueError(
                f"metric: rows have no part of their own in a gap in {chosen.name}. With a "
                "baseline, pass a loss made of sums, such as mae, rmse or wape."
            )
    plan = make_plan(opened, options, forecasts, (chosen,), tests=True)
    searched = read_among(opened, among)
    _check_size(len(searched), depth)
    if chosen.direction in TARGETS and any(
        s.key.field is opened.field("", actual) for s in searched
    ):
        raise ValueError(
            "among: even a correct model runs low where the actual came out high, so a search of "
            f"the actual by {chosen.name} always finds that. Search the prediction instead."
        )
    if len(searched) == 1 and plan.independence == Independence(((searched[0].key,),)):
        raise ValueError(
            f"among: each {searched[0].key.name!r} is one cluster, so none can be tested. Pass "
            "blocks of time as cluster, as in fm.bins('day', '1w'), or to rank them untested, sort "
            "the table of regr_eval."
        )
    settings = Settings(
        depth,
        check_count("min_rows", min_rows),
        check_number("alpha", alpha, 0, 1, strict=True),
        plan.independence,
    )
    count = None if bins is None else check_bin_count("bins", bins)
    against = None if reference is None else plan.models[reference]
    search = SegmentSearch(
        plan, chosen, searched, count, check_count("top", top), settings, against
    )

    def columns() -> dict[Hashable, Column]:
        return search.columns(search.run(Run(plan, opened.load()), plan.models[0]))

    table: FrameT = opened.deliver(search.schema(), columns)
    return table


def can_search(metric: Metric) -> bool:
    """Tells whether the metric is a loss or a bias that is comparable across sizes of segment."""
    if metric.direction in TARGETS:
        return is_ratio_of_sums(metric._term)
    is_relative = metric._is_nested or metric._uses(Op.COVARIANCE)
    is_comparable = not is_relative and not is_additive(metric._term)
    return metric.direction == "minimize" and is_comparable


def can_search_gaps(metric: Metric) -> bool:
    """Tells whether the metric is a loss that divides one sum of errors by another sum."""
    inner = under_root(metric._term)
    term = metric._term if inner is None else inner
    is_ratio = is_ratio_of_sums(term) and len(find([term], [Op.TOTAL])) == 2
    return metric.direction == "minimize" and is_ratio


def _searchable(metric: Metric) -> Metric:
    if not can_search(metric):
        raise ValueError(
            f"metric: {metric.name} is not a loss or a bias that segments of any size can be set "
            "side by side in. Pass one such as mae, wape or bias."
        )
    if metric.name in TAKEN_NAMES and metric not in CONTEXT:
        raise ValueError(
            f"metric: {metric.name!r} is named like a column of the result. Rename it."
        )
    return metric


def _check_size(columns: int, depth: int) -> None:
    if not columns:
        raise ValueError("among is empty. Name the columns whose values define segments.")
    size = sum(math.comb(columns, k) for k in range(1, min(depth, columns) + 1))
    if size > MOST_COMBINATIONS:
        raise ValueError(
            f"among: {columns} columns at depth {depth} make {size:,} combinations, and "
            f"the limit is {MOST_COMBINATIONS:,}. Lower depth, or search with depth=1 first and "
            "keep the columns that matter."
        )
