"""The report's findings, in sentences."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._reporting import words
from frame_metrics._reporting.report_data import BEHIND_AVERAGE, BIAS, MAE, SIZE, WAPE, ReportData
from frame_metrics._reporting.words import Glossary
from frame_metrics._scoring.plan import BY_ROW, Independence
from frame_metrics._scoring.ranking import ranks

# What makes a metric prefer one model to another.
_HABITS = {
    **dict.fromkeys(("mae", "wape", "mase", "nmae"), "rewards being close on the typical row"),
    **dict.fromkeys(("rmse", "mse", "rmsse", "nmse", "r2"), "weighs large misses most"),
    **dict.fromkeys(
        ("mape", "rmspe", "mdape"), "weighs small actuals most, and favours low forecasts"
    ),
    **dict.fromkeys(("bias", "pbias", "me", "ae_ratio"), "lets misses on opposite sides cancel"),
    "medae": "ignores how large the large misses are",
    "max_error": "sees only the largest miss",
}
_MOST_NAMED = 5
_REWARD_MEDIAN = ("mae", "wape", "mase", "nmae", "medae")


def winner(report: ReportData, glossary: Glossary) -> tuple[str, str]:
    """Which model is best, and then by how much and how surely."""
    contest, metric = report.contest_at(()).columns, report.ranking
    first, second = report.order[:2]
    rank, scores = contest["rank"][:, 0], contest[metric.name][:, 0]
    best, runner_up = (words.short(report.names[i]) for i in (first, second))
    name = glossary.name(metric)
    own, other = (words.score(scores[i], metric, report.plan.percent) for i in (first, second))
    if math.isnan(rank[first]):
        return "No model can be ranked.", f"The {name} of every model is undefined."
    if math.isnan(rank[second]):
        return f"Only {best} can be ranked.", f"Its {name} is {own}; no other model has one."
    if rank[second] == 1:
        tied = [words.short(report.names[i]) for i in report.order if rank[i] == 1]
        if len(tied) > _MOST_NAMED:
            tied[_MOST_NAMED - 1 :] = [f"{len(tied) - _MOST_NAMED + 1} more"]
        return f"{words.listed(tied)} tie for best.", f"Their {name} is {own}."
    gap = ""
    if metric.direction == "minimize" and 0 <= scores[first] < scores[second] < math.inf:
        gap = f"That is {words.share(1 - scores[first] / scores[second])} less error. "
    verdict, rival = "is the better model", "the other model"
    if len(rank) > 2:
        verdict, rival = f"is the best of {len(rank)} models", "the next best"
    if report.plan.independence is not None and contest["verdict"][second, 0] == "unclear":
        verdict = "is ahead, but not clearly"
    text = f"Its {name} is {own}, and that of {rival}, {runner_up}, is {other}. {gap}"
    return f"{best} {verdict}.", text + _test(report, second)


def _test(report: ReportData, runner_up: int) -> str:
    if report.plan.independence is None:
        return "Whether the gap could be chance was not tested."
    contest = report.contest_at(()).columns
    p_value = contest["p_value"][runner_up, 0]
    if math.isnan(p_value):
        return "Whether the gap could be chance cannot be tested on these rows in this measure."
    shown = words.p_value(p_value)
    evidence = f"chance (p {'' if '<' in shown else '= '}{shown}), {assumption(report)}"
    if contest["verdict"][runner_up, 0] != "unclear":
        return f"The gap is unlikely to be {evidence}."
    if math.isnan(contest["diff_low"][runner_up, 0]):
        return f"The gap could be {evidence}, as a few of them hold most of the error."
    return f"The gap could be {evidence}."


def assumption(report: ReportData) -> str:
    keys = (report.plan.independence or Independence()).ways[0] or report.plan.grain.units
    if keys:
        unit = " and ".join(words.short(key.name) for key in keys)
        return f"if each {unit} is independent of the others"
    unit = "row" if report.plan.grain.sum_to is None else "sum"
    return f"if every {unit} is independent of the others"


def disagreement(report: ReportData, glossary: Glossary) -> str:
    """Empty if every metric on the page has the same winner."""
    rivals: dict[int, list[Metric]] = {}
    for metric in report.plan.metrics:
        # Nearly any model can be the least biased, so that is told only if it is what ranks them.
        if metric.direction in ("minimize", "maximize"):
            rank = ranks(metric._as_loss(report.overall(metric))[:, None], np.zeros(1))[0][:, 0]
            if rank[report.best] > 1:
                rivals.setdefault(int((rank == 1).argmax()), []).append(metric)
    if not rivals:
        return ""
    leads = [
        f"{words.short(report.names[model])} leads in "
        + words.listed([glossary.name(metric) for metric in own])
        for model, own in rivals.items()
    ]
    other = next(iter(rivals.values()))[0]
    habits = [
        f"{words.title(metric)} {_HABITS[metric.name]}"
        for metric in (other, report.ranking)
        if metric is CATALOGUE.get(metric.name) and metric.name in _HABITS
    ]
    reason = ", while ".join(habits) or "They weigh misses differently"
    text = f"The measures disagree: {'; '.join(leads)}. {reason}."
    zeros = report.overall("n_zero")[report.best] / report.overall("n")[report.best]
    for metric in (other, report.ranking):
        if zeros > 0.5 and metric.name in _REWARD_MEDIAN:
            return (
                f"{text} Here {zeros:.0%} of the actuals are zero, so {words.title(metric)} "
                "favours forecasting nothing."
            )
    return text


def typical_miss(report: ReportData) -> tuple[str, str]:
    name = words.short(report.names[report.best])
    mae, bias, size = (report.overall(m)[report.best] for m in (MAE, BIAS, SIZE))
    if not math.isfinite(mae):
        return f"The typical miss of {name} is {words.number(mae)}.", ""
    per = "" if report.plan.grain.sum_to is None else " on each sum"
    lead, text, share = f"{name} is off by {words.number(mae)}{per} on average.", "", ""
    if size > 0:
        text = f"That is {words.number(100 * mae / size)}% of the actuals' average size. "
        share = f", or {words.number(100 * abs(bias) / size)}%"
    if report.plan.grain.units is None and report.overall(BEHIND_AVERAGE)[report.best] > 0:
        text += "By squared error, always predicting their average would do better. "
    if abs(bias) <= 0.02 * mae:
        return lead, f"{text}Overall, its high and low misses cancel out."
    side = "high" if bias > 0 else "low"
    return lead, f"{text}Overall it runs {side}, by {words.number(abs(bias))}{share}."


def where_the_error_is(report: ReportData) -> tuple[str, str]:
    level, total = report.at(report.segment_keys), report.errors.sum()
    if level.groups.size < 2 or not total > 0:
        return "", ""
    worst = report.by_error[:1]
    [label] = words.group_labels(level.groups.take(worst))
    name = f"{words.key_names(level.groups)} = {words.short(label)}"
    if math.isinf(total):
        return f"The error is infinite in {name}.", ""
    rows = level.columns[report.plan.row_count][report.best]
    shares = report.errors[report.by_error] / total
    size = words.share(rows[worst[0]] / rows.sum())
    whose = "the error in the segments' own sums," if report.sums_span_segments else "the error"
    text = f"It holds {words.share(shares[0])} of {whose} on {size} of the rows."
    own = report.scores(WAPE, report.segment_keys)[report.best, worst[0]]
    usual = report.overall(WAPE)[report.best]
    if report.plan.grain == BY_ROW and own < usual:
        own_text, usual_text = (words.score(v, WAPE, report.plan.percent) for v in (own, usual))
        text += (
            f" That comes from its size: it is off by {own_text} of its actuals, against "
            f"{usual_text} overall."
        )
    if (half := int(shares.cumsum().searchsorted(0.5 - 1e-9)) + 1) > 1:
        text += f" It takes {half:,} of the {len(shares):,} segments to reach half of the error."
    return f"The most error is in {name}.", text


def wins(report: ReportData) -> str:
    is_first = report.contest_at(report.by).columns["rank"] == 1
    firsts = is_first.sum(axis=0)
    alone = np.sum(is_first & (firsts == 1), axis=1)
    named, others = report.order[:_MOST_NAMED], report.order[_MOST_NAMED:]
    counts = [f"{words.short(report.names[i])} in {alone[i]:,}" for i in named]
    if others:
        counts.append(f"another model in {alone[others].sum():,}")
    text = (
        f"Of the {len(firsts):,} segments by {words.key_names(report.at(report.by).groups)}, the "
        f"best in {words.title(report.ranking)} is {words.listed(counts)}."
    )
    if tied := np.sum(firsts > 1):
        text += f" Models tie in {tied:,}."
    if unranked := np.sum(firsts == 0):
        text += f" The other {unranked:,} cannot be ranked."
    return text


def calibration(points: Sequence[Mapping[str, Any]]) -> str:
    """From one model's points in the calibration chart."""
    finite = [point for point in points if math.isfinite(point["predicted"] - point["actual"])]
    if not finite:
        return ""
    worst = max(finite, key=lambda at: at["weight"] * abs(at["predicted"] - at["actual"]))
    return (
        f"The gap that matters most for {worst['model']} is where it predicts about "
        f"{words.number(worst['predicted'])}, and the actuals average "
        f"{words.number(worst['actual'])}."
    )


def left_out(report: ReportData) -> list[str]:
    """A sentence that holds for every model is said once."""
    by_model = [_left_out_of(report, model) for model in report.order]
    shared = [sentence for sentence in by_model[0] if all(sentence in own for own in by_model)]
    named = [
        f"{words.short(report.names[model])}: {sentence}"
        for model, own in zip(report.order, by_model, strict=True)
        for sentence in own
        if sentence not in shared
    ]
    return shared + named or ["Every score uses every row."]


def _left_out_of(report: ReportData, model: int) -> list[str]:
    def count(name: str) -> int:
        return int(report.overall(name)[model]) if name in counted else 0

    plan, sentences = report.plan, []
    counted = [*plan.counts, *["n_unpaired"] * report.has_rivals, *report.at(()).columns]
    n, missing, unpaired, zeros, unscaled = map(
        count, ("n", "n_missing", "n_unpaired", "n_zero", "n_unscaled")
    )
    unit = "rows" if plan.grain.sum_to is None else "sums"
    rows = count(report.plan.row_count) + missing + unpaired
    if missing:
        parts = ["actual", "prediction"]
        if "weights" in plan.column_names:
            parts.append("weight")
        if "price" in plan.column_names:
            parts.append("price")
        effect = "Every score leaves out"
        if plan.rules.missing == "propagate":
            effect = "Scores are undefined wherever they would include"
        whose = " for some model" if plan.rules.missing == "common" else ""
        sentences.append(
            f"{effect} {missing:,} of {rows:,} rows whose {', '.join(parts[:-1])} or {parts[-1]} "
            f"is missing{whose}."
        )
    if unpaired:
        cause = "that another model did not predict" if n else "as they are too few to rank it on"
        sentences.append(f"Every score leaves out {unpaired:,} predicted rows {cause}.")

    def doing(metrics: list[Metric], verb: str) -> str:
        titles = words.listed([words.title(metric) for metric in metrics])
        return f"{titles} {verb}s" if len(metrics) == 1 else f"{titles} {verb}"

    if zeros and (dividing := [m for m in plan.metrics if m._follows_zeros]):
        verb, rest = {
            "omit": ("leave", "out"),
            "propagate": ("turn", "infinite or undefined on"),
            "epsilon": ("divide", "by 2.2e-16 on"),
        }[plan.rules.zeros]
        others = "; WAPE uses them all" if CATALOGUE["wape"] in plan.metrics else ""
        sentences.append(
            f"{doing(dividing, verb)} {rest} {zeros:,} of {n:,} {unit} whose actual is "
            f"zero{others}."
        )
    if unscaled:
        sentences.append(
            f"{doing([m for m in plan.metrics if m.needs_history], 'leave')} out {unscaled:,} "
            f"of {n:,} {unit} whose series is flat, too short or absent in the history."
        )
    if plan.grain.units is not None:
        units = [f"{count(f'{m.name}_units'):,} for {words.title(m)}" for m in plan.metrics]
        sentences.append(
            f"Scores are averages over the units where they are defined: {words.listed(units)}."
        )
    return sentences
