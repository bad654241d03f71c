"""Gives each scored row the scales of its own series, as they stood at its cutoff."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from frame_metrics import statistics as stat
from frame_metrics.binding import Model, Pairs
from frame_metrics.cells import Cells
from frame_metrics.engines.in_memory import MemoryRows, microseconds
from frame_metrics.history.timeline import Timeline
from frame_metrics.hosts import open_source
from frame_metrics.source import Key, Keys, Rows, Source, TimeKind, union
from frame_metrics.terms import Term, any_of, isnan

if TYPE_CHECKING:
    from frame_metrics.request import Options


class _Clock(NamedTuple):
    """The scored rows' times, or their cutoffs."""

    key: Key
    term: Term
    kind: TimeKind


def scales_of_rows(source: Source, options: Options, models: Sequence[Model]) -> Pairs:
    history = options.history
    if history is None or not options.is_scaled:
        return ()
    open_source(history.train).number("History", options.actual)
    series = source.keys("History series, in the scored frame", history.series)

    def clock_of(argument: str, label: Hashable) -> _Clock:
        return _Clock(source.keys(argument, label)[0], *source.time(argument, label))

    clock = None
    if history.cutoff is not None:
        clock = clock_of("cutoff", history.cutoff)
    elif history.time is not None and source.has(history.time) and not history.in_sample:
        clock = clock_of("time", history.time)
    return _attach(source, series, clock, options, models, lambda: history.timeline(options.actual))


def scales_of_sums(
    rows: MemoryRows, grain: Keys, options: Options, models: Sequence[Model]
) -> Pairs:
    history = options.history
    if history is None or not options.is_scaled:
        return ()

    def key_named(argument: str, label: Hashable) -> Key:
        named = [key for key in grain if key.name == label]
        if len(named) != 1:
            raise ValueError(
                f"sum_to: the history is summed as the rows are, so History needs its {argument} "
                f"({label!r}) among the keys of sum_to, once."
            )
        return named[0]

    if history.time is None:
        raise ValueError("sum_to: the history is summed by its times, so History needs time.")
    time = key_named("time", history.time)
    key = time if history.cutoff is None else key_named("cutoff", history.cutoff)
    series = tuple(other for other in grain if other not in (time, key))
    train = open_source(history.train)
    train.number("History", options.actual)
    for other in (*series, time):
        if hasattr(other.spec, "to_numpy"):
            raise TypeError(
                f"sum_to: the key {other.name!r} is a Series, which cannot be applied to the "
                "history. Make it a column of both frames."
            )
        train.keys("History, summed to the level's keys and sum_to", other.spec)
    column = rows.key_column(key)
    kind = rows.host.time_kind("sum_to", key.name, column)
    clock = _Clock(key, rows.add_column(microseconds(rows.host.times(column))), kind)
    return _attach(
        rows, series, None if history.in_sample and key is time else clock, options, models,
        lambda: history.timeline(options.actual, (*series, time)),
    )  # fmt: skip


def _attach(
    rows: Rows,
    series: Keys,
    clock: _Clock | None,
    options: Options,
    models: Sequence[Model],
    read_timeline: Callable[[], Timeline],
) -> Pairs:
    history = options.history
    assert history is not None
    needed = dict.fromkeys(term for metric in options.metrics for term in metric.history_terms)
    keys, statistics = series, []
    if clock is not None:
        scope = ~isnan(clock.term) & any_of(model.scored for model in models)
        statistics = [stat.max_of(-clock.term, scope)]
        keys = series if history.cutoff is None else union(series, (clock.key,))
    cells = rows.reduce(keys, statistics)
    values = {term.value: np.full(cells.size, np.nan) for term in needed}
    if cells[stat.ROWS].any():  # A lazy frame's dry run must not read the history.
        timeline = read_timeline()
        own = Cells(cells.host, {key: cells.keys[key] for key in series}, cells.size)
        found = own.positions_in(timeline.series)
        matched = np.flatnonzero(found >= 0)
        if not len(matched) or not timeline.starts[-1]:
            raise ValueError(_no_match(own, timeline))
        found, ends = found[matched], timeline.starts[found[matched] + 1]
        if clock is not None:
            if clock.kind != timeline.kind:
                raise TypeError(
                    f"History's times are {timeline.kind}, but column {clock.key.name!r} of the "
                    f"scored frame holds {clock.kind}. Convert one to match the other."
                )
            earliest = -cells[statistics[0]][matched]
            if history.cutoff is not None:
                ends = timeline.ends_at(found, np.where(earliest < np.inf, earliest, np.nan))
            elif len(leaks := np.flatnonzero(timeline.times(ends - 1) >= earliest)):
                raise ValueError(_leak(own.describe(int(matched[leaks[0]])), len(leaks)))
        for name, column in values.items():
            column[matched] = timeline.baseline(
                name, found, ends, history.season, history.skip_leading_zeros
            )
    return tuple((term, rows.lookup(cells, values[term.value])) for term in needed)


def _no_match(scored: Cells, timeline: Timeline) -> str:
    if not timeline.starts[-1]:
        return "History has no rows. Pass the training data."
    return (
        f"History matches no series of the scored frame: it has {timeline.series.describe(0)}, "
        f"and the frame has {scored.describe(0)}. Give the keys the same values and type."
    )


def _leak(example: str, series: int) -> str:
    which = f" in {series:,} series, such as {example}" if example else ""
    return (
        f"History reaches into the scored frame's times{which}, so the scale would see the values "
        "being scored. End the history earlier, pass cutoff= for a backtest, or pass "
        "in_sample=True if you mean to score the training period."
    )
