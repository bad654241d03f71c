"""This module reads a DuckDB relation, and runs the SQL engine's steps on it."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

import duckdb
import pyarrow as pa

from frame_metrics._backends.sql_frame import SqlFrame, SqlKind
from frame_metrics._groups.keys import Field

_KINDS: dict[str, SqlKind] = {
    **dict.fromkeys(("float", "double"), "floats"),
    **dict.fromkeys(("boolean", "null"), "flags"),
    **dict.fromkeys(("varchar", "enum"), "text"),
    **dict.fromkeys(("uuid", "blob", "time"), "other keys"),
    **dict.fromkeys(("list", "array", "struct", "map"), "nested values"),
    "interval": "durations",
}
# Pairs of texts that some collation finds equal: by case, by accent, and by how an accent is coded.
_SPELLINGS = (("a", "A"), ("a", "\u00e1"), ("\u00e1", "a\u0301"))


def _kind(name: str) -> SqlKind:
    if name.endswith(("int", "integer", "decimal")):
        return "numbers"
    if name.startswith(("date", "timestamp")):
        return "zoned times" if "with time zone" in name else "dates"
    return _KINDS.get(name, "other values")


class DuckDBFrame(SqlFrame):
    """A DuckDB frame builds each query from the methods of the caller's relation."""

    name = "DuckDB"
    sorts_all_rows = True
    # A cast to TIMESTAMP would round nanoseconds up, and follow DuckDB's `Calendar` setting.
    zoneless_microseconds = utc_microseconds = duration_microseconds = "epoch_us({0})"
    local_microseconds = "epoch_us({0}) + 1000000 * date_part('timezone', {0})"
    lowest_spelling = "decode(min(encode({0})))"
    conversions: ClassVar = {"dates": "epoch(column)", "durations": "epoch(column)"}

    def __init__(self, relation: Any) -> None:
        self._types = types = relation.types
        fields = [
            Field(label, i, 32 if types[i].id == "float" else 64)
            for i, label in enumerate(relation.columns)
        ]
        renamed = relation.project(", ".join(f"#{i + 1} AS f{i}" for i in range(len(fields))))
        super().__init__(renamed, fields, [_kind(dtype.id) for dtype in types])

    def _key(self, position: int) -> str:
        # Arrow has no 128-bit integer, and DuckDB's own export silently loses digits.
        if self._types[position].id.endswith("hugeint"):
            return f"CAST(CAST(f{position} AS VARCHAR) AS DECIMAL(38, 0))"
        return super()._key(position)

    def type_name(self, position: int) -> str:
        return str(self._types[position])

    def is_collated(self, position: int) -> bool:
        """Asks DuckDB to compare spellings, on no rows, as a type does not show its collation."""
        if self._types[position].id != "varchar":
            return False
        tests = (f"coalesce(min(f{position}), '{a}') = '{b}'" for a, b in _SPELLINGS)
        return bool(self._relation.limit(0).aggregate(" OR ".join(tests)).fetchall()[0][0])

    def project(self, rows: Any, columns: Sequence[str]) -> Any:
        return rows.project(", ".join(columns))

    def add(self, rows: Any, columns: Sequence[str]) -> Any:
        """Appends columns, in a step that DuckDB cannot inline.

        Inlining writes a shared column out wherever it is used, which with many models takes
        minutes to plan. DuckDB leaves a step with random() whole, and drops that column later.
        """
        return super().add(rows, [*columns, f"random() AS unused{len(rows.columns)}"])

    def group(self, rows: Any, keys: Sequence[str], columns: Sequence[str]) -> Any:
        return rows.aggregate(", ".join([*keys, *columns]), ", ".join(keys))

    def join_table(self, rows: Any, table: pa.Table, types: Sequence[int | None], on: str) -> Any:
        """Left-joins a table, which goes into the query as constants.

        A relation does not give its connection to register a table with, and a connection may
        forbid finding a table among Python's variables.
        """
        names = table.column_names
        one_row = self._relation.limit(0).aggregate("count(*)")
        texts = (duckdb.ConstantExpression(json.dumps(_texts(column))) for column in table.columns)
        lists = one_row.select(*(text.alias(name) for text, name in zip(texts, names, strict=True)))
        unnested = self.project(
            lists, [f"unnest(from_json({n}, '[\"VARCHAR\"]')) {n}" for n in names]
        )
        casts = (
            duckdb.ColumnExpression(name).cast(self._key_type(position)).alias(name)
            for name, position in zip(names, types, strict=True)
        )
        return rows.join(unnested.select(*casts).set_alias(f"t_{names[-1]}"), on, "left")

    def _key_type(self, position: int | None) -> Any:
        if position is None:
            return duckdb.sqltype("DOUBLE")
        return self._relation.project(self._key(position)).types[0]

    def fetch(self, rows: Any) -> pa.Table:
        return rows.to_arrow_table()


def _texts(column: Any) -> list[str | None]:
    """Returns each value as text that DuckDB casts back to exactly that value."""
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        blobs = column.to_pylist()
        return [None if b is None else "".join(f"\\x{byte:02X}" for byte in b) for b in blobs]
    if pa.types.is_duration(column.type):
        lengths = column.cast(pa.duration("us")).cast(pa.int64()).to_pylist()
        return [None if length is None else f"{length} microseconds" for length in lengths]
    texts: list[str | None] = column.cast(pa.large_string()).to_pylist()
    return texts
