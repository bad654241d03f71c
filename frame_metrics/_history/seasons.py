"""This module pairs each row with its partner, which is the row a season before it.

Where rows cannot be paired, the error says which `season` or `holes` would pair them.
"""

import numpy as np

from frame_metrics._groups.calendars import (
    DAY,
    Duration,
    add_months,
    calendar_code,
    of_length,
    whole_months,
)
from frame_metrics._groups.columns import microseconds
from frame_metrics._history.grid import Grid, fill_holes, find_grid, grid_of_sales
from frame_metrics._history.timeline import Timeline
from frame_metrics._typing import Array, Holes

# A duration may skip this share of the rows. More, and the pairs that are left are not typical.
_MOST_UNPAIRED = 0.1
_ZERO_ADVICE = "If an absent row means 0, as in a table of sales, pass holes='zero' to History."


def with_zeros(timeline: Timeline, season: int | Duration | None, until: float) -> Timeline:
    """Returns the timeline as `holes="zero"` reads it, up to the time `until` at least."""
    if (grid := grid_of_sales(timeline, season)) is None:
        return timeline
    if grid.first_hole() is not None:
        _refuse_calendar_codes(timeline, grid, season)
    return fill_holes(timeline, grid, until)


def pair(timeline: Timeline, season: int | Duration, holes: Holes) -> int | Array:
    """Returns how many rows back every row's partner is, if that lag is fixed.

    Otherwise it returns an array of each partner's position, with -1 for a row that has none.
    """
    if isinstance(season, int) and holes == "ignore":
        return season
    grid = find_grid(timeline, season)
    if grid is None:
        return 1
    hole = grid.first_hole()
    if hole is not None:
        _refuse_calendar_codes(timeline, grid, season)
    if isinstance(season, int):
        if hole is not None:
            raise ValueError(_about_hole(timeline, hole))
        return season

    steps = grid.whole_steps(season)
    is_within_days = not grid.months and DAY % grid.step == 0
    follows_clock = season.is_local and timeline.kind == "zoned times" and not grid.is_local
    if not grid.is_exact or (is_within_days and (season.months or follows_clock)):
        steps = None
    elif steps is None:
        raise ValueError(_between_steps(timeline, grid, season))
    elif hole is None:
        return steps
    partners, unpaired = _partners(timeline, grid, season, steps)
    if unpaired > _MOST_UNPAIRED and (holes != "ignore" or not grid.is_exact):
        raise ValueError(_about_unpaired(timeline, grid, season, unpaired))
    return partners


def _partners(
    timeline: Timeline, grid: Grid, season: Duration, steps: int | None
) -> tuple[Array, float]:
    """Returns each row's partner or -1, and the share of the rows due a partner that have none.

    A partner is `steps` back on the grid or, if `steps` is None, a season back on the calendar.
    """
    partners = np.full(timeline.size, -1)
    eligible = 0
    for chunk, starts in timeline.chunks():
        if steps is None:
            times = timeline.times_at(chunk, season.is_local)
            places, choices = microseconds(times), [microseconds(season.before(times))]
            if season.months:
                # In data stamped at each month's end, the 30th of April follows the 31st of March.
                ends = add_months(times, -season.months, keep_month_ends=True)
                choices.insert(0, microseconds(ends))
        else:
            places = np.append(0, grid.steps_to_next(timeline, chunk, starts)[:-1].cumsum())
            choices = [places - steps]
        first = starts.repeat(np.diff(starts, append=len(places)))
        if steps is None and season.months:
            # A monthly series among daily ones still pairs by month, whatever its days.
            choices.insert(0, _by_month(places, first, season.months))
        keys = first + 1j * places  # Complex numbers sort by real part, then by imaginary.
        order = keys.argsort(kind="stable")
        keys = keys[order]
        for wanted in (first + 1j * earlier for earlier in choices):  # The best choice is last.
            found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            is_there = keys[found] == wanted
            partners[chunk][is_there] = chunk.start + order[found[is_there]]
        eligible += int(np.count_nonzero(choices[-1] >= places[first]))
    return partners, 1 - np.count_nonzero(partners >= 0) / eligible if eligible else 0


def _by_month(times: Array, first: Array, months: int) -> Array:
    """Returns the time this many months before each row, as long as its series stays monthly."""
    gaps = np.append(0, whole_months(np.diff(times)))
    strays, month = (gaps == 0).cumsum(), gaps.cumsum()
    found = month.searchsorted(month - months, "right").clip(1) - 1
    is_paired = (strays == strays[first]) & (found >= first) & (month[found] == month - months)
    return np.asarray(np.where(is_paired, times[found], -np.inf))


def _distinct_times(timeline: Timeline) -> Array:
    parts = [np.unique(timeline.times_at(chunk, local=True)) for chunk, _ in timeline.chunks()]
    return np.unique(np.concatenate(parts))


def _has_closed_days(timeline: Timeline) -> bool:
    """Tells whether the rows fill their weeks, but for some days of the week that never occur."""
    if timeline.kind == "numbers":
        return False
    days = np.unique(_distinct_times(timeline).astype("M8[D]")).view(np.int64)
    open_days = len(np.unique(days % 7))
    return bool(4 <= open_days < 7 and len(days) >= 0.9 * (days[-1] - days[0] + 1) * open_days / 7)


def _about_hole(timeline: Timeline, row: int) -> str:
    before, after = timeline.backend.to_list(timeline.read(timeline.times, slice(row, row + 2)))
    start = (
        f"History has a hole in time from {before} to {after}, so counting rows would pair the "
        "wrong times."
    )
    if _has_closed_days(timeline):
        return (
            f"{start} Some days of the week never occur. To count only the days that do, pass "
            f"holes='ignore' to History. {_ZERO_ADVICE}"
        )
    return f"{start} {_ZERO_ADVICE} To count the rows that are there, pass holes='ignore'."


def _between_steps(timeline: Timeline, grid: Grid, season: Duration) -> str:
    steps = max(round(season.length / grid.step), 1)
    if grid.months:
        apart, nearest = Duration(grid.months, "mo"), Duration(steps * grid.months, "mo")
        return _not_whole(season, f"'{apart}'", f"'{nearest}'")
    step, whole = (of_length(n * grid.step, timeline.kind) for n in (1, steps))
    return _not_whole(
        season, f"'{step}'" if step else f"{grid.step:g}", f"'{whole}'" if whole else str(steps)
    )


def _not_whole(season: Duration, step: str, nearest: str) -> str:
    return (
        f"History: '{season}' is not a whole number of the history's steps, which are {step}, so "
        f"it would pair rows only by chance. Pass season={nearest}."
    )


def _about_unpaired(timeline: Timeline, grid: Grid, season: Duration, share: float) -> str:
    start = f"History: {share:.0%} of the rows have no row '{season}' before them."
    if not grid.is_exact:
        rows = max(round(season.length / grid.step), 1)
        return f"{start} The times are only about evenly spaced. Pass season={rows}, to count rows."
    if _has_closed_days(timeline) and season.length >= DAY and season.length % (7 * DAY):
        start += " Some days of the week never occur."
        if season.length >= 5 * DAY:
            return (
                f"{start} Pass season='{round(season.length / (7 * DAY))}w', which keeps to them."
            )
        if grid.step == DAY:
            return f"{start} To count the days that do, pass season={season.count}, holes='ignore'."
    return f"{start} {_ZERO_ADVICE} To use only the pairs that are there, pass holes='ignore'."


def _refuse_calendar_codes(timeline: Timeline, grid: Grid, season: int | Duration | None) -> None:
    """Raises if the times are codes such as 202252, whose jump to 202301 would pass for a hole.

    A season of whole years is allowed in codes of months, weeks or days, as it pairs them rightly.
    """
    if timeline.kind != "numbers":
        return
    codes = _distinct_times(timeline)
    if (year := calendar_code(codes)) is None:
        return
    if isinstance(season, Duration) and season.count % year == 0 and year > 10:
        return
    rows = season.count if isinstance(season, Duration) else season
    raise ValueError(
        f"History: times such as {codes[0]:.0f} look like a year followed by its period, so they "
        "jump with each year and holes cannot be told. Convert them to dates or, if no row is "
        f"absent, pass {'' if rows is None else f'season={rows}, '}holes='ignore'."
    )
