"""This module splits rows into blocks that fit the processor's cache, and parts for threads."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from pathlib import Path

from frame_metrics._groups.thresholds import THRESHOLDS
from frame_metrics._groups.workers import hand_over, wait_for
from frame_metrics._typing import Array

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_is_alone = ContextVar("is_alone", default=False)
_CGROUP = Path("/sys/fs/cgroup")

# A fork waits for this lock, so that no child inherits a lock that another thread held under it.
no_fork = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )


def stop_if_abandoned() -> None:
    """Raises if the caller's thread has given up on this work.

    Only the caller's thread sees Ctrl-C, so the other threads call this between steps.
    """
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def blocks(stop: int, start: int = 0, fewest_rows: int = 0) -> Iterator[slice]:
    """Yields slices of the rows from `start` to `stop`, each sized for the processor's cache."""
    # On few rows, touching a full block's scratch memory would cost more than the arithmetic.
    rows = max(min(THRESHOLDS.block_rows, max((stop - start) // 4, 1 << 15)), fewest_rows)
    for first in range(start, stop, rows):
        stop_if_abandoned()
        yield slice(first, min(first + rows, stop))


def usable_cores() -> int:
    """Returns how many threads to use: our own limit, or else the one set for the process."""
    if _is_alone.get():
        return 1
    cores = os.process_cpu_count() or 1
    if cap := os.environ.get("FRAME_METRICS_THREADS"):
        if not cap.isdecimal() or not int(cap):
            raise ValueError(f"FRAME_METRICS_THREADS must be a whole number above 0, not {cap!r}.")
        return min(cores, int(cap))
    # joblib sets this in its workers. It can be a list, for nested levels.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, _cpu_quota() or cores, (shared.isdecimal() and int(shared)) or cores)


@cache
def _cpu_quota() -> int | None:
    """Returns the cores' worth of time that a container may use, if it has a limit."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # With no limit, the quota is "max" or -1.
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Keeps the work inside it on one thread, for a caller that already uses every core."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def in_parts[T](
    rows: int, work: Callable[[slice], T], most_parts: int = 2, fewest_rows: int | None = None
) -> list[T]:
    """Runs `work` on all the rows or, if they are many, on equal parts, each on its own thread.

    The parts are fixed, so each run adds in the same order. NumPy holds the interpreter's lock
    between its steps, so by default there are no more than two parts.
    """
    parts = min(most_parts, rows // (fewest_rows or THRESHOLDS.part_rows))
    if parts > 1:
        parts = min(parts, usable_cores())
    if parts < 2:
        return [work(slice(0, rows))]
    edges = [rows * part // parts for part in range(parts + 1)]
    abandoned = threading.Event()
    results: dict[int, T] = {}
    errors: list[BaseException] = []

    def work_until_abandoned(i: int) -> None:
        _abandoned.set(abandoned)
        try:
            results[i] = work(slice(edges[i], edges[i + 1]))
        except BaseException as error:
            errors.append(error)

    busy = []
    try:
        for i in range(1, parts):
            # The context carries np.errstate over.
            busy.append(hand_over(partial(copy_context().run, work_until_abandoned, i)))
        results[0] = work(slice(0, edges[1]))
        wait_for(busy)
        if errors:
            raise errors[0]
    finally:
        abandoned.set()
        wait_for(busy)
        errors.clear()  # Their tracebacks hold this list, a cycle that would keep the rows alive.
    return [results[i] for i in range(parts)]


def at_once[T](rows: int, *jobs: Callable[[], T]) -> list[T]:
    """Runs jobs that each work on this many rows, on threads if the rows are many."""
    if rows < THRESHOLDS.part_rows:
        return [job() for job in jobs]
    parts = in_parts(len(jobs), lambda part: [job() for job in jobs[part]], len(jobs), 1)
    return [*results for results in parts]


def on_blocks[T](rows: int, work: Callable[[slice], T], fewest_rows: int = 0) -> list[T]:
    """Runs `work` on each block of the rows, on threads if the rows are many."""
    parts = in_parts(rows, lambda part: list(map(work, blocks(part.stop, part.start, fewest_rows))))
    return [*results for results in parts]


def on_pieces[T](edges: Array, work: Callable[[int], T]) -> list[T]:
    """Runs `work` on the number of each piece, on threads if the rows are many.

    Piece `i` has the rows from `edges[i]` up to `edges[i + 1]`.
    """

    def work_on(part: slice) -> list[T]:
        results = []
        for i in range(*edges[:-1].searchsorted((part.start, part.stop))):
            stop_if_abandoned()
            results.append(work(i))
        return results

    return [*results for results in in_parts(int(edges[-1]), work_on)]
