"""This module has `report`, which makes one page of findings and keeps the tables behind it."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from frame_metrics._backends.opening import open_frame, open_local
from frame_metrics._checks import check_installed, suggest
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._history.history import History
from frame_metrics._scoring.forecasts import point_forecasts, with_reference
from frame_metrics._scoring.metric_names import Metrics, find_metrics
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._typing import AnyFrame, KeySpec, Missing, ModelSpec, Totals, ValueSpec, Zeros
lazy from frame_metrics._reporting import page, report_data, segment_section, words
lazy from frame_metrics._reporting.model_section import model_section
lazy from frame_metrics._reporting.period_section import period_section
lazy from frame_metrics._reporting.workbook import write_workbook

_DEFAULT_METRICS = ("mae", "rmse", "mape", "wape", "bias")


@dataclass(frozen=True)
class Report:
    """A report is one page of findings, with the tables behind it. It displays in a notebook.

    Attributes:
        html: The whole page. It has no script and loads nothing.
        tables: The tables behind the page, uncut. They are `"overall"` and `"focus"`, and where
            they apply, `"segments"`, `"comparison"`, `"comparison by segment"`, `"value added"`,
            `"periods"`, `"total change"`, `"change"`, `"error by segment"` and
            `"worst segments of <model>"`.
    """

    html: str = field(repr=False)
    tables: Mapping[str, Any] = field(repr=False)
    # The title and the findings, each as a sentence that leads and those that follow it.
    _summary: Sequence[tuple[str, str]] = field(default=(), repr=False)
    # For each table, the columns that hold ratios, and what 100% is in each.
    _ratios: Mapping[str, Mapping[str, int]] = field(default_factory=dict, repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the page as `.html`, or its answer and every table as `.xlsx`.

        If that fails, a file already there is left whole.
        """
        suffix, target = Path(path).suffix.lower(), Path(path).expanduser().resolve()
        if suffix not in (".html", ".htm", ".xlsx"):
            raise ValueError(
                f"path: a report cannot be saved as {Path(path).name!r}. End the name with .html "
                "for the page, or with .xlsx for its tables. For a PDF, print the page."
            )
        if not target.parent.is_dir():
            raise FileNotFoundError(f"path: there is no folder {target.parent}. Create it first.")
        # A file made in a private folder would keep that folder's permissions on Windows.
        draft = target.with_name(f".{uuid4().hex}.draft")
        try:
            if suffix == ".xlsx":
                write_workbook(draft, self._summary, self.tables, self._ratios)
            else:
                draft.write_text(self.html, encoding="utf-8")
            if target.exists():
                draft.chmod(target.stat().st_mode)
            return draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _repr_html_(self) -> str:
        return self.html.partition("<body>")[2].rpartition("</body>")[0]


def report(
    frame: AnyFrame,
    actual: ValueSpec,
    predicted: ModelSpec,
    by: KeySpec = None,
    *,
    focus: Hashable = None,
    baseline: Any = None,
    before: Any = None,
    after: Any = None,
    title: str | None = None,
    among: KeySpec = None,
    metrics: Metrics | None = None,
    weights: ValueSpec = None,
    price: ValueSpec = None,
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
    """Builds a page about one model: how far off it is, how that moved, and where its error lies.

    It needs the extra `report`. A model's own sections use all its rows, and models are compared on
    the rows that they share. The other options are those of `regr_eval`. With `cluster`, the page's
    findings are tested.

    Args:
        frame: Any frame that `regr_eval` takes. Only pandas and polars frames are searched for
            segments with a high score.
        actual: The actual values.
        predicted: One model's predictions, or several models'.
        by: The keys to group by. One of dates or calendar bins adds a section on time.
        focus: The model that the page is about. Default: the best, apart from the baseline.
        baseline: A model or a column to set the focus against. `"previous"` sets each model against
            the one before it, which gives a table of value added.
        before: The earlier period to compare, as in `explain_change`.
        after: The later one. Default: the latest complete period. Times finer than a week are
            pooled into days, weeks or months, unless `before` or `after` is given.
        title: The page's heading.
        among: The columns to search for segments with a high score. Default: the columns in `by`.
        metrics: The first one ranks the models. Default: mae, rmse, mape, wape and bias, ranked
            by rmse as `compare` ranks them.
    """
    check_installed("report")
    opened = open_frame(frame) if among is None else open_local(frame, "among")
    forecasts, reference = with_reference(opened, point_forecasts(opened, predicted), baseline)
    if focus is not None and focus not in forecasts.names:
        raise ValueError(
            f"focus: {focus!r} is none of the models. {suggest(focus, forecasts.names, 'models')}"
        )
    shown = find_metrics(_DEFAULT_METRICS if metrics is None else metrics)
    chosen = None if metrics is None else next((m for m in shown if m.direction != "none"), None)
    plan = make_plan(opened, Options.of(locals()), forecasts, shown, tests=True)
    if plan.is_rolling:
        raise ValueError(
            "fm.rolling: windows overlap, so they do not split the error. Use fm.bins for periods."
        )
    if (before is not None or after is not None) and not any(map(opened.is_time, plan.by)):
        raise ValueError("before and after need a key of dates in by. Convert any text to dates.")

    with np.errstate(all="ignore"):
        position = None if focus is None else forecasts.names.index(focus)
        data = report_data.ReportData(plan, chosen or CATALOGUE["rmse"], position, reference)
        sections = [
            period_section(data, chosen, before, after),
            page.overall_section(data),
            model_section(data),
            segment_section.error_section(data),
            segment_section.search_section(data, among),
            page.calibration_section(data),
        ]
    title = title or f"How well {data.name} predicts {words.short(plan.column_names['actual'])}"
    summary = [(title, ""), *(*section.findings for section in sections)]
    return Report(page.page(data, title, sections), data.tables, summary, data.ratios)
