"""The report's section on segments that are bad for their size."""

import math
from collections.abc import Iterator
from typing import Any

from frame_metrics._calls.segments.rounds import CONTEXT, Hunt
from frame_metrics._calls.segments.search import Settings
from frame_metrics._calls.segments.splits import read_among
from frame_metrics._calls.segments.worst_segments import can_search
from frame_metrics._checks import is_label
from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.metric import Metric
from frame_metrics._groups.bins import Bins
from frame_metrics._groups.keys import as_list
from frame_metrics._hosts.frame import LocalFrame
from frame_metrics._reporting import answer, markup, words
from frame_metrics._reporting.figures import score_cell
from frame_metrics._reporting.markup import note, tag
from frame_metrics._reporting.study import WAPE, Study
from frame_metrics._scoring.influence import FEWEST_UNITS
from frame_metrics._typing import KeySpec

_MOST_SEARCHED_MODELS = 4
_FEWEST_ROWS = 30
_TOP = 10
_BINS = 5


def unusual_segments(
    study: Study, glossary: words.Glossary, among: KeySpec, tables: dict[str, Any]
) -> Iterator[str]:
    """The page shows the best model's, and `tables` gets those of the best few."""
    frame = study.plan.frame
    bins: int | None = _BINS
    if among is None:  # Keys name things, so numeric ones are not binned.
        specs = (key.spec for key in study.by)
        among = [s for s in specs if is_label(s.column if isinstance(s, Bins) else s)]
        bins = None
    metric = _metric(study)
    if not isinstance(frame, LocalFrame) or not as_list(among):
        return
    is_tested, searched = study.plan.cluster is not None, {}
    settings, columns_searched = (
        Settings(2, _FEWEST_ROWS, 0.05, is_tested),
        read_among(frame, among),
    )
    for model in study.order[:_MOST_SEARCHED_MODELS]:
        if math.isfinite(study.overall(WAPE.name if metric.name == "wape" else metric.name)[model]):
            hunt = Hunt(
                frame,
                study.of_rows(model, (metric, *CONTEXT)),
                columns_searched,
                bins,
                _TOP,
                settings,
            )
            searched[model] = hunt.run()
            tables[f"worst segments of {study.names[model]}"] = frame.host.frame(
                hunt.columns(searched[model])
            )
    if study.best not in searched:
        return

    name = glossary.name(metric)
    yield tag("h3" if study.by else "h2", "Unusually bad for their size")
    contrast = "The list above favours large segments. " if study.by else ""
    clusters = f" in {FEWEST_UNITS} independent units" if study.plan.cluster else ""
    test = "These were not tested, so small differences may be chance."
    if is_tested:
        test = f"They are unlikely to be chance, {answer.assumption(study)}."
    model = words.short(study.names[study.best])
    yield note(
        f"{contrast}This one has the segments where the {name} of {model} is higher than in the "
        f"other rows, whatever their size. {test} A segment needs {_FEWEST_ROWS} rows{clusters} "
        "to be listed."
    )
    records = searched[study.best]
    if not records:
        yield tag("p", "No segment with enough rows stands out.")
        return
    scale, title = 100 if study.options.percent else 1, words.title(metric)
    columns = [
        (title, [score_cell(study, metric, r[metric.name]) for r in records]),
        (
            f"{title} elsewhere",
            [score_cell(study, metric, r[f"{metric.name}_rest"]) for r in records],
        ),
        ("share of error", [words.share(r["error_share"] / scale) for r in records]),
        ("share of rows", [words.share(r["row_share"] / scale) for r in records]),
        ("mean actual", [words.number(r["mean_actual"]) for r in records]),
    ]
    yield markup.table("segment", [record["segment"] for record in records], columns)
    if not is_tested and len(records) == _TOP:
        yield note(f"The list stops at {_TOP}.")
    elif is_tested and records[0]["n_left_out"]:
        yield note(f"{records[0]['n_left_out']:,} more findings are not listed.")


def _metric(study: Study) -> Metric:
    """One that does not grow with the size of the actuals."""
    ranking = study.ranking
    is_relative = ranking.unit in ("ratio", "none") and ranking.direction == "minimize"
    return ranking if is_relative and can_search(ranking) else CATALOGUE["wape"]
