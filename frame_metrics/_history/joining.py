"""This module gives each scored row or sum its series' scales, as they stood at its cutoff."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from frame_metrics._backends.frame import Frame
from frame_metrics._checks import is_array
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.terms import Term, isnan
from frame_metrics._groups.bins import BinKey
from frame_metrics._groups.columns import microseconds
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import ColumnKey, FieldKey, Key, Keys, union
from frame_metrics._groups.matching import typed_keys
from frame_metrics._history.periods import Periods
from frame_metrics._history.scales import Scales
from frame_metrics._history.sums import SeriesSets, sum_series
from frame_metrics._history.training import HistorySpec, SortedHistory
from frame_metrics._typing import Array, TimeKind, ValueSpec


class TimeColumn(NamedTuple):
    """A time column holds the scored rows' cutoffs or times, as a key and as a term."""

    key: Key
    term: Term


@dataclass(frozen=True)
class HistoryJoin:
    """A history join says which columns of a scored frame match its rows to their history."""

    spec: HistorySpec
    actual: ValueSpec
    price: ValueSpec
    # The history terms that the metrics use, such as `naive_mae`.
    terms: tuple[Term, ...]
    series: Keys
    cutoff: TimeColumn | None
    # None if the scored frame has no times, or if `in_sample` lets the history reach them.
    time: TimeColumn | None
    # Under `sum_to`, the key that groups the times.
    period: FieldKey | None

    def history(self) -> SortedHistory:
        return self.spec.read(self.actual, self.price)


def join_history(
    spec: HistorySpec,
    frame: Frame,
    actual: ValueSpec,
    price: ValueSpec,
    terms: tuple[Term, ...],
    in_every_sum: Keys | None,
) -> HistoryJoin:
    """Returns the join of a frame to its history. It checks their columns, and reads no rows.

    `in_every_sum` has the keys that every sum is grouped by, and is None without `sum_to`.
    """
    train = spec.open()
    spec.values(train, actual, price)
    series = frame.keys("History series, in the scored frame", spec.series)
    kind = "numbers" if spec.time is None else train.time_kind("", train.field("", spec.time))
    cutoff = time = period = None
    if in_every_sum is not None:
        if spec.time is None:
            raise ValueError("sum_to: the history is summed by its times, so History needs time.")
        period = _in_sums("time", spec.time, in_every_sum)
        if is_array(period.spec):
            raise TypeError(
                f"sum_to: the key {period.name!r} is a {type(period.spec).__name__}, which cannot "
                "be applied to the history. Make it a column of both frames."
            )
        train.keys("History, summed as sum_to asks", [period.spec])
    if spec.cutoff is not None:
        [key] = frame.keys("cutoff", [spec.cutoff])
        if in_every_sum is not None and key not in in_every_sum:
            _in_sums("cutoff", spec.cutoff, ())
        cutoff = _time_column(frame, "cutoff", key, kind)
    if spec.time is not None and frame.has(spec.time) and not spec.in_sample:
        time = _time_column(frame, "time", frame.keys("time", [spec.time])[0], kind)
    return HistoryJoin(spec, actual, price, terms, series, cutoff, time, period)


def _in_sums(argument: str, label: Hashable, keys: Keys) -> FieldKey:
    """Returns the key that groups by this column or by bins of it, and raises if none does."""
    for key in keys:
        if isinstance(key, ColumnKey | BinKey) and key.field.name == label:
            return key
    raise ValueError(
        f"sum_to: the history is summed as the rows are, so History needs its {argument} "
        f"({label!r}) among the keys of sum_to."
    )


def _time_column(frame: Frame, argument: str, key: FieldKey, kind: TimeKind) -> TimeColumn:
    if key.field.on_session_clock and kind == "dates":
        return TimeColumn(key, frame.time(argument, key.field, "local"))
    if (own := frame.time_kind(argument, key.field)) != kind:
        raise TypeError(
            f"History's times are {kind}, but column {key.name!r} of the scored frame holds "
            f"{own}. Convert one to match the other."
        )
    return TimeColumn(key, frame.time(argument, key.field))


def scales_of_rows(join: HistoryJoin, rows: Rows, scored: Term) -> dict[Term, Term]:
    """Returns, for each history term, a term that gives each row its series' value.

    `scored` holds on the rows that any model scores.
    """
    keys = join.series if join.cutoff is None else union(join.series, (join.cutoff.key,))
    earliest = [
        None if column is None else -stat.max_of(-column.term, ~isnan(column.term) & scored)
        for column in (join.cutoff, join.time)
    ]
    stats = rows.reduce(keys, stat.statistics_in(t for t in earliest if t is not None))
    if not stats[stat.ROWS].any():
        return {term: rows.lookup(stats, np.full(stats.size, np.nan)) for term in join.terms}
    history = join.history()
    cutoffs, times = (None if term is None else stats[term] for term in earliest)
    series = _find_series(join, history, rows, stats)
    values = _scales(
        join,
        history.scales(cutoffs),
        None if join.spec.holes != "zero" else history.timeline.last_times,
        series,
        cutoffs,
        times,
        lambda group: rows.describe(stats, group),
    )
    return {term: rows.lookup(stats, values[term]) for term in join.terms}


def scales_of_sums(
    join: HistoryJoin, rows: Rows, sums: GroupStats, members: GroupStats, counts: Sequence[Term]
) -> list[dict[Term, Array]]:
    """Returns, for each model, the value of each history term in each sum.

    `members` splits the sums by series, and `counts` has each model's count of scored rows.
    """
    assert join.period is not None
    sets, numbers = SeriesSets(), []
    if members.size:
        history = join.history()
        series = _find_series(join, history, rows, members)
        _, owner = members.parents(tuple(sums.keys))
        for count in counts:
            is_in = (members[count] > 0) & (series >= 0)
            numbers.append(sets.number(owner.group[is_in], series[is_in], sums.size))
    if not sets.members():
        return [{term: np.full(sums.size, np.nan) for term in join.terms} for _ in counts]

    def times_of(key: Key) -> Array:
        is_zoned = history.timeline.kind == "zoned times" and key not in rows.computed
        column = sums.keys[key] if is_zoned else rows.labels(key, sums.keys[key])
        return np.tile(microseconds(rows.backend.times(column)), len(counts))

    cutoffs = None if join.cutoff is None else times_of(join.cutoff.key)
    timeline, last_times = history.scales(cutoffs).timeline, None
    periods = Periods(timeline, join.spec.time, join.period.spec)
    if join.spec.holes == "zero":
        last_times = np.array([history.timeline.last_times[own].max() for own in sets.members()])
    values = _scales(
        join,
        join.spec.scales(sum_series(timeline, sets.members(), periods)),
        last_times,
        np.concatenate(numbers),
        cutoffs,
        None if join.time is None else times_of(join.period),
        lambda group: rows.describe(sums, group % sums.size),
    )
    by_model = {term: values[term].reshape(len(counts), -1) for term in join.terms}
    return [{term: by_model[term][i] for term in join.terms} for i in range(len(counts))]


def _find_series(join: HistoryJoin, history: SortedHistory, rows: Rows, stats: GroupStats) -> Array:
    """Returns the position of each group's series in the history, or -1 if it is not there."""
    if not history.timeline.size:
        raise ValueError("History has no rows. Pass the training data.")
    own = GroupStats(stats.backend, {key: stats.keys[key] for key in join.series}, stats.size)
    for key, theirs in zip(
        join.series, typed_keys(history.series.take(np.zeros(1, np.intp))), strict=True
    ):
        if theirs.kind == "dates":
            own.keys[key] = rows.labels(key, own.keys[key])
    found = history.series_index.find(typed_keys(own), own.size)
    if found.max() < 0:
        raise ValueError(
            f"History matches no series of the scored frame: it has {history.series.describe(0)}, "
            f"and the frame has {own.describe(0)}. Give the keys the same values and type."
        )
    return found


def _scales(
    join: HistoryJoin,
    scales: Scales,
    last_real_times: Array | None,
    series: Array,
    cutoffs: Array | None,
    times: Array | None,
    describe: Callable[[int], str],
) -> dict[Term, Array]:
    """Returns each history term's value for each entry of `series`, or NaN for an entry of -1.

    `cutoffs` and `times` have each entry's cutoff and first scored time. A history that reaches
    that time is an error. Where zeros were filled in, `last_real_times` has the time of each
    series' last real row.
    """
    timeline, matched = scales.timeline, np.flatnonzero(series >= 0)
    found = series[matched]
    ends = timeline.starts[found + 1]
    if cutoffs is not None:
        ends = timeline.ends_at(found, np.where(cutoffs < np.inf, cutoffs, np.nan)[matched])
    elif last_real_times is not None:
        ends = timeline.ends_at(
            found, np.full(len(found), join.history().timeline.last_times.max())
        )
        if times is not None:  # The zeros stop before the series' first scored time.
            first = np.full(len(last_real_times), np.inf)
            np.fmin.at(first, found, times[matched])
            before = timeline.ends_at(found, np.nextafter(first[found], -np.inf), by_label=True)
            ends = np.minimum(
                ends, np.maximum(before, timeline.ends_at(found, last_real_times[found]))
            )
    elif timeline.known_at is not None:
        ends -= np.isinf(timeline.known_at[ends - 1])  # A last period may never be complete.
    if times is not None:
        last_seen = microseconds(timeline.times_at((ends - 1).clip(0)))
        leaks = np.flatnonzero((last_seen >= times[matched]) & (ends > timeline.starts[found]))
        if len(leaks):
            example = describe(int(matched[leaks[0]]))
            where = f" in {len(np.unique(found[leaks])):,} series, such as {example}"
            fix = "End the history earlier, pass cutoff= for a backtest"
            if cutoffs is not None:
                fix = "Make each cutoff the last time before its forecasts"
            raise ValueError(
                f"History reaches into the scored frame's times{where if example else ''}, so the "
                f"scale would see the values being scored. {fix}, or pass in_sample=True if you "
                "mean to score the training period."
            )
    values = {term: np.full(len(series), np.nan) for term in join.terms}
    for term, own in values.items():
        own[matched] = scales.at(term, found, ends)
    return values
