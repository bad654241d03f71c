"""This module has what DuckDB and Spark share. Results come through Arrow into pandas."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from frame_metrics import _messages as messages
from frame_metrics._backends import pandas_columns
from frame_metrics._backends.frame import Frame
from frame_metrics._engines import sql
from frame_metrics._engines.protocol import Values
from frame_metrics._engines.queries import Join
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.columns import EXACT_MICROSECONDS
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Field, Key
from frame_metrics._typing import Column, KeySpec, TimeKind, ValueSpec

# What a column holds. Of the types with no name here, "other keys" can be grouped by, and
# "other values" cannot, as they would not reach pandas whole.
type SqlKind = Literal[
    "numbers",
    "floats",
    "flags",
    "dates",
    "zoned times",
    "durations",
    "text",
    "other keys",
    "nested values",
    "other values",
]


class SqlFrame(Frame):
    """An SQL frame writes the steps of the SQL engine's queries, which its subclass runs.

    `relation` has the frame's columns renamed to f0, f1 and so on. A field's source is its
    position.
    """

    name: ClassVar[str]
    sorts_all_rows: ClassVar[bool]
    # SQL for the microseconds since 1970 of `{0}`: with no zone, on the local clock, and in UTC.
    zoneless_microseconds: ClassVar[str]
    local_microseconds: ClassVar[str]
    utc_microseconds: ClassVar[str]
    # SQL for the microseconds in the duration `{0}`.
    duration_microseconds: ClassVar[str]
    # SQL for the lowest spelling of the text `{0}`, byte by byte.
    lowest_spelling: ClassVar[str]
    # The SQL that an error suggests for turning dates or durations into numbers.
    conversions: ClassVar[Mapping[str, str]]

    def __init__(self, relation: Any, fields: Sequence[Field], kinds: Sequence[SqlKind]) -> None:
        super().__init__(pandas_columns, [field.name for field in fields])
        self._relation, self._fields, self._kinds = relation, fields, kinds

    @abstractmethod
    def project(self, rows: Any, columns: Sequence[str]) -> Any:
        """Returns the relation of these SQL expressions on each row."""

    @abstractmethod
    def group(self, rows: Any, keys: Sequence[str], columns: Sequence[str]) -> Any:
        """Returns the relation of the keys and these SQL aggregates, with a row for each group."""

    @abstractmethod
    def join_table(self, rows: Any, table: pa.Table, types: Sequence[int | None], on: str) -> Any:
        """Left-joins a table to the rows.

        For each of the table's columns, `types` has the position of the frame's column whose type
        it takes, or None for a float.
        """

    @abstractmethod
    def fetch(self, rows: Any) -> pa.Table:
        """Runs the query, and returns its result."""

    @abstractmethod
    def type_name(self, position: int) -> str: ...

    @abstractmethod
    def is_collated(self, position: int) -> bool:
        """Tells whether texts that are spelt differently can be equal in this column."""

    def field(self, argument: str, spec: ValueSpec) -> Field:
        return self._fields[self.position(argument, spec)]

    def _describe(self, field: Field) -> str:
        kind = self._kinds[field.source]
        return f"{self.type_name(field.source)} values" if kind.startswith("other") else kind

    def key_fields(self, argument: str, spec: KeySpec) -> list[Field]:
        field = self.field(argument, spec)
        if self._kinds[field.source] in ("nested values", "other values"):
            raise messages.not_a_key(spec, f"it holds {self._describe(field)}")
        return [field]

    def as_numbers(self, argument: str, field: Field) -> Field:
        kind = self._kinds[field.source]
        if kind in ("numbers", "floats", "flags"):
            return field
        conversion = self.conversions.get("dates" if kind == "zoned times" else kind, "")
        raise messages.not_numbers(argument, field.name, self._describe(field), (), conversion)

    def time_kind(self, argument: str, field: Field) -> TimeKind:
        match kind := self._kinds[int(field.source)]:
            case "numbers" | "floats":
                return "numbers"
            case "dates" | "zoned times":
                return kind
        raise messages.not_times(argument, field.name, self._describe(field))

    def holds_durations(self, field: Field) -> bool:
        return self._kinds[int(field.source)] == "durations"

    def like(self, field: Field) -> Column:
        """Returns an empty column of zoned times, to show their zone, or None for other fields."""
        if self._kinds[field.source] != "zoned times":
            return None
        empty = self.fetch(self.project(self._relation, [f"f{field.source}"]).limit(0))
        return self.in_pandas(field.name, empty[0])

    def rows(self, needs_sorting: bool = False) -> Rows:
        engine = sql.SqlEngine(self.name, self, self.sorts_all_rows)
        return Rows(self.backend, self.inputs, engine)

    def select(self, keys: Mapping[str, Field], values: Mapping[str, Values]) -> Any:
        """Returns the relation that a query starts from: these keys, and these inputs as floats."""
        columns = [f"{self._key(field.source)} AS {name}" for name, field in keys.items()]
        columns += [f"{self._values(given)} AS {name}" for name, given in values.items()]
        return self.project(self._relation, columns or ["f0"])

    def _key(self, position: int) -> str:
        """Returns the SQL that reads a column as a key, in which NaN is null."""
        column = f"f{position}"
        return f"nullif({column}, {sql.NAN})" if self._kinds[position] == "floats" else column

    def _values(self, values: Values) -> str:
        """Returns the SQL that reads an input as floats, with times in microseconds."""
        column = f"f{values.field.source}"
        if values.clock is not None:
            template = self.zoneless_microseconds
            if self.holds_durations(values.field):
                template = self.duration_microseconds
            if self._kinds[values.field.source] == "zoned times":
                template = (
                    self.utc_microseconds if values.clock == "utc" else self.local_microseconds
                )
            ticks = f"({template.format(column)})"
            cut = f"CASE WHEN {ticks} > {EXACT_MICROSECONDS} THEN {ticks} % 1000000 ELSE 0 END"
            column = f"{ticks} - {cut}"
        return f"CAST({column} AS DOUBLE)"

    def add(self, rows: Any, columns: Sequence[str]) -> Any:
        return self.project(rows, ["*", *columns])

    def join(self, rows: Any, names: Mapping[Key, str], table: Join) -> Any:
        """Gives each row its group's values from the table. A null key matches a null key."""
        suffix = next(iter(table.values))  # Keeps one table's keys apart from another's.
        keys = {
            f"{names[key]}_{suffix}": pa.array(labels, from_pandas=True)
            for key, labels in table.keys.items()
        }
        types = [*map(_position, table.keys), *(None for _ in table.values)]
        on = (f"{names[key]} IS NOT DISTINCT FROM {names[key]}_{suffix}" for key in table.keys)
        return self.join_table(rows, pa.table(keys | table.values), types, " AND ".join(on))

    def aggregate(
        self, rows: Any, keys: Mapping[Key, str], columns: Mapping[Term, str]
    ) -> GroupStats:
        """Runs the aggregation, and returns each group's keys and statistics."""
        results = [f"s{i}" for i in range(len(columns))]
        aggregates = [
            f"{sql} AS {name}" for sql, name in zip(columns.values(), results, strict=True)
        ]
        shown = []
        for key, name in keys.items():
            if (position := _position(key)) is not None and self.is_collated(position):
                # Each group would show any of its spellings, and totals would then split it.
                aggregates.append(f"{self.lowest_spelling.format(name)} AS spelt_{name}")
                name = f"min(spelt_{name}) OVER (PARTITION BY {name}) AS shown_{name}"
            shown.append(name)
        grouped = self.group(rows, list(keys.values()), aggregates)
        table = self.fetch(self.project(grouped, [*shown, *results]))
        labels = {key: self.in_pandas(key.name, table[i]) for i, key in enumerate(keys)}
        statistics = {t: table[name].to_numpy() for t, name in zip(columns, results, strict=True)}
        return GroupStats(self.backend, labels, len(table), statistics)

    def in_pandas(self, name: object, labels: Any) -> Column:
        """Returns an Arrow column of keys as a pandas column."""
        if str(labels.type) == "extension<arrow.bool8>":  # Under DuckDB's lossless conversion.
            labels = labels.cast(pa.int8()).cast(pa.bool_())
        if pa.types.is_interval(labels.type):
            labels = _as_durations(labels.combine_chunks())
        try:
            return pandas_columns.unwrap(labels.to_pandas(types_mapper=_nullable))
        except ValueError as error:  # DuckDB has infinite dates.
            raise messages.not_a_key(name, f"pandas cannot hold a value ({error})") from error


def _position(key: Key) -> int | None:
    """Returns the position of a key's column, or None for a computed key, which holds floats."""
    return None if key.stored is None else int(key.stored.source)


def _nullable(dtype: Any) -> Any:
    """Returns pandas' nullable type for integers and booleans, so a null keeps their type."""
    if pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        return pd.array(pa.array([], dtype).to_numpy(zero_copy_only=False)).dtype
    return None


def _as_durations(intervals: Any) -> Any:
    """Returns intervals as durations. A month is 30 days, as it is where DuckDB compares them."""
    parts = [one or pa.MonthDayNano([0, 0, 0]) for one in intervals.to_pylist()]
    months, days, nanoseconds = np.array(parts, np.int64).reshape(-1, 3).T
    microseconds = (30 * months + days) * 86_400_000_000 + nanoseconds // 1000
    return pa.array(microseconds.view("m8[us]"), mask=np.asarray(intervals.is_null()))
