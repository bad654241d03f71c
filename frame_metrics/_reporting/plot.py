"""This module has `plot`, which draws one chart."""

from typing import Any, Literal

from frame_metrics._backends.opening import open_frame
from frame_metrics._checks import check_choice, check_count, check_installed
from frame_metrics._formulas.metric import Metric
from frame_metrics._history.history import History
from frame_metrics._scoring.forecasts import point_forecasts
from frame_metrics._scoring.metric_names import find_metric
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._scoring.run import start
from frame_metrics._typing import AnyFrame, KeySpec, Missing, ModelSpec, ValueSpec, Zeros
lazy from frame_metrics._reporting import chart_choice, row_charts

type ChartKind = Literal["auto", "bars", "line", "heatmap", "calibration", "actual", "size"]


def plot(
    frame: AnyFrame,
    actual: ValueSpec,
    predicted: ModelSpec,
    by: KeySpec = None,
    *,
    kind: ChartKind = "auto",
    metric: str | Metric = "mae",
    top: int | None = None,
    weights: ValueSpec = None,
    price: ValueSpec = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    history: History | None = None,
    ci: float | None = None,
    cluster: KeySpec = None,
) -> Any:
    """Charts a metric by segment, as an Altair chart that holds only aggregated data.

    It needs the extra `report`. The other options are those of `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes.
        actual: The actual values.
        predicted: One model's predictions, or several models'.
        by: The keys to group by.
        kind: `"bars"` has the worst segment first, unless the keys have an order. `"line"` runs
            along a key, and a second key colours its lines. `"heatmap"` crosses two keys.
            `"auto"` draws a line for dates, a heat map for two keys, and otherwise bars. Without
            `by`: `"calibration"` draws the mean actual against the mean prediction in bins of the
            prediction, `"actual"` draws where the rows fall, and `"size"` draws the metric and
            MAPE against the size of the actual.
        metric: What to chart.
        top: The most segments to draw. The subtitle says how many are left out. Default: 20, or
            60 for keys that have an order.
    """
    check_installed("report")
    check_choice("kind", kind, ChartKind)
    chosen, opened = find_metric("metric", metric), open_frame(frame)
    options = Options.of(locals())
    is_of_rows = kind in ("calibration", "actual", "size")
    for name in ("by", "sum_to", "average_over", "history", "ci"):
        if is_of_rows and getattr(options, name) is not None:
            raise ValueError(f"kind={kind!r} bins all the rows together, so it takes no {name}.")
    plan = make_plan(opened, options, point_forecasts(opened, predicted), (chosen,))
    if not is_of_rows:
        top = None if top is None else check_count("top", top)
        return chart_choice.by_segment(plan, chosen, kind, top)
    charts = row_charts.RowCharts(start(plan), plan.models)
    if kind == "size":
        return charts.by_size(chosen)
    return charts.calibration() if kind == "calibration" else charts.against_actual()
