"""This module gives each row a group id, from one or more keys."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from frame_metrics._groups.columns import Backend, Codes, Labels
from frame_metrics._groups.integers import factorize_integers
from frame_metrics._groups.threads import blocks, in_parts, on_blocks
from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array, Column


@dataclass(frozen=True)
class Grouping:
    """A grouping gives each row a group id, from the codes of each key in order.

    Given `starts`, the rows come in runs of equal keys, and it is the runs that are factorized.
    """

    key_codes: tuple[Codes, ...]
    rows: int
    starts: Array | None = None

    @property
    def size(self) -> int:
        """The number of possible group ids, some of which may have no rows."""
        return math.prod(codes.size for codes in self.key_codes)

    def ids(self, at: slice | Array = slice(None)) -> Array:
        """Returns the group ids of these rows or, given `starts`, of these runs."""
        first, *others = self.key_codes
        ids = first.ids(at)
        for codes in others:
            ids *= codes.size
            ids += codes.ids(at)
        return ids

    def labels(self, ids: Array) -> tuple[Labels, ...]:
        """Returns each key's value in these group ids."""
        labels: list[Labels] = []
        for codes in reversed(self.key_codes[1:]):
            outer = ids // max(codes.size, 1)  # `divmod` takes several times as long.
            ids, key_code = outer, ids - outer * codes.size
            labels = [*(own.select(key_code) for own in codes.labels), *labels]
        return (*(own.select(ids) for own in self.key_codes[0].labels), *labels)

    def runs_in(self, block: slice) -> tuple[Array, Array]:
        """Returns the group id of each run that the block meets, and its start in the block."""
        assert self.starts is not None
        first, last = self.starts.searchsorted((block.start + 1, block.stop)).tolist()
        starts = self.starts[first - 1 : last] - block.start
        starts[0] = 0
        return self.ids(slice(first - 1, last)), starts

    def row_ids(self, block: slice) -> Array:
        """Returns the group id of each row in the block, whether or not the rows come in runs."""
        if self.starts is None:
            return self.ids(block)
        ids, starts = self.runs_in(block)
        return ids.repeat(_lengths(starts, block.stop - block.start))

    def has_rows(self) -> Array:
        """Tells for each group id whether any row has it."""
        seen = np.zeros(self.size, bool)

        def mark(block: slice) -> None:
            seen[self.row_ids(block)] = True

        on_blocks(self.rows, mark)
        return seen

    def by_row(self) -> Grouping:
        """Returns the same grouping with codes for each row, and not for each run."""
        if self.starts is None:
            return self
        lengths = _lengths(self.starts, self.rows)
        narrow = (c.ids().astype(np.min_scalar_type(c.size)) for c in self.key_codes)
        key_codes = (
            c.with_ids(s.repeat(lengths)) for c, s in zip(self.key_codes, narrow, strict=True)
        )
        return Grouping(tuple(key_codes), self.rows)


def _lengths(starts: Array, stop: int) -> Array:
    return np.asarray(np.concatenate([starts[1:], [stop]]) - starts)


def find_runs(backend: Backend, column: Column) -> Array | None:
    """Returns where each run of equal keys starts, or None if the runs are short."""
    parts = in_parts(len(column) - 1, partial(_starts_in, backend, column))
    return joined_runs([np.zeros(1, np.intp), *parts])


def joined_runs(parts: Sequence[Array | None]) -> Array | None:
    found = [starts for starts in parts if starts is not None]
    return np.concatenate(found) if len(found) == len(parts) else None


class Factorizer(NamedTuple):
    """A factorizer has an engine's ways to read a key. By default they are the backend's own."""

    codes: Callable[[Backend, Column], Codes] = lambda backend, column: backend.factorize(column)
    find_runs: Callable[[Backend, Column], Array | None] = find_runs

    def grouping(self, backend: Backend, column: Column) -> Grouping:
        """Returns the grouping by one key. Of a long run of equal keys, only one is factorized."""
        starts = self.run_starts(backend, column)
        codes = self.codes(backend, column if starts is None else backend.take(column, starts))
        return Grouping((codes,), len(column), starts)

    def run_starts(self, backend: Backend, column: Column) -> Array | None:
        """Returns where each run of equal keys starts, or None if runs would not save time."""
        middle = len(column) // 2
        if middle < 4 * THRESHOLDS.probe_rows or not backend.compares_quickly(column):
            return None
        if _starts_in(backend, column, slice(middle, middle + THRESHOLDS.probe_rows)) is None:
            return None
        return self.find_runs(backend, column)


BY_BACKEND = Factorizer()


def group_by_all(keys: Sequence[Grouping], rows: int) -> Grouping:
    """Returns the grouping by all of several keys, each of which comes from a `Factorizer`."""
    if not keys:
        return Grouping((Codes(np.zeros(1, np.intp), 1, ()),), rows, np.zeros(1, np.intp))
    if len(keys) == 1 and keys[0].size <= 4 * THRESHOLDS.probe_rows:
        return keys[0]
    runs = [key.starts for key in keys if key.starts is not None]
    if len(runs) < len(keys):
        return Grouping(_compact([key.by_row().key_codes[0] for key in keys], rows), rows)
    is_start = np.zeros(rows, bool)
    is_start[np.concatenate(runs)] = True
    starts = np.flatnonzero(is_start)
    heads = [_on_finer_runs(key, starts) for key in keys]
    return Grouping(_compact(heads, len(starts)), rows, starts)


def _on_finer_runs(key: Grouping, starts: Array) -> Codes:
    """Returns a key's codes for the runs at `starts`, which subdivide the key's own runs."""
    assert key.starts is not None
    if len(key.starts) == len(starts):
        return key.key_codes[0]
    parts = _lengths(starts.searchsorted(key.starts), len(starts))
    return key.key_codes[0].with_ids(key.ids().repeat(parts))


def number_groups(
    backend: Backend, columns: Sequence[Column], rows: int
) -> tuple[Array, int, list[Column]]:
    """Returns each row's group, the number of groups, and the groups' keys.

    Groups are numbered from 0 in key order. Unlike a grouping's ids, no number is skipped.
    """
    grouping = group_by_all([BY_BACKEND.grouping(backend, column) for column in columns], rows)
    ids = grouping.row_ids(slice(0, rows)) if rows else np.zeros(0, np.intp)
    seen = np.full(grouping.size, not columns)
    seen[ids] = True
    used = np.flatnonzero(seen)
    groups = ids if len(used) == grouping.size else (seen.cumsum() - 1)[ids]
    return groups, len(used), [labels.read(backend) for labels in grouping.labels(used)]


def _starts_in(backend: Backend, column: Column, part: slice) -> Array | None:
    """Returns the starts of the runs in a part of the column, or None if the runs are short."""
    changes = backend.differences(column[part], column[part.start + 1 : part.stop + 1])
    if len(changes) * THRESHOLDS.shortest_run > part.stop - part.start:
        return None
    return np.asarray(changes + (part.start + 1))


def _compact(keys: Sequence[Codes], rows: int) -> tuple[Codes, ...]:
    """Returns codes for the same groups, whose possible ids do not far outnumber the rows."""
    grouping = Grouping(tuple(keys[:1]), rows)
    for codes in keys[1:]:
        grouping = Grouping((*grouping.key_codes, codes), rows)
        # Factorizing again whenever the ids outgrow the rows keeps their product from overflowing.
        if grouping.size > max(2 * rows, THRESHOLDS.probe_rows):
            grouping = Grouping((_refactorize(grouping),), rows)
    if grouping.size > max(rows, 4 * THRESHOLDS.probe_rows) or _has_unused_ids(grouping):
        return _without_unused_ids(grouping)
    return grouping.key_codes


def _has_unused_ids(grouping: Grouping) -> bool:
    """Tells from a sample whether few of many ids are in use, as with 0, 100000, 200000."""
    if grouping.size <= max(grouping.rows // 32, 16 * THRESHOLDS.probe_rows):
        return False
    sampled = np.random.default_rng(0).integers(0, grouping.rows, 4 * THRESHOLDS.probe_rows)
    repeats = np.unique(grouping.ids(sampled), return_counts=True)[1]
    once, twice = np.count_nonzero(repeats == 1), np.count_nonzero(repeats == 2)
    # Chao's estimate of the number of distinct values.
    return bool(8 * (len(repeats) + once**2 / (2 * twice + 2)) < grouping.size)


def _refactorize(grouping: Grouping) -> Codes:
    """Returns the grouping's ids factorized as a single key, which keeps every key's labels."""
    wide = np.empty(grouping.rows, np.int64)
    for block in blocks(grouping.rows):
        wide[block] = grouping.ids(block)
    narrow = factorize_integers([wide], wide[:0])
    labels = grouping.labels(np.asarray(narrow.labels[0].select(np.arange(narrow.size)).entries))
    return Codes(narrow.values, narrow.size, labels, narrow.offset, narrow.table)


def _without_unused_ids(grouping: Grouping) -> tuple[Codes, ...]:
    """Returns codes renumbered to skip the ids that have no rows, unless most ids have rows."""
    seen = grouping.has_rows()
    if np.count_nonzero(seen) * 2 > grouping.size:
        return grouping.key_codes
    kept = np.flatnonzero(seen)
    ranks = np.empty(grouping.size, np.min_scalar_type(len(kept)))
    ranks[kept] = np.arange(len(kept))
    ids = np.empty(grouping.rows, ranks.dtype)
    for block in blocks(grouping.rows):
        ids[block] = ranks.take(grouping.ids(block))
    return (Codes(ids, len(kept), grouping.labels(kept)),)
