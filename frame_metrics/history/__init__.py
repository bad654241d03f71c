"""The training data that scaled metrics are measured against."""

from collections.abc import Hashable
from typing import Any

from frame_metrics.history.seasons import Duration, read_season
from frame_metrics.history.timeline import Timeline
from frame_metrics.hosts import open_local
from frame_metrics.metric import Metric
from frame_metrics.ops import history_mean
from frame_metrics.problems import check_flag, check_label
from frame_metrics.source import Keys, as_list


class History:
    """Training data for mase, rmsse, nmse and nmae.

    It is read once, on first use, and then serves any number of calls. Make a new one after
    changing the frame.

    Args:
        train: A pandas or polars frame with the `actual` column, in any row order. Of a
            LazyFrame, the columns that are needed are collected.
        series: The column or columns that tell series apart, in both frames. None means one
            series. It is independent of `by`.
        time: The column of dates, datetimes or numbers that orders each series.
        season: The lag of the naive forecast. An integer counts rows. A duration pairs rows by
            their times: `"7d"`, `"1y"`, or a count of ms, s, m, h, w, mo or q; for times that
            are numbers, `"12i"`.
        cutoff: For backtests, a column of the scored frame. Each row sees only the history up
            to and including its cutoff.
        in_sample: Allow a history that reaches into the scored frame's times.
        skip_leading_zeros: Start each series at its first value that is not zero, as M5 does.

    Examples:
        >>> import pandas as pd
        >>> history = History(pd.DataFrame({"t": [1, 2, 3], "y": [1, 2, 3]}), time="t", season=1)
        >>> test = pd.DataFrame({"t": [4], "y": [10], "yhat": [8]})
        >>> test.metrics.regr_eval("y", "yhat", metrics="mase", history=history)
           n  n_missing  n_zero  n_unscaled  mase
        0  1          0       0           0   2.0
    """

    def __init__(
        self,
        train: Any,
        series: Hashable | list[Any] | None = None,
        time: Hashable | None = None,
        season: int | str | None = None,
        cutoff: Hashable | None = None,
        *,
        in_sample: bool = False,
        skip_leading_zeros: bool = False,
    ) -> None:
        source = open_local(train, "History", "train")
        check_flag("in_sample", in_sample)
        check_flag("skip_leading_zeros", skip_leading_zeros)
        self.train, self.time, self.cutoff = train, time, check_label("cutoff", cutoff)
        self.series = [check_label("series", label) for label in as_list(series)]
        self.in_sample, self.skip_leading_zeros = in_sample, skip_leading_zeros
        source.keys("History series", self.series)
        self.season: int | Duration | None = None
        if time is not None:
            kind = source.time("History time", time)[1]
            self.season = None if season is None else read_season(season, kind)
        elif season is not None or cutoff is not None:
            raise ValueError("History: season and cutoff need time, the column that orders rows.")
        self._timelines: dict[Hashable, Timeline] = {}

    def check_serves(self, metric: Metric) -> None:
        if self.season is None and any(term is not history_mean for term in metric.history_terms):
            raise ValueError(
                f"{metric.name} is scaled by a naive forecast, so History needs time and season. "
                "season=1 compares each value with the one before."
            )

    def timeline(self, actual: Hashable, summed_to: Keys = ()) -> Timeline:
        """The history in order: as it is, or summed to these keys, of which the last is time."""
        specs = [key.spec for key in summed_to]
        # An expression or Grouper is known by its identity, and the Timeline keeps it alive.
        name = actual, *(spec if isinstance(spec, str) else id(spec) for spec in specs)
        if name not in self._timelines:
            source = open_local(self.train, "History", "train")
            if specs:
                if self.series:
                    self.timeline(actual)  # Summing would hide a duplicated row.
                self._timelines[name] = Timeline.of_sums(source, actual, specs)
            else:
                source = source.load([actual, *self.series, *as_list(self.time)])
                self._timelines[name] = Timeline.of_rows(source, actual, self.series, self.time)
        return self._timelines[name]
