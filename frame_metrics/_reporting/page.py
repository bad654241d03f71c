"""The report's sections, in the order of its reader's questions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._reporting import answer, markup, words
from frame_metrics._reporting.drawing import distinct
from frame_metrics._reporting.figures import score_cells, segment_labels
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.movement import movement
from frame_metrics._reporting.row_charts import RowCharts
from frame_metrics._reporting.study import ERROR, MAE, WAPE, Study
from frame_metrics._reporting.unusual import unusual_segments
from frame_metrics._scoring.scores import Heading, LevelScores, Scores
from frame_metrics._typing import Array, KeySpec

MOST_LISTED_ROWS = 5_000
_TOP_SEGMENTS = 15
_MOST_OPEN_ROWS = 30
_MOST_CHARTED_MODELS = 6
_MOST_MODELS_IN_A_ROW = 10
_COUNTS = {"n_missing": "missing", "n_zero": "zero actuals", "n_unscaled": "unscaled"}


class Page:
    def __init__(self, study: Study, among: KeySpec) -> None:
        self._study, self._among = study, among
        self._glossary = words.Glossary()
        self._best = words.short(study.names[study.best])
        self._unit = "rows" if study.plan.sum_to is None else "sums"
        self.tables = study.tables()

    @np.errstate(all="ignore")
    def html(self, title: str | None) -> str:
        study, glossary = self._study, self._glossary
        return markup.page(
            title or f"Errors in predicting {words.short(study.plan.actual_name)}",
            *self._answer(),
            *self._models(),
            *self._error_by_segment(),
            *unusual_segments(study, glossary, self._among, self.tables),
            *self._calibration(),
            *movement(study, glossary, self.tables),
            *self._every_segment(),
            *self._definitions(),
        )

    def fractions(self) -> frozenset[str]:
        names = {"skill", "gmean_skill"}
        if not self._study.options.percent:
            names |= {
                "row_share",
                "error_share",
                "cumulative_share",
                "win_rate",
                "wape",
                "wape_rest",
            }
            ratios = (m.name for m in self._study.options.metrics if m.unit == "ratio")
            names |= {name + end for name in ratios for end in ("", "_low", "_high", "_rest")}
        return frozenset(names)

    def _answer(self) -> Iterator[str]:
        study, options = self._study, self._study.options
        findings = [answer.typical_miss(study), answer.where_the_error_is(study)]
        if study.has_rivals:
            findings.insert(0, answer.winner(study, self._glossary))
            findings.append(("", answer.disagreement(study, self._glossary)))
            if study.by:
                findings.insert(1, ("", answer.wins(study)))
        yield tag(
            "div",
            *(tag("p", tag("b", lead), " ", text) for lead, text in findings if lead or text),
            style="answer",
        )

        rows = words.count(study.overall(study.row_count)[study.best])
        shared = " that the ranked models share" if study.has_rivals else ""
        facts = [
            f"Scores are on the {rows} rows{shared}." if shared else f"Scores are on {rows} rows."
        ]
        if study.has_rivals and (unpaired := study.overall("n_unpaired")[study.best]):
            facts.append(f"They leave out {unpaired:,.0f} more that {self._best} predicted.")
        if self._unit == "sums":
            facts.append(
                f"They are added up to {words.count(study.overall('n')[study.best])} sums."
            )
        for fact, spec in (
            ("Rows are weighted by", options.weights),
            ("Values are multiplied by", options.price),
        ):
            if spec is not None:
                facts.append(f"{fact} {words.short(study.plan.frame.field('', spec).name)}.")
        yield note(" ".join(facts))

    def _models(self) -> Iterator[str]:
        study, metrics = self._study, self._study.options.metrics
        yield tag("h2", "How the models compare" if study.has_rivals else "The scores")
        remarks = [self._glossary.introduce(metrics)]
        if CATALOGUE["bias"] in metrics:
            remarks.append("A bias above 0 means that the model runs high.")
        if study.options.ci:
            remarks.append(
                f"Ranges are {100 * study.options.ci:.4g}% confidence intervals, "
                f"{answer.assumption(study)}. A score that rests on too few of them has none."
            )
        yield note(" ".join(remarks))
        order, only = np.array(study.order), np.zeros(len(study.order), int)
        columns = [
            (words.title(m), score_cells(study, study.at(()), m, order, only)) for m in metrics
        ]
        if study.has_rivals:
            contest = study.contest_at(()).columns
            ranks = ["unranked" if math.isnan(r) else f"{r:.0f}" for r in contest["rank"][order, 0]]
            columns.insert(0, (f"rank by {words.title(study.ranking)}", ranks))
            if study.plan.cluster is not None:
                verdicts = {"reference": "best", "unclear": "not clearly worse"}
                columns.append(
                    (
                        "against the best",
                        [verdicts.get(v, str(v)) for v in contest["verdict"][order, 0]],
                    )
                )
        yield markup.table("model", [study.names[i] for i in order], columns)
        yield tag("ul", *(tag("li", sentence) for sentence in answer.left_out(study)), style="note")

    def _error_by_segment(self) -> Iterator[str]:
        study, total = self._study, self._study.errors.sum()
        level, order = study.at(study.segment_keys), study.by_error
        if not study.by or not 0 < total < math.inf:
            return
        rows = level.columns[study.row_count][study.best][order]
        shares = study.errors[order] / total
        self._keep_error_table(level, rows, shares)
        top = order[:_TOP_SEGMENTS]
        shown, best = slice(len(top)), np.full(len(top), study.best)
        yield tag("h2", "Where the error is")
        acronyms = self._glossary.introduce([CATALOGUE["mae"], CATALOGUE["wape"]])
        advice = "Mending the first would remove the most error."
        if study.sums_span_segments:
            advice = "Each is scored on its own sums, whose misses can cancel in the overall ones."
        yield note(
            f"Segments by their share of the absolute error of {self._best}. {advice} {acronyms}"
        )
        columns: list[tuple[str, Sequence[str]]] = [
            ("share of error", [markup.bar(words.share(s), s / shares[0]) for s in shares[shown]]),
            ("running total", [words.share(share) for share in shares.cumsum()[shown]]),
            ("share of rows", [words.share(share) for share in rows[shown] / rows.sum()]),
            ("rows", [words.count(n) for n in rows[shown]]),
            ("MAE", score_cells(study, level, MAE, best, top)),
            ("WAPE", score_cells(study, level, WAPE, best, top)),
        ]
        yield markup.table(words.key_names(level.groups), segment_labels(level, top), columns)
        if np.isnan(level.columns[WAPE.name][best, top]).any():
            yield note("WAPE is undefined where no scored row has an actual other than zero.")
        if len(order) > len(top):
            yield note(
                f"The other {len(order) - len(top):,} segments hold "
                f"{words.share(shares[len(top) :].sum())} of the error."
            )

    def _keep_error_table(self, level: LevelScores, rows: Array, shares: Array) -> None:
        study = self._study
        factor = 100 if study.options.percent else 1
        columns = {
            "n": rows,
            "sum_abs_error": study.errors[study.by_error],
            "error_share": factor * shares,
            "cumulative_share": factor * shares.cumsum(),
        }
        plan = replace(study.of_models([study.best], ()), keys=study.segment_keys)
        heading = Heading(plan, [(name, int if name == "n" else float) for name in columns])
        ordered = LevelScores(
            level.groups.take(study.by_error), {n: v[None] for n, v in columns.items()}, {}
        )
        self.tables["error by segment"] = Scores(heading, [ordered]).to_frame()

    def _calibration(self) -> Iterator[str]:
        study = self._study
        scored = [i for i in study.order if study.overall("n")[i]][:_MOST_CHARTED_MODELS]
        if not scored:
            return
        labels = distinct(study.names[i] for i in scored)
        models = {label: study.models[i] for label, i in zip(labels, scored, strict=True)}
        every = RowCharts(study.rows, models, study.plan.actual_name, study.options)
        best = replace(every, models={labels[0]: models[labels[0]]})
        yield tag("h2", "Is it calibrated?")
        points = [point for point in every.calibration_points if point["model"] in best.models]
        yield note(
            "A model is calibrated if the actuals average what it predicts, at high and low "
            f"predictions alike. {answer.calibration(points)}"
        )
        yield markup.charts(every.calibration(), best.against_actual())

    def _every_segment(self) -> Iterator[str]:
        study = self._study
        if not study.by:
            return
        yield tag("h2", "Every segment")
        room, levels = MOST_LISTED_ROWS, sorted(filter(None, study.plan.levels), key=len)
        # The coarser levels come first, as they are short.
        for keys in levels:
            level = study.at(keys)
            name, shown = words.key_names(level.groups), np.arange(level.groups.size)
            parts = [tag("summary", f"By {name}: {level.groups.size:,} segments")]
            if len(shown) > room:
                errors = np.nan_to_num(level.columns[ERROR.name][study.best])
                shown = np.sort(np.argsort(-errors, kind="stable")[:room])
                yield note(
                    f"By {name}, the list has the {room:,} segments with the most error, and "
                    f"leaves out {level.groups.size - room:,}. The report's workbook has them all."
                )
            # Finer levels need their room too.
            is_tight = len(shown) * len(study.names) > (room if keys is levels[-1] else room // 10)
            parts.append(self._list(level, shown, one_row_each=is_tight))
            room -= len(shown) * (1 if is_tight else len(study.names))
            is_open = " open" if len(shown) <= _MOST_OPEN_ROWS else ""
            yield markup.Markup(f"<details{is_open}>{markup.join(*parts)}</details>")

    def _list(self, level: LevelScores, groups: Array, one_row_each: bool) -> markup.Markup:
        """A row for each segment and model or, to save room, with the models side by side."""
        study, labels = self._study, segment_labels(level, groups)
        models = np.full(len(groups), study.best)
        columns: list[tuple[str, Sequence[str]]] = []
        if study.has_rivals and not one_row_each:
            labels = [label for label in labels for _ in study.order]
            groups, models = groups.repeat(len(study.order)), np.tile(study.order, len(groups))
            columns.append(("model", [words.short(study.names[i], 30) for i in models]))
        for name, title in ({"n": self._unit} | _COUNTS).items():
            if name == "n" or (name in level.columns and level.columns[name].any()):
                columns.append(
                    (title, [words.count(n) for n in level.columns[name][models, groups]])
                )
        if study.has_rivals and one_row_each:
            for model in study.order[:_MOST_MODELS_IN_A_ROW]:
                cells = score_cells(
                    study, level, study.ranking, np.full(len(groups), model), groups
                )
                columns.append((f"{words.title(study.ranking)} {study.names[model]}", cells))
        else:
            for metric in study.options.metrics:
                columns.append(
                    (words.title(metric), score_cells(study, level, metric, models, groups))
                )
        return markup.table(words.key_names(level.groups), labels, columns)

    def _definitions(self) -> Iterator[str]:
        metrics = dict.fromkeys([*self._study.options.metrics, CATALOGUE["mae"], CATALOGUE["wape"]])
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
