"""This module reads a PySpark frame, classic or through Spark Connect.

Only DataFrame methods are called. `spark.sql` would make a view and drop it, which un-persists the
caller's frame.
"""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.sql import functions

from frame_metrics._backends.sql_frame import SqlFrame, SqlKind
from frame_metrics._groups.keys import Field
from frame_metrics._typing import Column

_KINDS: dict[str, SqlKind] = {
    **dict.fromkeys(("byte", "short", "integer", "long", "decimal"), "numbers"),
    **dict.fromkeys(("float", "double"), "floats"),
    **dict.fromkeys(("boolean", "void"), "flags"),
    **dict.fromkeys(("date", "timestamp_ntz"), "dates"),
    **dict.fromkeys(("string", "char", "varchar"), "text"),
    **dict.fromkeys(("binary", "time"), "other keys"),
    **dict.fromkeys(("array", "struct", "map"), "nested values"),
    "timestamp": "zoned times",
    "daytimeinterval": "durations",
}
# SQL for a zoneless time's microseconds since 1970. `timestampdiff` would pass through the
# session's zone, which skips some times when the clocks go forward.
_ON_THE_CLOCK = (
    "86400000000 * unix_date(CAST({0} AS DATE)) + 3600000000 * hour({0}) + 60000000L * minute({0})"
    " + CAST(1000000 * extract(SECOND FROM {0}) AS BIGINT)"
)
_AS_TEXT = (pa.null(), pa.large_string())
_KEY_BYTES, _NUMBER_BYTES = 40, 8


class SparkFrame(SqlFrame):
    """A Spark frame builds each query from the methods of the caller's DataFrame."""

    name = "Spark"
    sorts_all_rows = False
    zoneless_microseconds = local_microseconds = _ON_THE_CLOCK.format("CAST({0} AS TIMESTAMP_NTZ)")
    utc_microseconds = "unix_micros({0})"
    duration_microseconds = "1000000 * CAST(CAST({0} AS INTERVAL SECOND) AS DECIMAL(19, 6))"
    lowest_spelling = "min({0} COLLATE UTF8_BINARY)"
    conversions: ClassVar = {
        "dates": "unix_timestamp(column)",
        "durations": "column / INTERVAL 1 SECOND",
    }

    def __init__(self, frame: Any) -> None:
        self._session = frame.sparkSession
        self._types = [column.dataType for column in frame.schema.fields]
        names = [dtype.typeName() for dtype in self._types]
        fields = [
            Field(label, i, 32 if names[i] == "float" else 64, names[i] == "timestamp")
            for i, label in enumerate(frame.columns)
        ]
        renamed = frame.toDF(*(f"f{i}" for i in range(len(fields))))
        super().__init__(renamed, fields, [_KINDS.get(name, "other values") for name in names])

    def type_name(self, position: int) -> str:
        return str(self._types[position].simpleString())

    def is_collated(self, position: int) -> bool:
        return getattr(self._types[position], "collation", None) not in (None, "UTF8_BINARY")

    def project(self, rows: Any, columns: Sequence[str]) -> Any:
        return rows.selectExpr(*columns)

    def group(self, rows: Any, keys: Sequence[str], columns: Sequence[str]) -> Any:
        return rows.groupBy(*keys).agg(*map(functions.expr, columns))

    def join_table(self, rows: Any, table: pa.Table, types: Sequence[int | None], on: str) -> Any:
        # Spark takes neither Arrow's null type nor its large strings.
        plain = [c.cast(pa.string()) if c.type in _AS_TEXT else c for c in table.columns]
        lookup = self._session.createDataFrame(pa.table(plain, table.column_names))
        casts = map(self._as_type_of, table.column_names, types, strict=True)
        return rows.join(lookup.select(*casts).hint("broadcast"), functions.expr(on), "left")

    def _as_type_of(self, name: str, position: int | None) -> Any:
        if position is None:
            return functions.col(name).cast("double")
        if self.is_collated(position):  # In Spark 4.0, a cast keeps the old collation.
            return functions.collate(name, self._types[position].collation).alias(name)
        return functions.col(name).cast(self._types[position])

    def fetch(self, rows: Any) -> pa.Table:
        """Runs the query, but refuses more groups than the driver can hold without crashing."""
        room = self._setting("spark.driver.memory") // 4
        if most_result := self._setting("spark.driver.maxResultSize"):
            room = min(room, most_result // 2)
        keys = sum(not re.fullmatch(r"s\d+", name) for name in rows.columns)
        most = room // (keys * _KEY_BYTES + (len(rows.columns) - keys + 2) * _NUMBER_BYTES)
        table = (rows.limit(min(most + 1, 2**31 - 1)) if keys else rows).toArrow()
        if keys and len(table) > most:
            raise MemoryError(
                f"The statistics of more than {most:,} groups, sums, units or clusters would not "
                "fit Spark's driver. Use coarser keys in by, sum_to, average_over and cluster, "
                "score part of the frame, or raise spark.driver.memory and "
                "spark.driver.maxResultSize."
            )
        return table

    def _setting(self, name: str) -> int:
        """Returns a memory setting in bytes. The default is 1g, and a bare number is in MiB."""
        size = re.fullmatch(r"(\d+)([bkmgtp]?)b?", self._session.conf.get(name, "1g").lower())
        assert size is not None
        return int(int(size[1]) * 1024 ** "bkmgtp".index(size[2] or "m"))

    def in_pandas(self, name: object, labels: Any) -> Column:
        if pa.types.is_timestamp(labels.type) and labels.type.tz is not None:
            zone = self._session.conf.get("spark.sql.session.timeZone")
            labels = labels.cast(pa.timestamp(labels.type.unit, zone))
        return super().in_pandas(name, labels)
