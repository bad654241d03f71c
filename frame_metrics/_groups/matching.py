"""This module finds groups among other groups by their keys, whichever backends hold them.

Numbers match by value whatever their width, times by instant whatever their unit or zone, and
null matches null. Nothing matches across kinds.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from frame_metrics._groups.columns import TypedValues, sorted_distinct
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._typing import Array

_PLAIN_KINDS = {"numbers", "text", "objects"}


def are_comparable(a: TypedValues, b: TypedValues) -> bool:
    """Tells whether two columns' values can match. Python objects may be numbers or text."""
    kinds = {a.kind, b.kind}
    return len(kinds) == 1 or ("objects" in kinds and kinds <= _PLAIN_KINDS)


def typed_keys(stats: GroupStats) -> list[TypedValues]:
    return [stats.backend.typed(column) for column in stats.keys.values()]


class ValueIndex:
    """A value index numbers a key's distinct values from 0. Null is the last, `size - 1`."""

    def __init__(self, key: TypedValues) -> None:
        self._key = key
        self._by_object: dict[object, int] | None = None
        if key.values.dtype.kind == "O":
            self._distinct = np.fromiter(dict.fromkeys(key.values), object)
        else:
            self._distinct = sorted_distinct(key.values)
        self.size = len(self._distinct) + 1

    def find(self, key: TypedValues) -> Array:
        """Returns each value's number, or -1 for a value that the index does not have."""
        numbers = np.full(len(key.is_known), self.size - 1)
        is_possible = len(self._distinct) and are_comparable(key, self._key)
        numbers[key.is_known] = self._find_known(key.values) if is_possible else -1
        return numbers

    def _find_known(self, values: Array) -> Array:
        if "O" in (values.dtype.kind, self._distinct.dtype.kind):
            if self._by_object is None:
                self._by_object = dict(zip(self._distinct.tolist(), range(self.size), strict=False))
            return np.fromiter(map(self._by_object.get, values.tolist(), repeat(-1)), np.intp)
        return _search(self._distinct, *_cast(values, self._distinct.dtype))


class GroupIndex:
    """A group index finds groups by their keys, as `get_indexer` does for a pandas MultiIndex.

    It is built once, so a search costs time only for the groups that are looked for.
    """

    def __init__(self, keys: Sequence[TypedValues], size: int) -> None:
        self._steps: list[tuple[ValueIndex, Array]] = []
        group = np.zeros(size, np.intp)
        for key in keys:
            values = ValueIndex(key)
            distinct, group = np.unique(group * values.size + values.find(key), return_inverse=True)
            self._steps.append((values, distinct))
        self._positions = np.full(size + 1, -1)
        self._positions[group] = np.arange(size)

    def find(self, keys: Sequence[TypedValues], size: int) -> Array:
        """Returns each group's position among the index's own groups, or -1 if it is not there."""
        group = np.zeros(size, np.intp)
        for key, (values, known) in zip(keys, self._steps, strict=True):
            numbers = values.find(key)
            group = _search(known, group * values.size + numbers, (group >= 0) & (numbers >= 0))
        return np.asarray(self._positions[group])


def _search(ordered: Array, values: Array, is_possible: Array | bool) -> Array:
    """Returns each value's position in `ordered`, or -1 if it is absent or not `is_possible`."""
    if not len(ordered):
        return np.full(len(values), -1)
    at = ordered.searchsorted(values).clip(max=len(ordered) - 1)
    return np.where(is_possible & (ordered[at] == values), at, -1)


@np.errstate(all="ignore")
def _cast(values: Array, dtype: np.dtype) -> tuple[Array, Array | bool]:
    """Returns the values in another type, and whether the cast left each one unchanged."""
    if values.dtype == dtype:
        return values, True
    if dtype.kind not in "mM":
        cast = values.astype(dtype)
        return cast, (cast.astype(values.dtype) == values) & ((cast < 0) == (values < 0))
    ticks = values.view(np.int64)
    own, other = (np.array(1, f"m8[{np.datetime_data(d)[0]}]") for d in (values.dtype, dtype))
    if own < other:
        coarse, remainder = np.divmod(ticks, int(other // own))
        return coarse.view(dtype), remainder == 0
    factor = int(own // other)
    return (ticks * factor).view(dtype), np.abs(ticks) <= np.iinfo(np.int64).max // factor
