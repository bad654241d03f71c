"""Checks and reads a polars frame, eager or lazy, and picks the engine for it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import polars as pl

from frame_metrics import problems
from frame_metrics.cells import Cells
from frame_metrics.engines.grouping import comes_in_runs
from frame_metrics.engines.in_memory import FrameSource
from frame_metrics.hosts import polars_columns, polars_query
from frame_metrics.hosts.polars_columns import describe_dtype
from frame_metrics.source import Array, Column, Key, Keys, Values
from frame_metrics.terms import Term

FRAME_TYPES = (pl.DataFrame, pl.LazyFrame)

FEWEST_QUERY_THREADS = 5
FEWEST_QUERY_ROWS = 1 << 16
_MOST_QUERY_STATISTICS = 12
_SAMPLE_ROWS = 1 << 10


class PolarsSource(FrameSource):
    frame: pl.DataFrame | pl.LazyFrame

    def __init__(
        self, frame: pl.DataFrame | pl.LazyFrame, empty: pl.DataFrame | None = None
    ) -> None:
        self.frame = frame
        self.is_lazy = isinstance(frame, pl.LazyFrame)
        self._use_query: bool | None = True if self.is_lazy else None
        self._expression_keys: list[tuple[pl.Expr, Keys]] = []
        self._columns: dict[int, pl.Series] = {}
        # A lazy frame's checks run on an empty frame with its schema.
        if isinstance(frame, pl.DataFrame):
            self._eager = frame
        else:
            self._eager = frame.collect_schema().to_frame() if empty is None else empty
        super().__init__(polars_columns, self._eager.columns, self._eager.height)

    def run(self, build: Callable[[Self], Any]) -> Any:
        if not self.is_lazy:
            return build(self)
        # A run on no rows checks the arguments and gives the schema. Some statistics take
        # several queries, so the real run is a step of its own rather than one plan.
        dry_run = type(self)(self._eager)
        dry_run.check_numbers = self.check_numbers  # type: ignore[method-assign]

        def real_run(_: pl.DataFrame) -> Any:
            result = build(type(self)(self.frame, self._eager))
            return result.collect() if isinstance(result, pl.LazyFrame) else result

        return pl.LazyFrame().map_batches(
            real_run,
            schema=build(dry_run).schema,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    def load(self, labels: Sequence[Hashable]) -> Self:
        frame = self.frame
        if self.is_lazy:
            frame = frame.lazy().select(map(self._expression, dict.fromkeys(labels))).collect()
        loaded = type(self)(frame)
        loaded._use_query = False
        return loaded

    def column(self, label: Hashable, argument: str = "") -> Column:
        position = self.position(argument, label)
        if position not in self._columns:
            # Series methods run as expressions, which would read a name like "^a$" as a pattern.
            self._columns[position] = self._eager.to_series(position).alias("")
        return self._columns[position]

    def _expression(self, label: Hashable) -> pl.Expr:
        return pl.nth(self.labels.index(label))  # pl.col would read "*" and "^...$" as patterns.

    def check_numbers(self, argument: str, label: Hashable) -> None:
        column = self.column(label, argument)
        dtype = column.dtype
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            return
        # read_csv gives an empty column the String type.
        if dtype != pl.String or self.is_lazy or column.null_count() < len(column):
            raise problems.not_numbers(argument, label, describe_dtype(dtype), column.drop_nulls())

    def resolve_key(self, argument: str, spec: Any) -> Keys:
        if isinstance(spec, pl.Series):
            if self.is_lazy or len(spec) != self.rows:
                raise ValueError(
                    f"{argument}: the Series {spec.name!r} does not line up with the frame's rows. "
                    "Put it in the frame as a column and pass its name."
                )
            key = self.add_key(spec.name or "key", spec.alias(""), spec)
            return (self.shared_key((pl.Series, id(spec)), key),)
        if not isinstance(spec, pl.Expr):
            return super().resolve_key(argument, spec)
        if not spec.meta.has_multiple_outputs():
            for name in spec.meta.root_names():
                self.position(argument, name)
        names = self._eager.lazy().select(spec).collect_schema().names()
        if spec.meta.is_column_selection():
            return tuple(map(self.named_key, names))
        for seen, keys in self._expression_keys:
            if seen.meta.eq(spec):
                return keys
        fields = [spec] if len(names) == 1 else [pl.struct(spec).struct.field(n) for n in names]
        keys = tuple(map(Key, names, fields))
        self._expression_keys.append((spec, keys))
        return keys

    def read_key(self, key: Key) -> Column:
        if isinstance(key.spec, pl.Expr):
            return self._eager.with_columns(key.spec).get_column(str(key.name)).alias("")
        return self.column(key.name)

    def reduce(self, keys: Keys, statistics: Sequence[Term]) -> Cells:
        if self._use_query is None:  # Decided once, as a lookup stays with its engine.
            self._use_query = self._query_is_faster(keys, statistics)
        if not self._use_query:
            return super().reduce(keys, statistics)
        names, values, lookups = self.query_inputs(keys, statistics)
        rows = self._select(names, values)
        for on, found in lookups:
            if on:
                rows = rows.join(
                    pl.LazyFrame(on | found), on=list(on), how="left", nulls_equal=True
                )
            else:
                rows = rows.with_columns(**{n: pl.lit(float(v[0])) for n, v in found.items()})
        labels, results = polars_query.aggregate(rows, [names[key] for key in keys], statistics)
        size = len(labels[0]) if keys else 1
        return Cells(self.host, dict(zip(keys, labels, strict=True)), size, results)

    def _query_is_faster(self, keys: Keys, statistics: Sequence[Term]) -> bool:
        if self.rows < FEWEST_QUERY_ROWS or len(statistics) > _MOST_QUERY_STATISTICS:
            return False
        dtypes = [self._key(key)[1] for key in keys]
        # polars can panic on these keys, where NumPy's route codes them or names the cause.
        if any(dtype.is_nested() or dtype == pl.Object for dtype in dtypes):
            return False
        if any(statistic.op == "quantile" for statistic in statistics):
            return False
        # On one core a query takes two to six times as long as NumPy on two, but it uses them all.
        if pl.thread_pool_size() >= FEWEST_QUERY_THREADS and self.rows >= 8 * FEWEST_QUERY_ROWS:
            return True
        return dtypes == [pl.String] and self._is_quick_to_hash(self.key_column(keys[0]))

    def _is_quick_to_hash(self, texts: pl.Series) -> bool:
        """Up to some thousands of shuffled texts, a query hashes them faster than we code them."""
        if comes_in_runs(self.host, texts):
            return False
        return len(set(texts[:_SAMPLE_ROWS].to_list())) < 0.9 * _SAMPLE_ROWS

    def _key(self, key: Key) -> tuple[pl.Expr, pl.DataType]:
        if isinstance(key.spec, pl.Expr):
            [dtype] = self._eager.lazy().select(key.spec).collect_schema().dtypes()
            return key.spec, dtype
        if isinstance(key.spec, pl.Series):
            return pl.lit(key.spec), key.spec.dtype
        return self._expression(key.name), self.column(key.name).dtype

    def _select(self, keys: dict[Key, str], values: dict[str, Values]) -> pl.LazyFrame:
        columns = [self._values(given).alias(name) for name, given in values.items()]
        for key, name in keys.items():
            column, dtype = self._key(key)
            columns.append((column.fill_nan(None) if dtype.is_float() else column).alias(name))
        return self.frame.lazy().select(columns or pl.first())

    def _values(self, values: Values) -> pl.Expr:
        column = self._expression(values.label)
        if values.time in ("dates", "zoned times"):
            column = column.dt.epoch("us")
        is_float64 = isinstance(self.column(values.label).dtype, pl.Float64)
        return column if is_float64 else column.cast(pl.Float64)

    def with_columns(self, columns: dict[str, Term]) -> Any:
        inputs = [self._values(given) for given in self.inputs if isinstance(given, Values)]
        translate = polars_query.translator(inputs)
        return self.frame.with_columns(
            polars_query.nan_to_null(translate(term)).alias(name) for name, term in columns.items()
        )

    def filter(self, keep: Array) -> Any:
        return self._eager.filter(keep)
