"""The one place where an engine is chosen. Set the logger `frame_metrics` to DEBUG to see why."""

import logging

import polars as pl

from frame_metrics._engines.memory import MemoryEngine, Store
from frame_metrics._engines.numpy_loop import accumulate
from frame_metrics._engines.protocol import Engine
from frame_metrics._groups.thresholds import THRESHOLDS

_log = logging.getLogger("frame_metrics")


def choose_engine(store: Store | None, query: Engine | None) -> Engine:
    """`store` has the rows if they are in memory, and `query` is the frame's own way to reduce."""
    engine, reason = _choose(store, query)
    _log.debug("Using the %s engine, as %s.", engine.name, reason)
    return engine


def _choose(store: Store | None, query: Engine | None) -> tuple[Engine, str]:
    if store is None:
        assert query is not None
        return query, "the rows are not in memory"
    is_large = store.size >= THRESHOLDS.query_rows
    if query is not None and is_large and pl.thread_pool_size() >= THRESHOLDS.query_threads:
        return query, "the frame is large, and polars has more threads than NumPy can use"
    return MemoryEngine("numpy", store, accumulate), "the rows are in memory"
