"""Pairs each time with the one a season before it."""

import re
from dataclasses import dataclass

import numpy as np

from frame_metrics.problems import check_count
from frame_metrics.source import Array, TimeKind

_DAY = 86_400e6
_MICROSECONDS = {"ms": 1e3, "s": 1e6, "m": 60e6, "h": 3600e6, "d": _DAY, "w": 7 * _DAY, "i": 1.0}
_MONTHS = {"mo": 1, "q": 3, "y": 12}


@dataclass(frozen=True)
class Duration:
    count: int
    unit: str

    @property
    def is_local(self) -> bool:
        """Days and longer follow the clock on the wall, across changes to daylight saving."""
        return self.unit in ("d", "w", *_MONTHS)

    def partners(self, series: Array, times: Array) -> Array:
        """The row one season before each row in its series, or -1. Times are in microseconds."""
        keys = series + 1j * times  # Complex numbers sort by real part, then by imaginary.
        order = keys.argsort(kind="stable")
        keys = keys[order]
        partners = np.full(len(keys), -1)
        for earlier in self._earlier(times):
            wanted = series + 1j * earlier
            found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            partners = np.where(keys[found] == wanted, order[found], partners)
        return partners

    def _earlier(self, times: Array) -> list[Array]:
        """Where a partner may be, the best place last."""
        if self.unit not in _MONTHS:
            return [times - self.count * _MICROSECONDS[self.unit]]
        days, clock = np.divmod(times, _DAY)
        month = days.astype("M8[D]").astype("M8[M]")
        target = month - self.count * _MONTHS[self.unit]
        first, next_first, target_first, target_next = (
            m.astype("M8[D]").astype(float) for m in (month, month + 1, target, target + 1)
        )
        same_day = np.minimum(target_first + days - first, target_next - 1)
        # In data stamped at each month's end, the 30th of April follows the 31st of March.
        month_end = np.where(days == next_first - 1, target_next - 1, same_day)
        return [month_end * _DAY + clock, same_day * _DAY + clock]


def read_season(season: int | str, kind: TimeKind) -> int | Duration:
    if not isinstance(season, str):
        return check_count("season", season)
    units = ["i"] if kind == "numbers" else [u for u in (*_MICROSECONDS, *_MONTHS) if u != "i"]
    parsed = re.fullmatch(r"([1-9]\d*)([a-z]+)", season)
    if not parsed or parsed[2] not in units:
        raise ValueError(
            f"season={season!r} does not suit times that are {kind}. Pass a number of rows, or "
            f"a count and one of the units {', '.join(units)}, such as '7{units[len(units) // 2]}'."
        )
    return Duration(int(parsed[1]), parsed[2])


def find_hole(steps: Array, kind: TimeKind) -> int | None:
    """Of the distinct steps between rows, in rising order, one that skips times of an even grid."""
    grids = [steps]
    if kind != "numbers" and len(steps) and steps[0] >= _DAY * 23 / 24:
        days = np.round(steps / _DAY)  # Daylight saving moves a step by an hour.
        months = np.round(days / 30.44)
        grids = [months] if days[0] >= 28 and (abs(days - months * 30.44) < 3.5).all() else []
        grids.append(days)
    for grid in grids:
        multiples = grid / grid[:1]
        if np.allclose(multiples, multiples.round(), rtol=0, atol=1e-6):
            return next((int(i) for i in np.flatnonzero(multiples > 1.5)), None)
    return None
