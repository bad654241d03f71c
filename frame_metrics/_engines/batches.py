"""This module reduces a polars scan one batch at a time, as rows in memory."""

from collections.abc import Mapping

import polars as pl

from frame_metrics._engines.choice import memory_engine
from frame_metrics._engines.memory import Store
from frame_metrics._engines.protocol import Query, Values
from frame_metrics._engines.queries import column_name
from frame_metrics._formulas.operations import Op
from frame_metrics._formulas.terms import column, find
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.group_stats import GroupStats, combine_stats
from frame_metrics._groups.keys import Field, Key
from frame_metrics._groups.thresholds import THRESHOLDS


def reduce_in_batches(
    backend: Backend, rows: pl.LazyFrame, query: Query, names: Mapping[Key, str]
) -> GroupStats:
    """Answers a query from rows that have its keys and its columns, named as in its outline."""
    inputs = [Values(Field(column_name(column(i)), None)) for i in range(len(query.inputs))]
    read = map(column_name, find(query.statistics, [Op.COLUMN]))
    rows = rows.select(*(names[key] for key in query.keys), *read) if query.keys else rows

    def reduce(batch: pl.DataFrame) -> GroupStats:
        keys = {key: batch[names[key]] for key in query.keys}
        store = Store(backend, len(batch), lambda field: batch[str(field.name)], keys)
        engine, _ = memory_engine(store)
        return engine.reduce(query._replace(inputs=inputs))

    parts: list[GroupStats] = []
    for batch in rows.collect_batches(chunk_size=THRESHOLDS.batch_rows, engine="streaming"):
        parts.append(reduce(batch))
        # Combining only once the groups have piled up keeps both time and memory linear.
        if sum(part.size for part in parts[1:]) > max(parts[0].size, THRESHOLDS.batch_rows // 4):
            parts = [combine_stats(*parts)]
    return combine_stats(*parts) if parts else reduce(pl.DataFrame(schema=rows.collect_schema()))
