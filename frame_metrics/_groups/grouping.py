"""Puts rows in slots by one or more keys."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from frame_metrics._groups.columns import Codes, Host, Labels
from frame_metrics._groups.integers import code_integers
from frame_metrics._groups.threads import blocks, in_parts, on_blocks
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column

Coder = Callable[[Host, Column], Codes]


@dataclass(frozen=True)
class Grouping:
    """A row's slot has a digit for each of `digits`, the first being the most significant.

    Given `starts`, the rows come in runs of equal keys, and it is the runs that are coded.
    """

    digits: tuple[Codes, ...]
    rows: int
    starts: Array | None = None

    @property
    def size(self) -> int:
        return math.prod(codes.size for codes in self.digits)

    def slots(self, coded: slice | Array = slice(None)) -> Array:
        """Of these rows, or given `starts`, of these runs."""
        first, *others = self.digits
        slots = first.slots(coded)
        for codes in others:
            slots *= codes.size
            slots += codes.slots(coded)
        return slots

    def labels(self, slots: Array) -> tuple[Labels, ...]:
        """Each key's value in these slots."""
        labels: list[Labels] = []
        for codes in reversed(self.digits[1:]):
            slots, digit = np.divmod(slots, max(codes.size, 1))
            labels = [*(own.select(digit) for own in codes.labels), *labels]
        return (*(own.select(slots) for own in self.digits[0].labels), *labels)

    def runs_in(self, block: slice) -> tuple[Array, Array]:
        """The slot of each run that the block meets, and where in the block it starts."""
        assert self.starts is not None
        first, last = self.starts.searchsorted((block.start + 1, block.stop)).tolist()
        starts = self.starts[first - 1 : last] - block.start
        starts[0] = 0
        return self.slots(slice(first - 1, last)), starts

    def row_slots(self, block: slice) -> Array:
        if self.starts is None:
            return self.slots(block)
        slots, starts = self.runs_in(block)
        return slots.repeat(np.diff(starts, append=block.stop - block.start))

    def has_rows(self) -> Array:
        """A flag for each slot."""
        seen = np.zeros(self.size, bool)

        def mark(block: slice) -> None:
            seen[self.row_slots(block)] = True

        on_blocks(self.rows, mark)
        return seen

    def by_row(self) -> Grouping:
        if self.starts is None:
            return self
        lengths = np.diff(self.starts, append=self.rows)
        narrow = (c.slots().astype(np.min_scalar_type(c.size)) for c in self.digits)
        digits = (c.with_slots(s.repeat(lengths)) for c, s in zip(self.digits, narrow, strict=True))
        return Grouping(tuple(digits), self.rows)


def code_by_host(host: Host, column: Column) -> Codes:
    return host.code(column)


def code_key(host: Host, column: Column, code: Coder = code_by_host) -> Grouping:
    starts = _run_starts(host, column)
    codes = code(host, column if starts is None else host.take(column, starts))
    return Grouping((codes,), len(column), starts)


def combine(keys: Sequence[Grouping], rows: int) -> Grouping:
    """The grouping by all of several keys, each from `code_key`."""
    if not keys:
        return Grouping((Codes(np.zeros(1, np.intp), 1, ()),), rows, np.zeros(1, np.intp))
    if len(keys) == 1 and keys[0].size <= 4 * THRESHOLDS.probe_rows:
        return keys[0]
    runs = [key.starts for key in keys if key.starts is not None]
    if len(runs) < len(keys):
        return Grouping(_compact([key.by_row().digits[0] for key in keys], rows), rows)
    is_start = np.zeros(rows, bool)
    is_start[np.concatenate(runs)] = True
    starts = np.flatnonzero(is_start)
    heads = [_on_finer_runs(key, starts) for key in keys]
    return Grouping(_compact(heads, len(starts)), rows, starts)


def _on_finer_runs(key: Grouping, starts: Array) -> Codes:
    assert key.starts is not None
    if len(key.starts) == len(starts):
        return key.digits[0]
    parts = np.diff(starts.searchsorted(key.starts), append=len(starts))
    return key.digits[0].with_slots(key.slots().repeat(parts))


def number_groups(
    host: Host, columns: Sequence[Column], rows: int
) -> tuple[Array, int, list[Column]]:
    """Each row's group counted from 0 in key order, the number of groups, and their keys."""
    grouping = combine([code_key(host, column) for column in columns], rows)
    slots = grouping.row_slots(slice(0, rows)) if rows else np.zeros(0, np.intp)
    seen = np.full(grouping.size, not columns)
    seen[slots] = True
    used = np.flatnonzero(seen)
    groups = slots if len(used) == grouping.size else (seen.cumsum() - 1)[slots]
    return groups, len(used), [labels.read(host) for labels in grouping.labels(used)]


def _run_starts(host: Host, column: Column) -> Array | None:
    """None unless the column has runs of equal keys that are long enough to pay."""
    middle = len(column) // 2
    if middle < 4 * THRESHOLDS.probe_rows or not host.compares_quickly(column):
        return None
    if _starts_in(host, column, slice(middle, middle + THRESHOLDS.probe_rows)) is None:
        return None
    parts = in_parts(len(column) - 1, partial(_starts_in, host, column))
    found = [starts for starts in parts if starts is not None]
    return np.concatenate([np.zeros(1, np.intp), *found]) if len(found) == len(parts) else None


def _starts_in(host: Host, column: Column, part: slice) -> Array | None:
    changes = host.differences(column[part], column[part.start + 1 : part.stop + 1])
    if len(changes) * THRESHOLDS.shortest_run > part.stop - part.start:
        return None
    return np.asarray(changes + (part.start + 1))


def _compact(keys: Sequence[Codes], rows: int) -> tuple[Codes, ...]:
    """Digits whose slots are not far more than the rows."""
    grouping = Grouping(tuple(keys[:1]), rows)
    for codes in keys[1:]:
        grouping = Grouping((*grouping.digits, codes), rows)
        # Recoding whenever slots outgrow the rows keeps their product from overflowing.
        if grouping.size > max(2 * rows, THRESHOLDS.probe_rows):
            grouping = Grouping((_recode(grouping),), rows)
    if grouping.size > max(rows // 4, 4 * THRESHOLDS.probe_rows) or _seems_idle(grouping):
        return _without_idle_slots(grouping)
    return grouping.digits


def _seems_idle(grouping: Grouping) -> bool:
    """Tells from a sample whether few of many ids are in use, as with 0, 100000, 200000."""
    if grouping.size <= max(grouping.rows // 64, 4 * THRESHOLDS.probe_rows):
        return False
    sampled = np.random.default_rng(0).integers(0, grouping.rows, 4 * THRESHOLDS.probe_rows)
    repeats = np.unique(grouping.slots(sampled), return_counts=True)[1]
    once, twice = np.count_nonzero(repeats == 1), np.count_nonzero(repeats == 2)
    # Chao's estimate of the number of distinct values.
    return bool(8 * (len(repeats) + once**2 / (2 * twice + 2)) < grouping.size)


def _recode(grouping: Grouping) -> Codes:
    wide = np.empty(grouping.rows, np.int64)
    for block in blocks(grouping.rows):
        wide[block] = grouping.slots(block)
    narrow = code_integers([wide], wide[:0])
    labels = grouping.labels(np.asarray(narrow.labels[0].select(np.arange(narrow.size)).entries))
    return Codes(narrow.values, narrow.size, labels, narrow.offset, narrow.table)


def _without_idle_slots(grouping: Grouping) -> tuple[Codes, ...]:
    seen = grouping.has_rows()
    if np.count_nonzero(seen) * 2 > grouping.size:
        return grouping.digits
    kept = np.flatnonzero(seen)
    ranks = np.empty(grouping.size, np.min_scalar_type(len(kept)))
    ranks[kept] = np.arange(len(kept))
    slots = np.empty(grouping.rows, ranks.dtype)
    for block in blocks(grouping.rows):
        slots[block] = ranks.take(grouping.slots(block))
    return (Codes(slots, len(kept), grouping.labels(kept)),)
