"""This module holds a history's checked settings, and reads the training frame into order."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from frame_metrics._backends.frame import LocalFrame
from frame_metrics._backends.opening import open_local
from frame_metrics._checks import is_array, is_label
from frame_metrics._engines.rows import MemoryRows
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.statistics import ROWS
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.calendars import Duration
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Key, Keys
from frame_metrics._groups.matching import GroupIndex, typed_keys
from frame_metrics._groups.threads import on_blocks
from frame_metrics._history.scales import Scales
from frame_metrics._history.seasons import with_zeros
from frame_metrics._history.timeline import Timeline
from frame_metrics._messages import ColumnNotFoundError
from frame_metrics._typing import Array, Holes, ValueSpec


@dataclass(eq=False)
class SortedHistory:
    """A sorted history is the training frame once it has been read and put in order."""

    spec: HistorySpec
    timeline: Timeline
    series: GroupStats
    series_index: GroupIndex
    # The time up to which zeros have been filled in, and the scales of the filled timeline.
    _filled: tuple[float, Scales] | None = None

    def scales(self, cutoffs: Array | None) -> Scales:
        """Returns the series' scales, with any absent zeros filled in up to these cutoffs."""
        spec, timeline, until = self.spec, self.timeline, -np.inf
        if spec.holes == "zero":
            until = timeline.last_times.max()
            until = until if cutoffs is None else cutoffs[cutoffs < np.inf].max(initial=until)
        if (filled := self._filled) is None or filled[0] < until:
            if spec.holes == "zero":
                timeline = with_zeros(timeline, spec.season, until)
            self._filled = filled = until, spec.scales(timeline)
        return filled[1]


@dataclass(eq=False)
class HistorySpec:
    """A history spec holds the checked arguments of a `History`, and keeps what it has read."""

    train: Any
    series: list[Hashable]
    time: Hashable | None
    season: int | Duration | None
    cutoff: Hashable | None
    holes: Holes
    in_sample: bool
    skip_leading_zeros: bool
    # The histories read so far, by the labels of the actual and the price.
    _read: dict[Hashable, SortedHistory] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_read": {}}

    def open(self) -> LocalFrame:
        return open_local(self.train, "History", "train")

    def values(self, frame: LocalFrame, actual: ValueSpec, price: ValueSpec) -> Term:
        """Returns the term of the training frame's actuals, priced as the scored ones are."""
        for argument, spec in (("actual", actual), ("price", price)):
            if is_array(spec):
                raise TypeError(
                    f"{argument}: a {type(spec).__name__} has no values for the history. Make it "
                    "a column of both frames, and pass its name."
                )
        values = frame.number("History", actual)
        if price is None:
            return values
        try:
            return frame.number("History", price) * values
        except ColumnNotFoundError as error:
            raise ColumnNotFoundError(
                f"price: errors in money need a scale in money, so the history needs the price "
                f"too. Join it onto the training frame. {error}"
            ) from None

    def scales(self, timeline: Timeline) -> Scales:
        return Scales(timeline, self.season, self.holes, self.skip_leading_zeros)

    def read(self, actual: ValueSpec, price: ValueSpec) -> SortedHistory:
        """Returns the sorted history, which is cached if the actual and any price are labels."""
        if not (is_label(actual) and is_label(price)):
            return self._read_anew(actual, price)
        if (actual, price) not in self._read:
            self._read[actual, price] = self._read_anew(actual, price)
        return self._read[actual, price]

    def _read_anew(self, actual: ValueSpec, price: ValueSpec) -> SortedHistory:
        frame = self.open()
        values = self.values(frame, actual, price)
        keys = frame.keys("History series", self.series)
        time = None if self.time is None else frame.keys("History time", [self.time])[0]
        rows = frame.load()
        if price is not None:
            [prices] = rows.evaluate([frame.number("History", price)])
            if bad := np.count_nonzero((prices < 0) | (prices == np.inf)):
                raise ValueError(
                    f"price: the history has {bad:,} negative or infinite prices. Correct them, "
                    "or set them to null to leave those rows out."
                )
        if values.op is Op.COLUMN:
            column = rows.store.read(frame.field_of(values))
        else:
            column = rows.backend.column(rows.evaluate([values])[0])
        times = None if time is None else rows.store.key_column(time)
        timeline, series = _in_order(rows, keys, time, Timeline(rows.backend, column, times))
        index = GroupIndex(typed_keys(series), series.size)
        return SortedHistory(self, timeline, series, index)


def _in_order(
    rows: MemoryRows, keys: Keys, time: Key | None, unordered: Timeline
) -> tuple[Timeline, GroupStats]:
    """Returns the timeline in order, and its series' keys. Rows already in order are not sorted."""
    grouping = rows.grouping(keys)
    if grouping.starts is not None and grouping.rows:
        ids = grouping.ids()
        timeline = unordered.ordered(np.append(grouping.starts, grouping.rows))
        if np.bincount(ids).max() == 1 and (time is None or timeline.is_rising()):
            labels = (own.read(rows.backend) for own in grouping.labels(ids))
            return timeline, GroupStats(
                rows.backend, dict(zip(keys, labels, strict=True)), len(ids)
            )
    series = rows.reduce(keys, [])
    starts = np.append(0, series[ROWS].cumsum()).astype(np.intp)
    if time is not None:
        return unordered.ordered(starts, _by_series_and_time(rows, keys, time)), series
    ids = grouping.row_ids(slice(0, grouping.rows)) if grouping.rows else starts[:0]
    return unordered.ordered(starts, ids.argsort(kind="stable")), series


def _by_series_and_time(rows: MemoryRows, series: Keys, time: Key) -> Array:
    """Returns the order that sorts the rows, and raises for a missing or duplicate time.

    Group ids sort as their keys do, so storing each row's position at its group id sorts the rows.
    """
    keys, size, times = (*series, time), rows.store.size, rows.store.key_column(time)
    grouping = rows.grouping(keys)
    order = np.full(grouping.size, -1, np.min_scalar_type(-size - 1))

    def place(block: slice) -> None:
        if np.isnan(rows.backend.times(times[block])).any():
            raise ValueError(
                f"History time: column {time.name!r} has missing values, so those rows have no "
                "place in their series. Fill the times or drop the rows."
            )
        order[grouping.row_ids(block)] = np.arange(block.start, block.stop)

    on_blocks(size, place)
    if order.min(initial=0) < 0:
        order = order[order >= 0]
    if len(order) < size:
        stats = rows.reduce(keys, [])
        raise ValueError(
            f"History has duplicate times in a series, such as "
            f"{stats.describe(int(stats[ROWS].argmax()))}. Pass every column that tells series "
            "apart as series=, or sum the duplicates."
        )
    return order
