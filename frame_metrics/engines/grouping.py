"""Turns key columns into slots: integers that sort as the keys do, with null last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from frame_metrics.engines.blocks import blocks, in_parts
from frame_metrics.engines.placement import Placement
from frame_metrics.source import Array, Column, Host

_SHORTEST_RUN = 8
_SAMPLE_ROWS = 1 << 10


@dataclass(frozen=True)
class Coded:
    """Keys as slots from 0 to `size`. Some slots may have no rows."""

    size: int
    slots: Callable[[slice], Array]
    labels: Callable[[Array], list[Column]]

    def spread(self, codes: Array, rows: int) -> "Coded":
        """The coding of a longer column, whose `codes` are positions among these `rows` rows."""
        slots = self.slots(slice(0, rows))
        return Coded(self.size, lambda block: slots.take(codes[block]), self.labels)


@dataclass(frozen=True)
class Grouping:
    """A frame's rows by slot. Given `starts`, it is runs of equal keys that are coded."""

    coded: Coded
    starts: Array | None = None

    def place(self, block: slice) -> Placement:
        rows = block.stop - block.start
        if self.starts is None:
            return Placement(rows, self.coded.slots(block))
        first, last = self.starts.searchsorted((block.start + 1, block.stop)).tolist()
        starts = self.starts[first - 1 : last] - block.start
        starts[0] = 0
        return Placement(rows, self.coded.slots(slice(first - 1, last)), starts)

    def by_row(self) -> Coded:
        if self.starts is None:
            return self.coded
        return Coded(self.coded.size, lambda b: self.place(b).row_slots(), self.coded.labels)


def code_key(host: Host, column: Column) -> Grouping:
    starts = _run_starts(host, column)
    return Grouping(host.code(column if starts is None else host.take(column, starts)), starts)


def group_rows(host: Host, keys: Sequence[Grouping], rows: int) -> Grouping:
    if not keys:
        whole = Coded(1, lambda _: np.zeros(1, np.intp), lambda _: [])
        return Grouping(whole, np.zeros(1, np.intp))
    runs = [key.starts for key in keys if key.starts is not None]
    if len(runs) < len(keys):
        return Grouping(_combine(host, [key.by_row() for key in keys], rows))
    starts = reduce(np.union1d, runs)
    heads = []
    for key, own in zip(keys, runs, strict=True):
        slots = key.coded.slots(slice(0, len(own)))[own.searchsorted(starts, "right") - 1]
        heads.append(replace(key.coded, slots=slots.__getitem__))
    return Grouping(_combine(host, heads, len(starts)), starts)


def number_groups(
    host: Host, columns: Sequence[Column], rows: int
) -> tuple[Array, int, list[Column]]:
    """Each row's group counted from 0 in key order, the number of groups, and their keys."""
    coded = group_rows(host, [code_key(host, column) for column in columns], rows).by_row()
    slots = coded.slots(slice(0, rows)) if rows else np.zeros(0, np.intp)
    seen = np.full(coded.size, not columns)
    seen[slots] = True
    used = np.flatnonzero(seen)
    return (seen.cumsum() - 1)[slots], len(used), coded.labels(used)


def comes_in_runs(host: Host, column: Column) -> bool:
    """Whether a sample of the column has runs of equal keys long enough to pay."""
    middle = len(column) // 2
    if middle < 4 * _SAMPLE_ROWS or not host.compares_quickly(column):
        return False
    return _starts_in(host, column, slice(middle, middle + _SAMPLE_ROWS)) is not None


def _starts_in(host: Host, column: Column, part: slice) -> Array | None:
    changes = host.differences(column[part], column[part.start + 1 : part.stop + 1])
    if len(changes) * _SHORTEST_RUN > part.stop - part.start:
        return None
    return np.asarray(changes + (part.start + 1))


def _run_starts(host: Host, column: Column) -> Array | None:
    if not comes_in_runs(host, column):
        return None
    parts = in_parts(len(column) - 1, partial(_starts_in, host, column))
    found = [starts for starts in parts if starts is not None]
    return np.concatenate([np.zeros(1, np.intp), *found]) if len(found) == len(parts) else None


def _combine(host: Host, keys: Sequence[Coded], rows: int) -> Coded:
    combined = keys[0]
    for key in keys[1:]:
        combined = _pair(combined, key)
        # Recoding whenever slots outgrow the rows keeps the product from overflowing.
        if combined.size > max(2 * rows, _SAMPLE_ROWS):
            combined = _hash_slots(host, combined, rows)
    return _drop_idle_slots(combined, rows) if combined.size > max(rows // 4, 4096) else combined


def _pair(major: Coded, minor: Coded) -> Coded:
    def slots(block: slice) -> Array:
        combined = major.slots(block) * minor.size
        combined += minor.slots(block)
        return combined

    def labels(used: Array) -> list[Column]:
        high, low = np.divmod(used, max(minor.size, 1))
        return major.labels(high) + minor.labels(low)

    return Coded(major.size * minor.size, slots, labels)


def _hash_slots(host: Host, coded: Coded, rows: int) -> Coded:
    wide = np.empty(rows, np.int64)
    for block in blocks(rows):
        wide[block] = coded.slots(block)
    narrow = host.code(host.column(wide))
    return Coded(
        narrow.size, narrow.slots, lambda used: coded.labels(np.asarray(narrow.labels(used)[0]))
    )


def _drop_idle_slots(coded: Coded, rows: int) -> Coded:
    seen = np.zeros(coded.size, bool)
    for block in blocks(rows):
        seen[coded.slots(block)] = True
    if np.count_nonzero(seen) * 2 > coded.size:
        return coded
    kept = np.flatnonzero(seen)
    ranks = np.empty(coded.size, np.min_scalar_type(len(kept)))
    ranks[kept] = np.arange(len(kept))
    return Coded(
        len(kept),
        lambda block: ranks.take(coded.slots(block)).astype(np.intp),
        lambda used: coded.labels(kept[used]),
    )
