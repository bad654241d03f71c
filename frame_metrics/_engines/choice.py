"""This module chooses the engine for rows in memory.

Set the logger `frame_metrics` to DEBUG to see the reason for each choice.
"""

import logging
import math
import os
from collections.abc import Callable
from functools import cache, partial

import polars as pl

from frame_metrics._checks import lacking
from frame_metrics._engines import numpy_loop
from frame_metrics._engines.memory import Loops, MemoryEngine, Store
from frame_metrics._engines.protocol import CompileError
from frame_metrics._groups.grouping import BY_BACKEND, Factorizer
from frame_metrics._groups.threads import no_fork
from frame_metrics._groups.thresholds import THRESHOLDS
lazy from frame_metrics._engines.compiled import jit, keys, loop, runs

_log = logging.getLogger("frame_metrics")
_NUMPY = Loops(BY_BACKEND, BY_BACKEND, numpy_loop.accumulate, numpy_loop.evaluate)


def memory_engine(store: Store) -> tuple[MemoryEngine, str]:
    """Returns the engine for rows in memory, compiled if possible, and the reason for it."""
    if obstacle := _obstacle(store.size):
        return MemoryEngine("numpy", store, _NUMPY), obstacle
    return MemoryEngine("compiled", store, _compiled()), "the rows are many and in memory"


@cache
def _compiled() -> Loops:
    find_runs = _or_numpy(runs.find_runs, BY_BACKEND.find_runs)
    return Loops(
        Factorizer(_or_numpy(keys.factorize, BY_BACKEND.codes), find_runs),
        Factorizer(_or_numpy(partial(keys.factorize, may_guess=True), BY_BACKEND.codes), find_runs),
        _or_numpy(loop.accumulate, _NUMPY.accumulate),
        _or_numpy(loop.evaluate, _NUMPY.evaluate),
    )


def polars_is_faster(store: Store) -> bool:
    """Tells whether polars' own query would beat NumPy, which can use only two threads."""
    is_large = store.size >= THRESHOLDS.query_rows
    has_threads = pl.thread_pool_size() >= THRESHOLDS.query_threads
    return is_large and has_threads and not can_compile(store.size)


def can_compile(rows: float = math.inf) -> bool:
    return _obstacle(rows) is None


def _obstacle(rows: float) -> str | None:
    """Returns the reason not to compile loops for this many rows, if there is one."""
    if rows < THRESHOLDS.compiled_rows:
        return "the rows are few"
    if os.environ.get("FRAME_METRICS_COMPILE") == "0":
        return "FRAME_METRICS_COMPILE is 0"
    return _obstacle_to_compiling()


def _or_numpy[**P, T](compiled: Callable[P, T], plain: Callable[P, T]) -> Callable[P, T]:
    """Returns a function that falls back on NumPy's version if its loop does not compile."""

    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return compiled(*args, **kwargs)
        except CompileError as error:
            _log.warning("Using NumPy, as a loop did not compile. %s", error)
            return plain(*args, **kwargs)

    return run


@cache
def _obstacle_to_compiling() -> str | None:
    """Returns the reason why this process cannot compile any loop, if there is one."""
    if needs := lacking("fast"):
        return f"the extra `fast` needs {needs[0]}"
    try:
        with no_fork:  # A forked child would wait for ever on a half-imported module.
            jit.check_runs()
            _compiled()
    except (ImportError, OSError) as error:
        return f"llvmlite cannot run here ({error})"
    return None
