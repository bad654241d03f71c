"""Splits rows into blocks that fit the processor's cache, and into parts for threads."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import TypeVar

from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._typing import Array

T = TypeVar("T")

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_is_alone = ContextVar("is_alone", default=False)


def stop_if_abandoned() -> None:
    """Only the caller's thread sees Ctrl-C, so the others ask between steps."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def blocks(stop: int, start: int = 0, fewest_rows: int = 0) -> Iterator[slice]:
    # On few rows, touching a full block's scratch memory would cost more than the arithmetic.
    rows = max(min(THRESHOLDS.block_rows, max((stop - start) // 4, 1 << 15)), fewest_rows)
    for first in range(start, stop, rows):
        stop_if_abandoned()
        yield slice(first, min(first + rows, stop))


def usable_cores() -> int:
    if _is_alone.get():
        return 1
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    cap = os.environ.get("FRAME_METRICS_THREADS") or str(cores)
    if not cap.isdecimal() or not int(cap):
        raise ValueError(f"FRAME_METRICS_THREADS must be a whole number above 0, not {cap!r}.")
    return min(cores, int(cap))


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For work whose caller already keeps every core busy."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def in_parts(
    rows: int, work: Callable[[slice], T], most_parts: int = 2, fewest_rows: int | None = None
) -> list[T]:
    """`work` on all the rows or, if they are many, on equal parts of them, each on a thread.

    The parts are fixed, so each run adds in the same order. NumPy holds the interpreter's lock
    between its steps, so by default there are no more than two.
    """
    parts = min(most_parts, rows // (fewest_rows or THRESHOLDS.part_rows))
    if parts > 1:
        parts = min(parts, usable_cores())
    if parts < 2:
        return [work(slice(0, rows))]
    edges = [rows * part // parts for part in range(parts + 1)]
    first, *others = (slice(start, stop) for start, stop in pairwise(edges))
    abandoned = threading.Event()

    def work_until_abandoned(part: slice) -> T:
        _abandoned.set(abandoned)
        return work(part)

    with ThreadPoolExecutor(len(others)) as pool:
        try:
            # The context carries np.errstate over.
            started = [pool.submit(copy_context().run, work_until_abandoned, p) for p in others]
            return [work(first), *(other.result() for other in started)]
        finally:
            abandoned.set()


def at_once(rows: int, *jobs: Callable[[], T]) -> list[T]:
    """Jobs that each work on this many rows, on a thread each if those are many."""
    if rows < THRESHOLDS.part_rows:
        return [job() for job in jobs]
    parts = in_parts(len(jobs), lambda part: [job() for job in jobs[part]], len(jobs), 1)
    return [result for results in parts for result in results]


def on_blocks(rows: int, work: Callable[[slice], T], fewest_rows: int = 0) -> list[T]:
    """`work` on each block of the rows, on threads if they are many."""
    parts = in_parts(rows, lambda part: list(map(work, blocks(part.stop, part.start, fewest_rows))))
    return [result for results in parts for result in results]


def on_pieces(edges: Array, work: Callable[[int], T]) -> list[T]:
    """The same for pieces of any lengths. Piece `i` has the rows from `edges[i]` to the next."""

    def work_on(part: slice) -> list[T]:
        results = []
        for i in range(*edges[:-1].searchsorted((part.start, part.stop))):
            stop_if_abandoned()
            results.append(work(i))
        return results

    return [result for results in in_parts(int(edges[-1]), work_on) for result in results]
