"""The report's sections."""

import math
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np

from frame_metrics.catalogue import CATALOGUE
from frame_metrics.comparison import compare
from frame_metrics.engines.in_memory import FrameSource
from frame_metrics.hosts import open_source
from frame_metrics.intervals import FEWEST_UNITS
from frame_metrics.metric import Metric
from frame_metrics.reporting import charts, markup, row_charts, sentences
from frame_metrics.reporting.markup import join, note, tag
from frame_metrics.reporting.study import Sheet, Study, key_text, metric_title, number_text
from frame_metrics.request import KeySpec, Totals
from frame_metrics.segments import worst_segments
from frame_metrics.source import Array
from frame_metrics.table import level_name

_MOST_TABLE_ROWS = 40
_MOST_BARS = 12
_MOST_SEARCHED_MODELS = 4
_FEWEST_ROWS = 30
_COUNTS = {"n_missing": "missing", "n_zero": "zeros", "n_unscaled": "unscaled"}


def build_page(
    study: Study, by: KeySpec, totals: Totals, among: Any, title: str | None
) -> tuple[str, dict[str, Any]]:
    page = _Page(study, by)
    sections = [*page.headline(), *page.segments(totals), *page.comparison()]
    source = open_source(study.frame)
    if isinstance(source, FrameSource):
        if among is None:  # Keys name things, so numeric ones are not binned.
            names = [key.name for key in source.keys("by", by) if key.spec is key.name]
            sections += page.failures(names, bins=None)
        else:
            sections += page.failures(among)
        sections += [tag("h2", "How the errors are spread")]
        sections += [markup.charts(row_charts.against_actual(study), row_charts.by_size(study))]
    else:
        sections.append(note("Worst segments and row charts need a pandas or polars frame."))
    sections += [tag("h2", "Definitions"), note("y is the actual and p the prediction.")]
    defined = [m for m in study.metrics if m.definition]
    items = (tag("li", tag("b", metric_title(m)), f": {m.definition}") for m in defined)
    sections.append(tag("ul", *items, style="note"))
    return markup.page(title or f"Errors in predicting {study.actual}", *sections), page.tables


def _marked(text: str) -> str:
    return tag("span", text, style="undefined") if text == "undefined" else text


def _counts(values: Array) -> list[str]:
    return [f"{value:,.0f}" for value in values]


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"


class _Page:
    def __init__(self, study: Study, by: KeySpec) -> None:
        self.study, self.by = study, by
        self.overall = study.scores(None)
        self.tables = {"overall": self.overall.table}
        self.unit = "rows" if study.options["sum_to"] is None else "sums"
        # Tests need to be told what is independent, and with history that is never guessed.
        self.can_test = study.options["history"] is None or study.options["cluster"] is not None

    def _scores(
        self, sheet: Sheet, name: str, metric: Metric, rows: Any = slice(None)
    ) -> list[str]:
        """Cells for a column of scores, each with its interval if there is one."""
        cells = [_marked(self.study.show(value, metric)) for value in sheet.numbers(name)[rows]]
        if f"{name}_low" in sheet.names:
            ends = zip(
                *(sheet.numbers(f"{name}_{end}")[rows] for end in ("low", "high")), strict=True
            )
            for i, (low, high) in enumerate(ends):
                if not math.isnan(low):
                    text = f"{self.study.show(low, metric)} to {self.study.show(high, metric)}"
                    cells[i] = join(cells[i], tag("span", text, style="range"))
        return cells

    def headline(self) -> Iterator[str]:
        study, overall, options = self.study, self.overall, self.study.options
        rows = (
            overall.numbers("n" if self.unit == "rows" else "n_rows")[0]
            + overall.numbers("n_missing")[0]
        )
        models = sentences.listed([str(model) for model in study.models])
        facts = [f"Scores of {models} against {study.actual}, on {rows:,.0f} rows."]
        if self.unit == "sums":
            facts.append(f"They are scored as {overall.numbers('n').max():,.0f} sums.")
        if options["weights"] is not None:
            facts.append(f"Scores are weighted by {options['weights']}.")
        if options["ci"]:
            facts.append(f"Ranges are {100 * options['ci']:.4g}% confidence intervals.")
        yield note(" ".join(facts))
        scores = {m: self._scores(overall, m.name, m) for m in study.metrics}
        for i, model in enumerate(study.models):
            if len(study.models) > 1:
                yield tag("h3", str(model))
            cards = (
                tag("div", metric_title(m), tag("b", s[i]), style="card") for m, s in scores.items()
            )
            yield tag("div", *cards, style="cards")
        yield tag("h2", "What is left out")
        yield tag("ul", *(tag("li", sentence) for sentence in sentences.left_out(study, overall)))

    def segments(self, totals: Totals) -> Iterator[str]:
        study, models = self.study, len(self.study.models)
        finest = study.scores(self.by)
        if not finest.keys:
            return
        sheet = finest if totals is False else study.scores(self.by, totals)
        self.tables["segments"] = sheet.table
        yield tag("h2", "Scores by segment")
        if not finest.rows:
            yield note("There are no rows.")
            return
        yield markup.charts(charts.by_segment(finest, study, "auto", _MOST_BARS))

        own_level = level_name(finest.keys)
        levels = [own_level] * sheet.rows if totals is False else sheet.values("level")
        badness, most = study.badness(sheet), max(_MOST_TABLE_ROWS // models, 1)
        group_levels, shown = np.array(levels[::models]), []
        for level in dict.fromkeys(group_levels.tolist()):
            groups = np.flatnonzero(group_levels == level)
            if len(groups) > most:
                yield note(
                    f"By {level}, the table has the {most} worst of {len(groups):,} segments in "
                    f"{metric_title(study.lead)}; {len(groups) - most:,} are left out."
                )
                groups = groups[np.argsort(-badness[groups], kind="stable")[:most]]
            shown.append(groups)
        rows = (np.concatenate(shown)[:, None] * models + np.arange(models)).ravel()

        grouped_by = {level_name(keys): keys for keys in study.levels(self.by, totals)}

        def key_cell(key: Hashable, value: Any, level: str) -> str:
            if value is None and key not in grouped_by[level]:
                return tag("span", "All", style="total")
            return tag("span", key_text(value), style="null" * (value is None))

        shown_levels = [levels[row] for row in rows]
        columns = [
            (str(key), list(map(partial(key_cell, key), sheet.values(key, rows), shown_levels)))
            for key in sheet.keys
        ]
        if models > 1:
            columns.append(("model", [str(model) for model in sheet.values("model", rows)]))
        text_columns = len(columns)
        columns += [(metric_title(m), self._scores(sheet, m.name, m, rows)) for m in study.metrics]
        columns += [
            (title, _counts(sheet.numbers(name)[rows]))
            for name, title in ({"n": self.unit} | _COUNTS).items()
            if name == "n" or (name in sheet.names and sheet.numbers(name).any())
        ]
        yield markup.table(columns, text_columns)

    def comparison(self) -> Iterator[str]:
        study, metric = self.study, self.study.lead
        if len(study.models) < 2 or metric.direction == "none":
            return
        options: dict[str, Any] = study.options | {"ci": study.options["ci"] or 0.95}
        if not self.can_test:
            options["cluster"] = False

        def compared(name: str, by: KeySpec) -> Sheet:
            sheet = Sheet(
                compare(study.frame, study.actual, study.models, by, metric=metric, **options)
            )
            if self.can_test:
                self.tables[name] = sheet.table
            return sheet

        sheet = compared("comparison", None)
        ranks = sheet.numbers("rank")
        columns = [
            ("model", [str(model) for model in study.models]),
            ("rank", [_marked("undefined" if math.isnan(r) else f"{r:.0f}") for r in ranks]),
            (metric_title(metric), self._scores(sheet, metric.name, metric)),
        ]
        shared = f"{sheet.numbers('n').max():,.0f} {self.unit}"
        text = f"Models are scored on the {shared} that all the ranked ones predicted."
        if np.isnan(sheet.numbers("p_value")).all():
            text += f" The gaps in {metric_title(metric)} cannot be tested."
        elif self.can_test:
            columns.append(("gap to best", self._scores(sheet, "diff", metric)))
            columns.append(("p-value", [_p_value(p) for p in sheet.numbers("p_value")]))
            text += (
                f" Ranges are {100 * options['ci']:.4g}% intervals, and a p-value under 0.05 "
                "means that the gap is unlikely to be chance."
            )
            if metric.direction == "zero":
                text += " Ranks go by distance from zero, but gaps keep their signs."
        else:
            text += " Pass cluster to have the gaps tested."
        if "segments" in self.tables:
            wins = study.by_model(compared("comparison by segment", self.by), "rank") == 1
            columns.append(
                ("best or tied in", [f"{n:,} of {len(wins):,} segments" for n in wins.sum(axis=0)])
            )
        yield tag("h2", "Which model is best")
        yield note(text)
        yield markup.table(columns, 1)

    def failures(self, among: Any, **settings: Any) -> Iterator[str]:
        study = self.study
        yield tag("h2", "Worst segments")
        if isinstance(among, list) and not among:
            yield note("None were searched for. Pass among, the columns to search.")
            return
        if not self.can_test:
            yield note("Pass cluster to have the segments searched.")
            return
        metric = next((m for m in study.metrics if m.direction == "minimize"), CATALOGUE["mae"])
        options = settings | study.only(
            "weights", "zeros", "zero_tol", "missing", "percent", "history", "cluster"
        )
        name = metric_title(metric)
        cluster = study.options["cluster"]
        clusters = "" if cluster is None or cluster is False else f" in {FEWEST_UNITS} clusters"
        yield note(
            f"Segments whose {name} over single rows is significantly above that of the other "
            "rows, most excess error first. Mean actual and WAPE tell a big segment from a bad "
            f"one. To be tested, a segment needs {_FEWEST_ROWS} rows{clusters}."
        )
        if len(study.models) > _MOST_SEARCHED_MODELS:
            yield note(f"Only the first {_MOST_SEARCHED_MODELS} models are searched.")
        scores = self.overall.numbers(metric.name if metric in study.metrics else "n")
        for model, score in zip(study.models[:_MOST_SEARCHED_MODELS], scores, strict=False):
            if len(study.models) > 1:
                yield tag("h3", str(model))
            if not math.isfinite(score):
                yield tag(
                    "p", f"The overall {name} is {number_text(score)}, so none can stand out."
                )
                continue
            sheet = Sheet(
                worst_segments(
                    study.frame,
                    study.actual,
                    model,
                    among,
                    metric=metric,
                    min_rows=_FEWEST_ROWS,
                    **options,
                )
            )
            self.tables[f"worst segments of {model}"] = sheet.table
            yield (
                self._findings(sheet, metric)
                if sheet.rows
                else tag("p", "No segment that could be tested stands out.")
            )

    def _findings(self, sheet: Sheet, metric: Metric) -> str:
        def shares(name: str) -> list[str]:
            return [f"{share:.1%}" for share in sheet.numbers(name)]

        name = metric_title(metric)
        columns = {
            "segment": sheet.values("segment"),
            name: self._scores(sheet, metric.name, metric),
            "elsewhere": self._scores(sheet, f"{metric.name}_rest", metric),
            "rows": _counts(sheet.numbers("n")),
            "of rows": shares("row_share"),
            "of error": shares("error_share"),
            "mean actual": [number_text(value) for value in sheet.numbers("mean_actual")],
            "WAPE": self._scores(sheet, "wape", CATALOGUE["wape"]),
            "p-value": [_p_value(p) for p in sheet.numbers("p_value")],
        }
        return markup.table(list(columns.items()), 1)
