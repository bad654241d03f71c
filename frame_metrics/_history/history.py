"""This module has the public `History`, which checks its arguments and reads no rows."""

from collections.abc import Hashable
from typing import Any

from frame_metrics._backends.opening import open_local
from frame_metrics._checks import check_choice, check_count, check_flag, check_label
from frame_metrics._groups.calendars import Duration, read_duration
from frame_metrics._groups.keys import as_list
from frame_metrics._history.training import HistorySpec
from frame_metrics._typing import Holes, PandasOrPolars


class History:
    """A history is the training data for the scaled metrics, such as mase, rmsse, nmse and nmae.

    It is read once, on first use, and then serves any number of calls. Make a new one after
    changing the frame.

    Args:
        train: A pandas or polars frame with the `actual` column, in any row order. Of a
            LazyFrame, the columns that are needed are collected.
        series: The column or columns that tell series apart, in both frames. None means one
            series. It is independent of `by`, and is the default `cluster`.
        time: The column of dates, datetimes or numbers that orders each series.
        season: The lag of the naive forecast. An integer counts rows or, under `sum_to`, sums. A
            duration pairs rows by their times: `"7d"`, `"1y"`, or a count of ms, s, m, h, w, mo
            or q; for times that are numbers, `"12i"`.
        cutoff: For backtests, a column of the scored frame. Each row sees only the history up
            to and including its cutoff.
        holes: What an absent time after a series' first row means. `"zero"`: its value is 0, as
            in a table of sales, up to the cutoff or else the history's last time. `"ignore"`:
            an integer season counts the rows that are there, and a duration skips the rows that
            have no partner. By default, holes that would change the scale are an error.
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
        train: PandasOrPolars,
        series: Hashable | list[Any] | None = None,
        time: Hashable | None = None,
        season: int | str | None = None,
        cutoff: Hashable | None = None,
        *,
        holes: Holes = "raise",
        in_sample: bool = False,
        skip_leading_zeros: bool = False,
    ) -> None:
        frame = open_local(train, "History", "train")
        check_choice("holes", holes, Holes)
        check_flag("in_sample", in_sample)
        check_flag("skip_leading_zeros", skip_leading_zeros)
        labels = [check_label("series", label) for label in as_list(series)]
        frame.keys("History series", labels)
        lag: int | Duration | None = None
        if time is not None:
            field = frame.field("History time", check_label("time", time))
            kind = frame.time_kind("History time", field)
            if isinstance(season, str):
                lag = read_duration("season", season)
                lag.check_suits("season", kind)
            elif season is not None:
                lag = check_count("season", season)
        elif season is not None or cutoff is not None or holes == "zero":
            raise ValueError(
                "History: season, cutoff and holes need time, the column that orders rows."
            )
        self._spec = HistorySpec(
            train, labels, time, lag, check_label("cutoff", cutoff), holes, in_sample,
            skip_leading_zeros,
        )  # fmt: skip
