"""This module puts the report's sections together, and writes those on the focus as a whole."""

from collections.abc import Iterator, Sequence

import numpy as np

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.terms import TRUE, isnan
from frame_metrics._reporting import markup, words
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.report_data import BASICS, BIAS, MAE, PBIAS, WAPE, ReportData, Section
from frame_metrics._reporting.row_charts import RowCharts

_MOST_CHARTED_MODELS = 6
# Where most actuals are zero, a forecast of nothing at all does well in these.
_REWARD_NOTHING = (
    "mae", "wape", "forecast_accuracy", "medae", "mase", "nmae", "smape", "maape", "sum_abs_error",
)  # fmt: skip


def page(report: ReportData, title: str, sections: Sequence[Section]) -> str:
    findings = (*section.findings for section in sections)
    answer = tag(
        "div", *(tag("p", tag("b", lead), " ", text) for lead, text in findings), style="answer"
    )
    body = [*section.html for section in sections]
    text = "".join([answer, *body])
    metrics = {m._term: m for m in (report.ranking, *report.plan.metrics, *BASICS)}.values()
    terms = [
        f"{words.title(m)} is {words.meaning(m)}."
        for m in metrics
        if words.meaning(m) and words.title(m) in text
    ]
    return markup.page(title, answer, note(" ".join(terms)), *body)


def overall_section(report: ReportData) -> Section:
    """Says how far off the focus is on all its own rows, and which rows that leaves out."""
    plan, focus, name = report.plan, slice(report.focus, report.focus + 1), report.name
    basics = BASICS if report.has_percentages else (MAE, BIAS)
    columns = {name: own[focus] for name, own in report.overall.columns.items()}
    columns |= {m.name: m._factor(plan.percent) * report.total.scores(m)[focus] for m in basics}
    for signed, size in ((BIAS, MAE), (PBIAS, WAPE)):
        if signed in basics:  # Misses that cancel leave only rounding error.
            columns[signed.name][abs(columns[signed.name]) < 1e-10 * columns[size.name]] = 0
    table = report.overall._replace(columns=columns)
    metrics = list({m.name: m for m in (*plan.metrics, *basics)}.values())
    kinds = [*((count, int) for count in plan.counts), *((m.name, float) for m in metrics)]
    report.keep("focus", (), table, kinds, models=[report.focus])
    own = {name: values[0, 0] for name, values in columns.items()}

    findings = [_overall_finding(report, own)]
    terms = [CATALOGUE[name]._term for name in _REWARD_NOTHING]
    misled = [words.title(m) for m in report.judged_by if any(m._term is term for term in terms)]
    if misled and 2 * own["n_zero"] > own["n"]:
        lead = f"{words.count(own['n_zero'])} of the {words.count(own['n'])} actuals are zero."
        text = f"On such data, {misled[0]} rewards forecasting nothing."
        findings.append((lead, f"{text} Choose between models by RMSE, and read their bias."))
    cells = [(words.title(m), report.cells(table, m, (0, [0]))) for m in metrics]
    html = [
        tag("h2", f"The scores of {name}"),
        markup.table("model", [name], [(report.unit, [words.count(own["n"])]), *cells]),
        tag("ul", *(tag("li", remark) for remark in _remarks(report, own)), style="note"),
    ]
    return Section(findings, html)


def _overall_finding(report: ReportData, own: dict[str, float]) -> tuple[str, str]:
    miss, each = words.number(own["mae"]), report.unit.removesuffix("s")
    if not np.isfinite(own["mae"]):
        return f"The average miss of {report.name} is {miss}.", ""
    rows = f"{words.count(own['n'])} {report.unit}"
    lead = f"Over all {rows}, {report.name} misses by {miss} a {each} on average."
    if report.plan.grain.units is not None or not report.has_percentages:
        side = "high" if own["bias"] > 0 else "low"
        text = f"On average it is {words.number(abs(own['bias']))} too {side}."
        return lead, text if own["bias"] else ""
    text = f"Its misses add up to {report.show(WAPE, own['wape'])} of the actuals."
    if abs(own["pbias"]) < 0.0005 * report.whole:
        return lead, f"{text} In total, its predictions match the actuals."
    size, side = report.show(PBIAS, abs(own["pbias"])), "more" if own["pbias"] > 0 else "less"
    return lead, f"{text} In total it predicted {size} {side} than the actuals."


def _remarks(report: ReportData, own: dict[str, float]) -> Iterator[str]:
    """Yields what the scores are taken over, and each count of rows that they leave out."""
    plan, unit = report.plan, report.unit
    if "weights" in plan.column_names:
        yield f"Scores are weighted by {words.short(plan.column_names['weights'])}."
    if "price" in plan.column_names:
        yield f"Values are multiplied by {words.short(plan.column_names['price'])}."
    if plan.grain.sum_to is not None:
        yield f"The sums add up {words.count(own['n_rows'])} rows."
    if plan.grain.units is not None:
        units = " and ".join(words.unit(key) for key in plan.grain.units) or "segment"
        yield f"Each {units} is scored on its own, and the defined scores are averaged."
    if own["n_missing"]:
        no_actual = stat.count(isnan(report.model.actual), TRUE)
        unknown = report.run.rows.reduce((), [no_actual])[no_actual][0]
        actual = "actual or no price" if "price" in plan.column_names else "actual"
        other = "prediction or no weight" if "weights" in plan.column_names else "prediction"
        kinds = {f"no {actual}": unknown, f"an actual but no {other}": own["n_missing"] - unknown}
        rows = [f"{words.counted(n, 'rows')} with {kind}" for kind, n in kinds.items() if n]
        effect = "are made undefined by" if plan.rules.missing == "propagate" else "leave out"
        yield f"The scores {effect} {', and '.join(rows)}."
    if own["n_zero"]:
        text = f"{words.count(own['n_zero'])} {unit} have an actual of zero."
        if dividing := [words.title(m) for m in plan.metrics if m._follows_zeros]:
            effect = "They are left out of" if plan.rules.zeros == "omit" else "They inflate"
            text += f" {effect} {words.listed(dividing)}."
        yield text
    if own.get("n_unscaled"):
        scaled = words.listed([words.title(m) for m in plan.metrics if m.needs_history])
        yield (
            f"{words.count(own['n_unscaled'])} {unit} are left out of {scaled}, as their series is "
            "flat, too short or absent in the history."
        )
    if plan.ci:
        level = f"{100 * plan.ci:.4g}%"
        yield f"Ranges are {level} confidence intervals. They take {words.independence(plan)}."


def calibration_section(report: ReportData) -> Section:
    counts = report.overall.columns["n"][:, 0]
    shown = [i for i in dict.fromkeys([report.focus, *report.order]) if counts[i]]
    if not counts[report.focus]:
        return Section()
    models = [report.plan.models[i] for i in shown[:_MOST_CHARTED_MODELS]]
    drawn = (
        RowCharts(report.run, models).calibration(),
        RowCharts(report.run, models[:1]).against_actual(),
    )
    return Section(html=[tag("h2", "Predictions against actuals"), markup.charts(*drawn)])
