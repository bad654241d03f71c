"""This module writes the report's section on the models: which is best, and what each one adds."""

import numpy as np

from frame_metrics._reporting import markup, words
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.report_data import ReportData, Section, segment_labels, segment_name
from frame_metrics._scoring.result import LevelTable, Rank
from frame_metrics._typing import Array

_MOST_NAMED = 5
_MOST_MODELS_IN_A_ROW = 6
_VERDICTS = {
    "better": "clearly better",
    "worse": "clearly worse",
    "unclear": "could be chance",
    "unscored": "not scored",
    "reference": "",
}


def model_section(report: ReportData) -> Section:
    if (table := report.comparison) is None:
        return Section()
    findings, title = [_ranking(report, table)], words.title(report.ranking)
    order = (
        np.arange(len(report.names)) if report.baseline == "previous" else np.array(report.order)
    )
    own = {name: values[order, 0] for name, values in table.columns.items()}
    columns = [
        (f"rank by {title}", ["unranked" if np.isnan(r) else f"{r:.0f}" for r in own["rank"]]),
        (report.unit, [words.count(n) for n in own["n"]]),
        *(
            (words.title(metric), report.cells(table, metric, (order, 0)))
            for metric in {m.name: m for m in (report.ranking, *report.plan.metrics)}.values()
        ),
    ]
    against = {"best": "the best", "previous": "the step before"}.get(str(report.baseline))
    against = against or report.names[int(report.baseline)]
    if report.baseline != "best" and report.ranking.direction == "minimize":
        columns.append((f"gain on {against}", _gains(own["skill"], own["reference"] == order)))
    if report.baseline == "previous" and report.ranking.direction == "minimize":
        columns.append(("gain on the first", _gains(_value_added(report, table), order == 0)))
    remarks = f"Models are compared on the {report.unit} that all the ranked ones predicted."
    if "verdict" in own:
        columns.append((f"against {against}", [_verdict(table, i) for i in order.tolist()]))
        remarks += f" The tests take {words.independence(report.plan)}."
    if report.baseline != "best":
        remarks += f" A gain is the share by which {title} is lower. Below 0, it is a loss."
    html: list[str] = [
        tag(
            "h2",
            "What each step adds" if report.baseline == "previous" else "How the models compare",
        ),
        note(remarks),
        markup.table("model", [report.names[i] for i in order], columns),
    ]
    reference = table.columns["reference"][report.focus, 0]
    has_baseline = report.baseline != "best" and reference != report.focus
    if has_baseline:
        findings.append(_against(report, table, reference))
    if report.segment_keys:
        segments = report.compare("comparison by segment", report.segment_keys)
        sentence, parts = _by_segment(report, segments, reference if has_baseline else None)
        findings[-1] = findings[-1][0], f"{findings[-1][1]} {sentence}".strip()
        html += parts
    return Section(findings, html)


def _gains(gains: Array, is_reference: Array) -> list[str]:
    return [
        "" if skip else words.gain(gain) for gain, skip in zip(gains, is_reference, strict=True)
    ]


def _value_added(report: ReportData, table: LevelTable) -> Array:
    """Keeps the table of each step's gains, and returns those on the first step."""
    name, scores = report.ranking.name, table.columns[report.ranking.name]
    gains = {"gain_on_previous": table.columns["skill"], "gain_on_first": 1 - scores / scores[0]}
    kinds = [("n", int), ("rank", Rank), *((own, float) for own in (name, *gains))]
    report.keep("value added", (), table._replace(columns={**table.columns, **gains}), kinds)
    return np.asarray(gains["gain_on_first"][:, 0])


def _verdict(table: LevelTable, model: int) -> str:
    verdict = str(table.columns["verdict"][model, 0])
    is_untested = verdict == "unclear" and np.isnan(table.columns["p_value"][model, 0])
    return "cannot be tested" if is_untested else _VERDICTS[verdict]


def _chance(table: LevelTable, model: int) -> str:
    """Says whether the gap between a model and its reference could be chance."""
    if "verdict" not in table.columns:
        return "Whether the gap could be chance was not tested."
    return {
        "cannot be tested": "Whether the gap could be chance cannot be tested on these rows.",
        "could be chance": "The gap could be chance.",
    }.get(_verdict(table, model), "The gap is unlikely to be chance.")


def _ranking(report: ReportData, table: LevelTable) -> tuple[str, str]:
    metric, names, title = report.ranking, report.names, words.title(report.ranking)
    rank, scores = table.columns["rank"][:, 0], table.columns[metric.name][:, 0]
    best, rival = report.order[:2]
    if np.isnan(rank[best]):
        return "No model can be ranked.", f"The {title} of every model is undefined."
    own = report.show(metric, scores[best])
    if np.isnan(rank[rival]):
        return f"Only {names[best]} can be ranked.", f"Its {title} is {own}."
    if len(tied := [names[i] for i in report.order if rank[i] == 1]) > 1:
        if len(tied) > _MOST_NAMED:
            tied[_MOST_NAMED - 1 :] = ["others"]
        return f"{words.listed(tied)} tie for the best {title}.", f"It is {own}."
    if report.focus != best and not np.isnan(rank[report.focus]):
        rival = report.focus
    text = f"It is {own}, against {report.show(metric, scores[rival])} for {names[rival]}."
    if report.baseline == "best":
        text += f" {_chance(table, rival)}"
    leaders: dict[int, list[str]] = {}
    for other in report.plan.metrics:
        loss = other._as_loss(table.columns[other.name][:, 0])
        loss = np.where(np.isnan(loss + rank), np.inf, loss)
        is_beaten = loss.min() < loss[best] - 1e-9 * abs(loss.min())
        if is_beaten and other.direction in ("minimize", "maximize"):
            leaders.setdefault(int(loss.argmin()), []).append(words.title(other))
    text += "".join(f" By {words.listed(own)}, {names[i]} is best." for i, own in leaders.items())
    return f"{names[best]} has the best {title}.", text


def _against(report: ReportData, table: LevelTable, baseline: int) -> tuple[str, str]:
    metric, focus, theirs = report.ranking, report.focus, report.names[baseline]
    gap = table.columns["rank"][focus, 0] - table.columns["rank"][baseline, 0]
    if np.isnan(gap):
        return f"{report.name} cannot be set against {theirs}.", "One of them has no score."
    side = "level with" if gap == 0 else "worse than" if gap > 0 else "better than"
    own, other = (report.show(metric, table.columns[metric.name][i, 0]) for i in (focus, baseline))
    text = f"Its {words.title(metric)} is {own}, against {other}"
    if gap and np.isfinite(skill := table.columns["skill"][focus, 0]):
        text += f", which is {words.share(abs(skill))} {'less' if skill > 0 else 'more'} error"
    return f"{report.name} is {side} {theirs}.", f"{text}. {_chance(table, focus) if gap else ''}"


def _by_segment(
    report: ReportData, table: LevelTable, baseline: int | None
) -> tuple[str, list[str]]:
    """Counts the segments that the focus wins, and lists those where it is furthest behind."""
    metric, focus, rank = report.ranking, report.focus, table.columns["rank"]
    loss = metric._as_loss(table.columns[metric.name] / metric._factor(report.plan.percent))
    others = [i for i in report.order if i != focus] if baseline is None else [baseline]
    behind = (loss[focus] - np.fmin.reduce(loss[others])) * metric._factor(report.plan.percent)
    gap = rank[focus] - np.fmin.reduce(rank[others])
    rival = "the best other model" if len(others) > 1 else report.names[others[0]]
    title, keys = words.title(metric), words.key_names(table.groups)
    sides = {"ahead in": gap < 0, "behind in": gap > 0, "level in": gap == 0}
    sides["cannot be compared in"] = np.isnan(gap)
    counts = words.listed([f"{side} {own.sum():,}" for side, own in sides.items() if own.any()])
    sentence = (
        f"Against the {title} of {rival} in {words.counted(len(gap), 'segments')} by {keys}, "
        f"{report.name} {'is ' * (not np.isnan(gap).all())}{counts or 'has no score'}."
    )
    top = np.argsort(-behind, kind="stable")[: markup.how_many(len(gap))]
    if baseline is not None and len(top) and gap[top[0]] > 0:
        sentence += f" It is furthest behind in {segment_name(table, top[0])}."
    shown = [focus, *others[: _MOST_MODELS_IN_A_ROW - 1]]
    columns = [
        (f"{title} of {report.names[i]}", report.cells(table, metric, (i, top))) for i in shown
    ]
    scale = np.nanmax([0, *abs(behind[top])])

    def cell(i: int) -> str:
        if gap[i] == 0 or np.isnan(gap[i]):
            return "level" if gap[i] == 0 else "not compared"
        size = words.change(abs(behind[i]), metric, report.plan.percent, scale).lstrip("+")
        return f"{size} {'behind' if gap[i] > 0 else 'ahead'}"

    columns.append((f"{report.name} is", [cell(i) for i in top]))
    return sentence, [
        tag("h3", f"{report.name} against {rival}, by segment"),
        note(f"{sentence} The list starts where it does worst against {rival}."),
        markup.table(keys, segment_labels(table, top), columns),
        markup.rest_in_workbook(len(gap) - len(top)),
    ]
