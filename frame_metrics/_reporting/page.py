"""The report's sections, in the order of its reader's questions."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._reporting import answer, markup, words
from frame_metrics._reporting.figures import score_cells, segment_labels
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.movement import movement
from frame_metrics._reporting.report_data import ERROR, MAE, WAPE, ReportData
from frame_metrics._reporting.row_charts import RowCharts
from frame_metrics._reporting.unusual import unusual_segments
from frame_metrics._scoring.result import LevelTable, Schema
from frame_metrics._typing import Array, KeySpec

MOST_LISTED_ROWS = 5_000
_TOP_SEGMENTS = 15
_MOST_OPEN_ROWS = 30
_MOST_CHARTED_MODELS = 6
_MOST_MODELS_IN_A_ROW = 10
_COUNTS = {"n_missing": "missing", "n_zero": "zero actuals", "n_unscaled": "unscaled"}


class Page:
    def __init__(self, report: ReportData, among: KeySpec) -> None:
        self._report, self._among = report, among
        self._glossary = words.Glossary()
        self._best = words.short(report.names[report.best])
        self._unit = "rows" if report.plan.grain.sum_to is None else "sums"
        self.tables = report.tables()

    @np.errstate(all="ignore")
    def html(self, title: str | None) -> str:
        report, glossary = self._report, self._glossary
        return markup.page(
            title or f"Errors in predicting {words.short(report.plan.column_names['actual'])}",
            *self._answer(),
            *self._models(),
            *self._error_by_segment(),
            *unusual_segments(report, glossary, self._among, self.tables),
            *self._calibration(),
            *movement(report, glossary, self.tables),
            *self._every_segment(),
            *self._definitions(),
        )

    def fractions(self) -> frozenset[str]:
        names = {"skill", "gmean_skill"}
        if not self._report.plan.percent:
            names |= {
                "row_share",
                "error_share",
                "cumulative_share",
                "win_rate",
                "wape",
                "wape_rest",
            }
            ratios = (m.name for m in self._report.plan.metrics if m.unit == "ratio")
            names |= {name + end for name in ratios for end in ("", "_low", "_high", "_rest")}
        return frozenset(names)

    def _answer(self) -> Iterator[str]:
        report = self._report
        findings = [answer.typical_miss(report), answer.where_the_error_is(report)]
        if report.has_rivals:
            findings.insert(0, answer.winner(report, self._glossary))
            findings.append(("", answer.disagreement(report, self._glossary)))
            if report.by:
                findings.insert(1, ("", answer.wins(report)))
        yield tag(
            "div",
            *(tag("p", tag("b", lead), " ", text) for lead, text in findings if lead or text),
            style="answer",
        )

        rows = words.count(report.overall(report.plan.row_count)[report.best])
        shared = " that the ranked models share" if report.has_rivals else ""
        facts = [
            f"Scores are on the {rows} rows{shared}." if shared else f"Scores are on {rows} rows."
        ]
        if report.has_rivals and (unpaired := report.overall("n_unpaired")[report.best]):
            facts.append(f"They leave out {unpaired:,.0f} more that {self._best} predicted.")
        if self._unit == "sums":
            facts.append(
                f"They are added up to {words.count(report.overall('n')[report.best])} sums."
            )
        for argument, fact in (
            ("weights", "Rows are weighted by"),
            ("price", "Values are multiplied by"),
        ):
            if argument in report.plan.column_names:
                facts.append(f"{fact} {words.short(report.plan.column_names[argument])}.")
        yield note(" ".join(facts))

    def _models(self) -> Iterator[str]:
        report, metrics = self._report, self._report.plan.metrics
        yield tag("h2", "How the models compare" if report.has_rivals else "The scores")
        remarks = [self._glossary.introduce(metrics)]
        if CATALOGUE["bias"] in metrics:
            remarks.append("A bias above 0 means that the model runs high.")
        if report.plan.ci:
            remarks.append(
                f"Ranges are {100 * report.plan.ci:.4g}% confidence intervals, "
                f"{answer.assumption(report)}. A score that rests on too few of them has none."
            )
        yield note(" ".join(remarks))
        order, only = np.array(report.order), np.zeros(len(report.order), int)
        columns = [
            (words.title(m), score_cells(report, report.at(()), m, order, only)) for m in metrics
        ]
        if report.has_rivals:
            contest = report.contest_at(()).columns
            ranks = ["unranked" if math.isnan(r) else f"{r:.0f}" for r in contest["rank"][order, 0]]
            columns.insert(0, (f"rank by {words.title(report.ranking)}", ranks))
            if report.plan.independence is not None:
                verdicts = {"reference": "best", "unclear": "not clearly worse"}
                columns.append(
                    (
                        "against the best",
                        [verdicts.get(v, str(v)) for v in contest["verdict"][order, 0]],
                    )
                )
        yield markup.table("model", [report.names[i] for i in order], columns)
        yield tag(
            "ul", *(tag("li", sentence) for sentence in answer.left_out(report)), style="note"
        )

    def _error_by_segment(self) -> Iterator[str]:
        report, total = self._report, self._report.errors.sum()
        level, order = report.at(report.segment_keys), report.by_error
        if not report.by or not 0 < total < math.inf:
            return
        rows = level.columns[report.plan.row_count][report.best][order]
        shares = report.errors[order] / total
        self._keep_error_table(level, rows, shares)
        top = order[:_TOP_SEGMENTS]
        shown, best = slice(len(top)), np.full(len(top), report.best)
        yield tag("h2", "Where the error is")
        acronyms = self._glossary.introduce([CATALOGUE["mae"], CATALOGUE["wape"]])
        advice = "Mending the first would remove the most error."
        if report.sums_span_segments:
            advice = "Each is scored on its own sums, whose misses can cancel in the overall ones."
        yield note(
            f"Segments by their share of the absolute error of {self._best}. {advice} {acronyms}"
        )
        columns: list[tuple[str, Sequence[str]]] = [
            ("share of error", [markup.bar(words.share(s), s / shares[0]) for s in shares[shown]]),
            ("running total", [words.share(share) for share in shares.cumsum()[shown]]),
            ("share of rows", [words.share(share) for share in rows[shown] / rows.sum()]),
            ("rows", [words.count(n) for n in rows[shown]]),
            ("MAE", score_cells(report, level, MAE, best, top)),
            ("WAPE", score_cells(report, level, WAPE, best, top)),
        ]
        yield markup.table(words.key_names(level.groups), segment_labels(level, top), columns)
        if np.isnan(report.scores(WAPE, report.segment_keys)[best, top]).any():
            yield note("WAPE is undefined where no scored row has an actual other than zero.")
        if len(order) > len(top):
            yield note(
                f"The other {len(order) - len(top):,} segments hold "
                f"{words.share(shares[len(top) :].sum())} of the error."
            )

    def _keep_error_table(self, level: LevelTable, rows: Array, shares: Array) -> None:
        report = self._report
        factor = 100 if report.plan.percent else 1
        columns = {
            "n": rows,
            "sum_abs_error": report.errors[report.by_error],
            "error_share": factor * shares,
            "cumulative_share": factor * shares.cumsum(),
        }
        kinds = [(name, int if name == "n" else float) for name in columns]
        names = [report.plan.forecasts.names[report.best]] if report.has_rivals else None
        schema = Schema(report.plan.frame, report.segment_keys, False, names, kinds)
        ordered = LevelTable(
            level.groups.take(report.by_error), {n: v[None] for n, v in columns.items()}
        )
        self.tables["error by segment"] = schema.to_frame([ordered])

    def _calibration(self) -> Iterator[str]:
        report = self._report
        scored = [i for i in report.order if report.overall("n")[i]][:_MOST_CHARTED_MODELS]
        if not scored:
            return
        models = [report.models[i] for i in scored]
        every, best = RowCharts(report.run, models), RowCharts(report.run, models[:1])
        yield tag("h2", "Is it calibrated?")
        points = [point for point in every.calibration_points if point["model"] in best.models]
        yield note(
            "A model is calibrated if the actuals average what it predicts, at high and low "
            f"predictions alike. {answer.calibration(points)}"
        )
        yield markup.charts(every.calibration(), best.against_actual())

    def _every_segment(self) -> Iterator[str]:
        report = self._report
        if not report.by:
            return
        yield tag("h2", "Every segment")
        room, levels = MOST_LISTED_ROWS, sorted(filter(None, report.plan.levels), key=len)
        # The coarser levels come first, as they are short.
        for keys in levels:
            level = report.at(keys)
            name, shown = words.key_names(level.groups), np.arange(level.groups.size)
            parts = [tag("summary", f"By {name}: {level.groups.size:,} segments")]
            if len(shown) > room:
                errors = np.nan_to_num(report.scores(ERROR, keys)[report.best])
                shown = np.sort(np.argsort(-errors, kind="stable")[:room])
                yield note(
                    f"By {name}, the list has the {room:,} segments with the most error, and "
                    f"leaves out {level.groups.size - room:,}. The report's workbook has them all."
                )
            # Finer levels need their room too.
            is_tight = len(shown) * len(report.names) > (room if keys is levels[-1] else room // 10)
            parts.append(self._list(level, shown, one_row_each=is_tight))
            room -= len(shown) * (1 if is_tight else len(report.names))
            is_open = " open" if len(shown) <= _MOST_OPEN_ROWS else ""
            yield markup.Markup(f"<details{is_open}>{markup.join(*parts)}</details>")

    def _list(self, level: LevelTable, groups: Array, one_row_each: bool) -> markup.Markup:
        """A row for each segment and model or, to save room, with the models side by side."""
        report, labels = self._report, segment_labels(level, groups)
        models = np.full(len(groups), report.best)
        columns: list[tuple[str, Sequence[str]]] = []
        if report.has_rivals and not one_row_each:
            labels = [label for label in labels for _ in report.order]
            groups, models = groups.repeat(len(report.order)), np.tile(report.order, len(groups))
            columns.append(("model", [words.short(report.names[i], 30) for i in models]))
        for name, title in ({"n": self._unit} | _COUNTS).items():
            if name == "n" or (name in level.columns and level.columns[name].any()):
                columns.append(
                    (title, [words.count(n) for n in level.columns[name][models, groups]])
                )
        if report.has_rivals and one_row_each:
            for model in report.order[:_MOST_MODELS_IN_A_ROW]:
                cells = score_cells(
                    report, level, report.ranking, np.full(len(groups), model), groups
                )
                columns.append((f"{words.title(report.ranking)} {report.names[model]}", cells))
        else:
            for metric in report.plan.metrics:
                columns.append(
                    (words.title(metric), score_cells(report, level, metric, models, groups))
                )
        return markup.table(words.key_names(level.groups), labels, columns)

    def _definitions(self) -> Iterator[str]:
        metrics = dict.fromkeys([*self._report.plan.metrics, CATALOGUE["mae"], CATALOGUE["wape"]])
        items = (
            tag("li", tag("b", words.title(m)), f": {m.definition}")
            for m in metrics
            if m.definition
        )
        yield tag("h2", "Definitions")
        yield note(
            "In these formulas, y is the actual and p the prediction. A score is undefined where "
            "it has no rows or would divide by zero."
        )
        yield tag("ul", *items, style="note")
