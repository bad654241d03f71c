"""DuckDB relations."""

from typing import Any, ClassVar
from uuid import uuid4

from frame_metrics.hosts.sql_frames import Kind, SqlSource


def _kind(name: str) -> Kind:
    if name.endswith(("int", "integer", "decimal")):
        return "numbers"
    if name.startswith(("date", "timestamp")):
        return "zoned times" if "with time zone" in name else "dates"
    kinds: dict[str, Kind] = {
        "float": "floats",
        "double": "floats",
        "boolean": "flags",
        "null": "flags",
        "varchar": "text",
        "enum": "text",
        **dict.fromkeys(("list", "array", "struct", "map"), "nested values"),
    }
    return kinds.get(name, "other values")


class DuckDBSource(SqlSource):
    microseconds: ClassVar = {"dates": "epoch_us({0})", "zoned times": "epoch_us({0})"}

    def __init__(self, relation: Any) -> None:
        labels = relation.columns
        renamed = relation.project(", ".join(f"#{i + 1} AS f{i}" for i in range(len(labels))))
        super().__init__(renamed, labels, [_kind(dtype.id) for dtype in relation.types])

    def select(self, query: str, rows: Any, lookup: Any = None) -> Any:
        # A relation does not expose its connection, so DuckDB finds the table by this name.
        frame_metrics_lookup = lookup  # noqa: F841
        name = f"rows_{uuid4().hex}"
        return rows.query(name, query.format(rows=name, lookup="frame_metrics_lookup"))

    def fetch(self, relation: Any) -> Any:
        return relation.to_arrow_table()
