"""Says in words what the scores leave out, from the counts in the table."""

from frame_metrics.reporting.study import Sheet, Study, metric_title


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def left_out(study: Study, overall: Sheet) -> list[str]:
    """A sentence that holds for every model is said once."""
    by_model = [_for_model(study, overall, row) for row in range(overall.rows)]
    shared = [sentence for sentence in by_model[0] if all(sentence in own for own in by_model)]
    named = [
        f"{model}: {sentence}"
        for model, own in zip(study.models, by_model, strict=True)
        for sentence in own
        if sentence not in shared
    ]
    return shared + named or ["Nothing: every score uses every row."]


def _for_model(study: Study, overall: Sheet, row: int) -> list[str]:
    def count(name: str) -> int:
        return int(overall.numbers(name)[row]) if name in overall.names else 0

    options, sentences = study.options, []
    n, missing, zeros, unscaled = map(count, ("n", "n_missing", "n_zero", "n_unscaled"))
    unit, rows = ("rows", n) if options["sum_to"] is None else ("sums", count("n_rows"))
    if missing:
        what = (
            "actual or prediction" if options["weights"] is None else "actual, prediction or weight"
        )
        effect = "Every score leaves out"
        if options["missing"] == "propagate":
            effect = "Scores are undefined wherever they would include"
        whose = " for some model" * (options["missing"] == "common")
        sentences.append(
            f"{effect} {missing:,} of {rows + missing:,} rows whose {what} is missing{whose}."
        )

    if zeros and (dividing := [metric_title(m) for m in study.metrics if m.follows_zeros]):
        s = "s" * (len(dividing) == 1)
        effect = {
            "omit": f"leave{s} out",
            "propagate": f"turn{s} infinite or undefined on",
            "epsilon": f"divide{s} by 2.2e-16 on",
        }[options["zeros"]]
        others = "; WAPE uses them all" * any(m.name == "wape" for m in study.metrics)
        sentences.append(
            f"{listed(dividing)} {effect} {zeros:,} of {n:,} {unit} whose actual is zero{others}."
        )

    if unscaled:
        scaled = [metric_title(m) for m in study.metrics if m.needs_history]
        sentences.append(
            f"{listed(scaled)} leave{'s' * (len(scaled) == 1)} out {unscaled:,} of {n:,} {unit} "
            "whose series is flat, too short or absent in the history."
        )
    if options["average_over"] is not None:
        units = (f"{count(f'{m.name}_units'):,} for {metric_title(m)}" for m in study.metrics)
        sentences.append(
            f"Scores are averages over the units where they are defined: {listed(list(units))}."
        )
    return sentences
