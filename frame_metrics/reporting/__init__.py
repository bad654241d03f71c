"""`plot` and `report`. They lay out the public tables, and import their libraries on use."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

from frame_metrics.history import History
from frame_metrics.metric import Metric
from frame_metrics.problems import check_choice, check_count, check_installed
from frame_metrics.reporting.study import Study
from frame_metrics.request import (
    KeySpec,
    Metrics,
    Missing,
    Totals,
    Zeros,
    find_metric,
    find_metrics,
)

Kind = Literal["auto", "bars", "line", "heatmap", "actual", "size"]


def plot(
    frame: Any,
    actual: Hashable,
    predicted: Hashable | list[Any],
    by: KeySpec = None,
    *,
    kind: Kind = "auto",
    metric: str | Metric = "mae",
    top: int = 20,
    weights: Hashable | None = None,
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
    """Chart a metric by segment, as an Altair chart that holds only aggregated data.

    It needs the extra `report`. The other options are those of `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes; for `"actual"` and `"size"`, pandas or polars.
        actual: The column of actual values.
        predicted: A column of predictions, or a list of them.
        by: The keys to group by.
        kind: `"bars"` has the worst segment first, `"line"` runs along one key, and `"heatmap"`
            crosses two. `"auto"` draws a line for dates, a heat map for two keys, and otherwise
            bars. Without `by`, `"actual"` draws actual against predicted, and `"size"` draws the
            metric and MAPE against the size of the actual.
        metric: What to chart.
        top: The most segments to draw. The subtitle says how many are left out.
    """
    check_installed("report", "altair")
    from frame_metrics.reporting import charts, row_charts

    check_choice("kind", kind, get_args(Kind))
    options = {
        "weights": weights, "zeros": zeros, "zero_tol": zero_tol, "missing": missing,
        "percent": percent, "sum_to": sum_to, "average_over": average_over, "history": history,
        "ci": ci, "cluster": cluster,
    }  # fmt: skip
    study = Study(frame, actual, predicted, (find_metric("metric", metric),), options)
    if kind not in ("actual", "size"):
        return charts.by_segment(study.scores(by), study, kind, check_count("top", top))
    for name, given in {"by": by, **study.only("sum_to", "average_over", "history", "ci")}.items():
        if given is not None:
            raise ValueError(f"kind={kind!r} draws all rows, one by one, so it takes no {name}.")
    return row_charts.against_actual(study) if kind == "actual" else row_charts.by_size(study)


@dataclass(frozen=True)
class Report:
    """A report. It displays in a notebook.

    Attributes:
        html: The whole page. It has no script and loads nothing.
        tables: The tables behind it, uncut: `"overall"`, and where they apply `"segments"`,
            `"comparison"`, `"comparison by segment"` and `"worst segments of <model>"`.
    """

    html: str = field(repr=False)
    tables: Mapping[str, Any] = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to one file. If that fails, a file already there is left whole."""
        target = Path(path).expanduser().resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"path: there is no folder {target.parent}. Create it first.")
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_text(self.html, encoding="utf-8")
            if target.exists():
                draft.chmod(target.stat().st_mode)
            return draft.replace(target)

    def _repr_html_(self) -> str:
        return self.html.partition("<body>")[2].rpartition("</body>")[0]


def report(
    frame: Any,
    actual: Hashable,
    predicted: Hashable | list[Any],
    by: KeySpec = None,
    *,
    title: str | None = None,
    among: Hashable | list[Any] | None = None,
    metrics: Metrics | None = None,
    weights: Hashable | None = None,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "omit",
    percent: bool = False,
    totals: Totals = True,
    sum_to: KeySpec = None,
    average_over: KeySpec = None,
    history: History | None = None,
    ci: float | None = None,
    cluster: KeySpec = None,
) -> Report:
    """Build a page with the scores, what they leave out, charts, and where the models fail.

    It needs the extra `report`. The other options are those of `regr_eval`.

    Args:
        frame: Any frame that `regr_eval` takes. Dask, PySpark and DuckDB frames get no sections
            that need single rows.
        actual: The column of actual values.
        predicted: A column of predictions, or a list of them.
        by: The keys to group by.
        title: The page's heading.
        among: The columns to search for the worst segments. Default: the columns in `by`.
        metrics: Default: mae, rmse, mape, wape, bias. The first one leads the charts and tests.
    """
    check_installed("report", "altair", "great_tables", "vl_convert", "scipy")
    from frame_metrics.reporting.page import build_page

    options = {
        "weights": weights, "zeros": zeros, "zero_tol": zero_tol, "missing": missing,
        "percent": percent, "sum_to": sum_to, "average_over": average_over, "history": history,
        "ci": ci, "cluster": cluster,
    }  # fmt: skip
    chosen = find_metrics(["mae", "rmse", "mape", "wape", "bias"] if metrics is None else metrics)
    study = Study(frame, actual, predicted, chosen, options)
    return Report(*build_page(study, by, totals, among, title))
