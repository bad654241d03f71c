"""Splits rows into blocks that fit the processor's cache, and into parts for threads."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")

BLOCK_ROWS = 3 << 16
FEWEST_THREADED_ROWS = 1 << 19


def blocks(stop: int, start: int = 0, fewest_rows: int = 0) -> Iterator[slice]:
    # On few rows, touching a full block's scratch memory would cost more than the arithmetic.
    rows = max(min(BLOCK_ROWS, max((stop - start) // 4, 1 << 15)), fewest_rows)
    return (slice(i, min(i + rows, stop)) for i in range(start, stop, rows))


def in_parts(rows: int, work: Callable[[slice], T], split: bool = True) -> list[T]:
    """`work` on all the rows or, on two threads, on each half of many rows.

    The halves are fixed, so each run adds in the same order. Off the main thread, the caller
    is taken to be running its own in parallel.
    """
    if (
        not split
        or rows < FEWEST_THREADED_ROWS
        or os.cpu_count() == 1
        or threading.current_thread() is not threading.main_thread()
    ):
        return [work(slice(0, rows))]
    with ThreadPoolExecutor(1) as pool:
        # The context carries np.errstate over.
        second = pool.submit(copy_context().run, work, slice(rows // 2, rows))
        return [work(slice(0, rows // 2)), second.result()]
