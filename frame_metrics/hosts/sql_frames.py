"""What DuckDB and Spark frames share. Statistics come back through Arrow, into pandas."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Literal

import pandas as pd
import pyarrow as pa

from frame_metrics import problems
from frame_metrics.cells import Cells
from frame_metrics.engines import sql
from frame_metrics.hosts import pandas_columns
from frame_metrics.source import Column, Key, Keys, Source, TimeKind, Values
from frame_metrics.statistics import ROWS
from frame_metrics.terms import Term

Kind = Literal[
    "numbers", "floats", "flags", "dates", "zoned times", "text", "nested values", "other values"
]


def _nullable(dtype: Any) -> Any:
    """Keeps integer and boolean keys what they are, whether or not one is null."""
    if pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        return pd.array(pa.array([], dtype).to_numpy(zero_copy_only=False)).dtype
    return None


def _in_pandas(key: Key, labels: Any) -> Column:
    try:
        return pandas_columns.unwrap(labels.to_pandas(types_mapper=_nullable))
    except ValueError as error:  # DuckDB has infinite dates.
        raise problems.not_a_key(key.name, f"pandas cannot hold a value ({error})") from error


class SqlSource(Source):
    """`relation` has the frame's columns as f0, f1, ..."""

    # SQL for the microseconds since 1970 of `{0}`.
    microseconds: ClassVar[dict[str, str]]

    def __init__(self, relation: Any, labels: Sequence[str], kinds: Sequence[Kind]) -> None:
        super().__init__(pandas_columns, labels)
        self._relation, self._kinds = relation, kinds

    @abstractmethod
    def select(self, query: str, rows: Any, lookup: Any = None) -> Any:
        """The query as a relation, with `{rows}` a relation and `{lookup}` an Arrow table."""

    @abstractmethod
    def fetch(self, relation: Any) -> Any:
        """The relation as an Arrow table."""

    def check_numbers(self, argument: str, label: Hashable) -> None:
        kind = self._kinds[self.position(argument, label)]
        if kind not in ("numbers", "floats", "flags"):
            raise problems.not_numbers(argument, label, kind, [])

    def time_kind(self, argument: str, label: Hashable) -> TimeKind:
        match kind := self._kinds[self.position(argument, label)]:
            case "numbers" | "floats":
                return "numbers"
            case "dates" | "zoned times":
                return kind
        raise problems.not_times(argument, label, kind)

    def resolve_key(self, argument: str, spec: Any) -> Keys:
        if self._kinds[self.position(argument, spec)] == "nested values":
            raise problems.not_a_key(spec, "it holds nested values")
        return super().resolve_key(argument, spec)

    def _key(self, label: Hashable) -> str:
        i = self.labels.index(label)
        return f"nullif(f{i}, {sql.NAN})" if self._kinds[i] == "floats" else f"f{i}"

    def _values(self, values: Values) -> str:
        column = f"f{self.labels.index(values.label)}"
        if values.time in self.microseconds:
            column = self.microseconds[values.time].format(column)
        return f"CAST({column} AS DOUBLE)"

    def reduce(self, keys: Keys, statistics: Sequence[Term]) -> Cells:
        terms = list(dict.fromkeys((ROWS, *statistics)))
        names, values, lookups = self.query_inputs(keys, terms)
        columns = [f"{self._key(key.name)} AS {name}" for key, name in names.items()]
        columns += [f"{self._values(given)} AS {name}" for name, given in values.items()]
        rows = self.select(f"SELECT {', '.join(columns) or 'f0'} FROM {{rows}}", self._relation)
        for on, found in lookups:
            joined = " AND ".join(f"r.{name} IS NOT DISTINCT FROM l.{name}" for name in on)
            table = pa.table(
                {name: pa.array(column, from_pandas=True) for name, column in on.items()} | found
            )
            rows = self.select(
                f"SELECT r.*, {', '.join(f'l.{name}' for name in found)} "
                f"FROM {{rows}} AS r LEFT JOIN {{lookup}} AS l ON {joined or 'TRUE'}",
                rows,
                table,
            )
        table = self.fetch(self.select(sql.aggregation([names[k] for k in keys], terms), rows))
        labels = {key: _in_pandas(key, table[names[key]]) for key in keys}
        results = {term: table[f"s{i}"].to_numpy() for i, term in enumerate(terms)}
        return Cells(self.host, labels, len(table), results).in_key_order()
