"""Splits rows into blocks that fit the processor's cache, and into parts for threads."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import TypeVar

from frame_metrics._groups.thresholds import THRESHOLDS

T = TypeVar("T")

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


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


def usable_threads() -> int:
    """Off the main thread, the caller is taken to be running its own in parallel."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def in_parts(rows: int, work: Callable[[slice], T], most_parts: int = 2) -> list[T]:
    """`work` on all the rows or, if they are many, on equal parts of them, each on a thread.

    The parts are fixed, so each run adds in the same order.
    """
    parts = min(most_parts, usable_threads()) if rows >= THRESHOLDS.threaded_rows else 1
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
