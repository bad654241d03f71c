"""This module finds the even steps that a history's times lie on, and the holes among them.

One grid serves all the series: a part that sold on three days shows nothing of its own frequency.
"""

from dataclasses import dataclass, replace

import numpy as np

from frame_metrics._groups.calendars import (
    DAY,
    HOUR,
    MEAN_MONTH,
    WEEK,
    Duration,
    add_months,
    are_monthly,
    whole_months,
)
from frame_metrics._groups.columns import ranges
from frame_metrics._history.timeline import Gaps, Timeline, lengths_between
from frame_metrics._typing import Array

MOST_FILLED_ROWS = 500_000_000
# Times such as tenths or twelfths are rounded, in float32 by about this share of a step.
_FRACTION_SLACK = 3e-3
# If every gap is over this many common steps, that step is only the clock's resolution.
_FINEST_STEP = 12
# A step is believed only if the rows would lie on it by chance no more often than this.
_MOST_CHANCE = 0.025


@dataclass(frozen=True)
class Grid:
    """A grid is the step in time that a history's rows lie on. A longer gap is a hole."""

    gaps: Gaps
    # In microseconds, or in the times' own unit if they are numbers.
    step: float
    # Whether steps are measured on the local clock, and not in UTC.
    is_local: bool = False
    # How many months a step is, if it is in months.
    months: int = 0
    # False for times that are only about evenly spaced, such as the 1st and the 15th.
    is_exact: bool = True

    def steps_in(self, lengths: Array) -> Array:
        """Returns how many steps each length of time is, and at least 1."""
        return np.asarray(np.round(lengths / self.step).clip(1), np.int64)

    def first_hole(self) -> int | None:
        """Returns the position of a row that a hole follows, or None if there is no hole."""
        holes = self.gaps.examples[self.steps_in(self.gaps.lengths) > 1]
        return int(holes.min()) if len(holes) else None

    def steps_to_next(self, timeline: Timeline, chunk: slice, starts: Array) -> Array:
        """Returns the steps from each row of a chunk to the next, and 1 for a series' last row."""
        times = timeline.times_at(chunk, self.is_local)
        steps = np.append(self.steps_in(lengths_between(times[:-1], times[1:])), 1)
        steps[starts[1:] - 1] = 1
        return steps

    def divided_by(self, season: Duration) -> Grid:
        """Returns the finer grid that a season shows by dividing the step, or else this grid."""
        divides = self.step % season.length == 0 and not self.months
        if season.months:
            divides = self.months > 0 and self.months % season.months == 0
        if not (divides and self.is_exact):
            return self
        return replace(self, step=season.length, months=season.months)

    def whole_steps(self, season: Duration) -> int | None:
        """Returns how many steps the season is, or None if that is not a whole number."""
        if bool(season.months) != bool(self.months) or not self.is_exact:
            return None
        steps = season.length / self.step
        slack = 1e-9 if self.step.is_integer() else _FRACTION_SLACK
        return round(steps) if abs(steps - round(steps)) <= slack * steps else None


def find_grid(timeline: Timeline, season: int | Duration | None) -> Grid | None:
    """Returns the grid that the timeline's rows lie on, or None if no series has two rows."""
    if not len(timeline.gaps.lengths):
        return None
    grid = _of_fixed_steps(timeline.gaps)
    if timeline.kind == "numbers":
        return grid
    local = timeline.local_gaps
    if local.lengths[0] > 0:
        on_clock = replace(_of_fixed_steps(local), is_local=True)
        # Across a change to daylight saving, days are even on the clock and hours are not.
        if on_clock.is_exact and (on_clock.step > grid.step or on_clock.step % DAY == 0):
            grid = on_clock

    if not (months := whole_months(local.lengths)).all():
        return grid
    if grid.is_exact and grid.step == local.lengths[0]:
        # Steps that are all alike, such as 28 or 30 days, only look like months.
        is_fixed_season = isinstance(season, Duration) and not season.months
        if is_fixed_season or abs(grid.step - months[0] * MEAN_MONTH) > 1.5 * DAY:
            return grid
    every = int(np.gcd.reduce(months))
    return Grid(local, every * MEAN_MONTH, is_local=True, months=every)


def _of_fixed_steps(gaps: Gaps) -> Grid:
    """Returns the grid of the longest step that divides every gap.

    Gaps that are nearly equal but share only a tiny step give an inexact grid instead.
    """
    lengths = gaps.lengths
    shortest, longest = float(lengths[0]), float(lengths[-1])
    if (lengths == lengths.round()).all() and longest < 2**62:
        step = float(np.gcd.reduce(lengths.astype(np.int64)))
    else:
        steps = (shortest / parts for parts in range(1, _FINEST_STEP + 1))
        step = next((step for step in steps if _divides(step, lengths)), shortest / 1e6)
    if shortest > _FINEST_STEP * step and longest < 1.5 * shortest:
        return Grid(gaps, (shortest + longest) / 2, is_exact=False)
    return Grid(gaps, step)


def _divides(step: float, lengths: Array) -> bool:
    return np.allclose(lengths / step, (lengths / step).round(), rtol=_FRACTION_SLACK, atol=0)


def grid_of_sales(timeline: Timeline, season: int | Duration | None) -> Grid | None:
    """Returns the grid to fill with zeros, for a history in which most times may have no row.

    Sales on the 2nd, 4th and 6th do not show that a row stands for two days. So a step longer than
    the times' own unit counts only if the rows are too many to lie on it by chance.
    """
    grid, n_gaps = find_grid(timeline, season), timeline.size - len(timeline.starts) + 1
    if grid is not None and isinstance(season, Duration):
        grid = grid.divided_by(season)
    if grid is not None and not (grid.is_exact and (grid.months or grid.step.is_integer())):
        return grid
    if timeline.kind == "numbers":
        units = [Grid(timeline.gaps, 1.0)]
    else:
        units = [Grid(timeline.local_gaps, DAY, is_local=True), Grid(timeline.gaps, HOUR)]
        if (grid is None or grid.months) and _is_monthly(timeline):
            units.insert(0, Grid(timeline.local_gaps, MEAN_MONTH, is_local=True, months=1))
    if grid is None:
        return units[0]
    if grid.months and not units[0].months:
        return next((unit for unit in units if not (unit.gaps.lengths % unit.step).any()), grid)
    unit = (
        units[0]
        if grid.months
        else next((own for own in units if not own.months and grid.step % own.step == 0), grid)
    )
    # Any one gap is a multiple of itself, so it is evidence only for a step that calendars have.
    is_usual = grid.months in (3, 12) or (grid.step == WEEK and timeline.kind != "numbers")
    chance = (unit.step / grid.step) ** (n_gaps if is_usual else n_gaps - 1)
    return grid if chance <= _MOST_CHANCE else unit


def _is_monthly(timeline: Timeline) -> bool:
    """Tells whether some series shows that its rows stand for months."""
    times, lengths = timeline.times_at(slice(0, timeline.size), True), np.diff(timeline.starts)
    if lengths.max() > 1:
        series = np.arange(len(lengths)).repeat(lengths)
        return bool((are_monthly(times, series, len(lengths)) & (lengths > 1)).any())
    days = times.astype("M8[D]")
    return any((day.astype("M8[M]") == day).all() for day in (days, days + np.timedelta64(1, "D")))


def fill_holes(timeline: Timeline, grid: Grid, until: float) -> Timeline:
    """Returns the timeline with a 0 at each absent time, from a series' first row to `until`."""
    steps = np.concatenate([grid.steps_to_next(timeline, *chunk) for chunk in timeline.chunks()])
    steps[timeline.starts[1:] - 1] += np.ceil((until - timeline.last_times) / grid.step).astype(int)
    positions = np.append(0, steps.cumsum())
    if positions[-1] == timeline.size:
        return timeline
    is_uneven = len(grid.gaps.lengths) and grid.gaps.lengths[0] > _FINEST_STEP * grid.step
    is_uneven = is_uneven and grid.step < (1 if timeline.kind == "numbers" else HOUR)
    if is_uneven or positions[-1] > MOST_FILLED_ROWS:
        raise ValueError(
            f"History: holes='zero' would make {positions[-1]:,} rows of {timeline.size:,}, as the "
            "times are not on one even grid, or a cutoff is far off. Round the times to the period "
            f"that a row stands for, and sum the rows in each. The limit is {MOST_FILLED_ROWS:,} "
            "rows."
        )
    everything, given = slice(0, timeline.size), positions[:-1]
    values = np.zeros(positions[-1])
    values[given] = timeline.values_at(everything)

    times = timeline.times_at(everything, grid.is_local).repeat(steps)
    ahead = ranges(np.zeros_like(steps), steps)
    backend = timeline.backend
    if timeline.kind == "numbers":
        column = backend.column(times + ahead * grid.step)
    else:
        if grid.months:
            times = add_months(times, ahead * grid.months, keep_month_ends=True)
        else:
            times = times + (ahead * grid.step).astype("m8[us]")
        column = backend.from_times(
            times.astype(np.promote_types(times.dtype, "M8[us]")), timeline.times, grid.is_local
        )
    return Timeline(backend, backend.column(values), column, positions[timeline.starts])
