"""`report`: one page that answers the reader's questions, and the tables behind it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from frame_metrics._backends.opening import open_frame, open_local
from frame_metrics._checks import check_installed
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._history.history import History
from frame_metrics._scoring.forecasts import point_forecasts
from frame_metrics._scoring.metric_names import Metrics, find_metrics
from frame_metrics._scoring.options import Options
from frame_metrics._scoring.plan import make_plan
from frame_metrics._typing import AnyFrame, KeySpec, Missing, ModelSpec, Totals, ValueSpec, Zeros

_DEFAULT_METRICS = ("mae", "rmse", "mape", "wape", "bias")


@dataclass(frozen=True)
class Report:
    """A report. It displays in a notebook.

    Attributes:
        html: The whole page. It has no script and loads nothing.
        tables: The tables behind it, uncut: `"overall"`, and where they apply `"segments"`,
            `"error by segment"`, `"comparison"`, `"comparison by segment"`, `"change"` and
            `"worst segments of <model>"`.
    """

    html: str = field(repr=False)
    tables: Mapping[str, Any] = field(repr=False)
    # The names of the tables' columns that hold fractions.
    _fractions: frozenset[str] = field(default=frozenset(), repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page as `.html`, or every table as `.xlsx`.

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
                from frame_metrics._reporting.workbook import write_workbook

                write_workbook(draft, self.tables, self._fractions)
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
    """Build a page that says which model is best, how far off it is, and where its error lies.

    It needs the extra `report`. Several models are scored on the rows that they share. The other
    options are those of `regr_eval`; with `cluster`, the page's findings are tested.

    Args:
        frame: Any frame that `regr_eval` takes. Only pandas and polars frames are searched for
            unusually bad segments.
        actual: The actual values.
        predicted: One model's predictions, or several models'.
        by: The keys to group by. One of dates or calendar bins adds a section on time.
        title: The page's heading.
        among: The columns to search for unusually bad segments. Default: the columns in `by`.
        metrics: The first one ranks the models. Default: mae, rmse, mape, wape and bias, ranked
            by rmse as `compare` ranks them.
    """
    check_installed("report")
    from frame_metrics._reporting.page import Page
    from frame_metrics._reporting.report_data import ReportData

    shown = find_metrics(_DEFAULT_METRICS if metrics is None else metrics)
    scores = [] if metrics is None else [metric for metric in shown if metric.direction != "none"]
    options = Options.of(locals())
    opened = open_frame(frame) if among is None else open_local(frame, "among")
    plan = make_plan(opened, options, point_forecasts(opened, predicted), shown, tests=True)
    if plan.is_rolling:
        raise ValueError(
            "fm.rolling: windows overlap, so they do not split the error. Use fm.bins for periods."
        )
    page = Page(ReportData(plan, scores[0] if scores else CATALOGUE["rmse"]), among)
    return Report(page.html(title), page.tables, page.fractions())
