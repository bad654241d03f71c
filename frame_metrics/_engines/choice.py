"""The one place where an engine is chosen. Set the logger `frame_metrics` to DEBUG to see why."""

import logging
import os
from collections.abc import Callable
from functools import cache
from typing import ParamSpec, TypeVar

import polars as pl

from frame_metrics._checks import lacking
from frame_metrics._engines import numpy_loop
from frame_metrics._engines.memory import MemoryEngine, Store
from frame_metrics._engines.protocol import CompileError, Engine
from frame_metrics._groups.grouping import code_by_host
from frame_metrics._groups.threads import no_fork
from frame_metrics._groups.thresholds import THRESHOLDS

P = ParamSpec("P")
T = TypeVar("T")
_log = logging.getLogger("frame_metrics")


def choose_engine(store: Store | None, native: Engine | None) -> Engine:
    """`store` has the rows if they are in memory, and `native` is the frame's own engine."""
    engine, reason = _choose(store, native)
    _log.debug("Using the %s engine, as %s.", engine.name, reason)
    return engine


def _choose(store: Store | None, native: Engine | None) -> tuple[Engine, str]:
    if store is None:
        assert native is not None
        return native, "the rows are not in memory"
    if store.size < THRESHOLDS.compiled_rows:
        obstacle: str | None = "the rows are few"
    elif os.environ.get("FRAME_METRICS_COMPILE") == "0":
        obstacle = "FRAME_METRICS_COMPILE is 0"
    else:
        obstacle = _obstacle_to_compiling()
    if obstacle is None:
        from frame_metrics._engines.compiled import keys, loop

        code = _or_numpy(keys.code, code_by_host)
        accumulate = _or_numpy(loop.accumulate, numpy_loop.accumulate)
        return MemoryEngine("compiled", store, code, accumulate), "the rows are many and in memory"
    is_large = store.size >= THRESHOLDS.query_rows
    if native is not None and is_large and pl.thread_pool_size() >= THRESHOLDS.query_threads:
        return native, f"{obstacle}, and polars has more threads than NumPy can use"
    return MemoryEngine("numpy", store, code_by_host, numpy_loop.accumulate), obstacle


def _or_numpy(compiled: Callable[P, T], plain: Callable[P, T]) -> Callable[P, T]:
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
    if needs := lacking("fast"):
        return f"the extra `fast` needs {needs[0]}"
    try:
        with no_fork:  # A child would wait for ever for a module that was half imported.
            from frame_metrics._engines.compiled import jit, keys  # noqa: F401

            jit.check_runs()
    except (ImportError, OSError) as error:
        return f"llvmlite cannot run here ({error})"
    return None
