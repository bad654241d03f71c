"""PySpark frames."""

from typing import Any, ClassVar

from frame_metrics.hosts.sql_frames import Kind, SqlSource

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("byte", "short", "integer", "long", "decimal"), "numbers"),
    **dict.fromkeys(("float", "double"), "floats"),
    **dict.fromkeys(("boolean", "void"), "flags"),
    **dict.fromkeys(("date", "timestamp_ntz"), "dates"),
    "timestamp": "zoned times",
    "string": "text",
    **dict.fromkeys(("array", "struct", "map"), "nested values"),
}


class SparkSource(SqlSource):
    microseconds: ClassVar = {
        "dates": "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', "
        "CAST({0} AS TIMESTAMP_NTZ))",
        "zoned times": "unix_micros({0})",
    }

    def __init__(self, frame: Any) -> None:
        fields = frame.schema.fields
        kinds = [_KINDS.get(field.dataType.typeName(), "other values") for field in fields]
        renamed = frame.toDF(*(f"f{i}" for i in range(len(fields))))
        super().__init__(renamed, [field.name for field in fields], kinds)

    def select(self, query: str, rows: Any, lookup: Any = None) -> Any:
        spark = rows.sparkSession
        if lookup is None:
            return spark.sql(query, rows=rows)
        return spark.sql(query, rows=rows, lookup=spark.createDataFrame(lookup).hint("broadcast"))

    def fetch(self, relation: Any) -> Any:
        return relation.toArrow()
