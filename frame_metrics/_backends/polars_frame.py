"""This module checks and reads a polars frame, eager or lazy."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl

from frame_metrics import _messages as messages
from frame_metrics._backends import polars_columns
from frame_metrics._backends.frame import Dtypes, LocalFrame, as_vector
from frame_metrics._backends.polars_columns import describe_dtype
from frame_metrics._checks import is_array
from frame_metrics._engines.choice import can_compile
from frame_metrics._engines.memory import Store
from frame_metrics._engines.polars import PolarsEngine, nan_to_null, translator
from frame_metrics._engines.protocol import Values
from frame_metrics._engines.rows import MemoryRows, Rows, in_best_engine
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.bins import BinKey
from frame_metrics._groups.calendars import Calendar
from frame_metrics._groups.columns import EXACT_MICROSECONDS
from frame_metrics._groups.keys import Field, FieldKey
from frame_metrics._groups.threads import at_once
from frame_metrics._typing import Array, Column, KeySpec, TimeKind, ValueSpec

_FLOAT_BITS: dict[Any, int] = {pl.Float16: 16, pl.Float32: 32}
_DTYPES: dict[Any, pl.DataType] = {
    int: pl.Int64(),
    float: pl.Float64(),
    str: pl.String(),
    bool: pl.Boolean(),
}
_CONVERSIONS = {
    "durations": "pl.col(name).dt.total_seconds(fractional=True)",
    "dates": 'pl.col(name).dt.epoch("s")',
}


class _Source(NamedTuple):
    """A source says where a polars field's values come from, and which type they have."""

    # A column's position, an expression, or the values.
    given: int | pl.Expr | pl.Series
    dtype: pl.DataType

    def expression(self) -> pl.Expr:
        if isinstance(self.given, int):
            return pl.nth(self.given)  # pl.col would read "*" and "^...$" as patterns.
        return self.given if isinstance(self.given, pl.Expr) else pl.lit(self.given)


class PolarsFrame(LocalFrame):
    """A polars frame takes names, expressions and, if it is eager, Series and arrays as fields."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame
        # None for a lazy frame.
        self._eager = frame if isinstance(frame, pl.DataFrame) else None
        self._schema = frame.collect_schema() if self._eager is None else None
        super().__init__(polars_columns, frame.columns if self._schema is None else [*self._schema])
        self._labelled: dict[int, Field] = {}
        self._derived: list[Field] = []
        self._columns: dict[Field, pl.Series] = {}

    def _empty(self) -> pl.DataFrame:
        return self._frame.collect_schema().to_frame()

    def several(self, spec: Any) -> list[Any] | None:
        if not isinstance(spec, pl.Expr) or not spec.meta.has_multiple_outputs():
            return None
        names = self._empty().select(spec).columns
        if spec.meta.is_column_selection():
            return list(names)
        return [pl.struct(spec).struct.field(name) for name in names] if len(names) > 1 else None

    def key_fields(self, argument: str, spec: KeySpec) -> list[Field]:
        several = self.several(spec)
        return [self._field(argument, one) for one in ([spec] if several is None else several)]

    def field(self, argument: str, spec: ValueSpec) -> Field:
        field = self._field(argument, spec)
        given = field.source.given
        is_of_columns = isinstance(given, pl.Expr) and given.meta.root_names()
        # An aggregate gives a row even on an empty frame.
        if is_of_columns and self._empty().select(given).height:
            fix = "To give each row its group's aggregate, add .over(keys), or assign it first."
            raise messages.aggregates(argument, given, fix)
        return field

    def _field(self, argument: str, spec: ValueSpec) -> Field:
        if isinstance(spec, pl.Expr):
            return self._expression_field(argument, spec)
        if is_array(spec):
            return self._series_field(argument, spec)
        position = self.position(argument, spec)
        if position not in self._labelled:
            if self._eager is None:
                assert self._schema is not None
                field = _field(spec, position, self._schema[spec])
            else:
                # Series methods run as expressions, which would read "^a$" as a pattern.
                column = self._eager.to_series(position).alias("")
                self._columns[field := _field(spec, position, column.dtype)] = column
            self._labelled[position] = field
        return self._labelled[position]

    def _expression_field(self, argument: str, expression: pl.Expr) -> Field:
        for name in expression.meta.root_names():
            self.position(argument, name)
        [(name, dtype)] = self._frame.lazy().select(expression).collect_schema().items()
        if expression.meta.is_column_selection():
            return self._field(argument, name)
        for known in self._derived:
            if isinstance(known.source.given, pl.Expr) and known.source.given.meta.eq(expression):
                return known
        self._derived.append(_field(name, expression, dtype))
        return self._derived[-1]

    def _series_field(self, argument: str, values: Any) -> Field:
        what = f"Series {values.name!r}" if isinstance(values, pl.Series) else "array"
        if self._eager is None:
            raise messages.not_lined_up(argument, what, "a LazyFrame's rows are not known yet")
        series = values if isinstance(values, pl.Series) else pl.Series(as_vector(argument, values))
        if len(series) != self._eager.height:
            raise messages.wrong_length(argument, what, len(series), self._eager.height)
        name, series = getattr(values, "name", None) or "key", series.alias("")
        for known in self._derived:
            given = known.source.given
            if known.name == name and isinstance(given, pl.Series) and given.equals(series):
                return known
        self._derived.append(field := _field(str(name), series, series.dtype))
        self._columns[field] = series
        return field

    def as_numbers(self, argument: str, field: Field) -> Field:
        dtype = field.source.dtype
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            return field
        kind = describe_dtype(dtype)
        known = self._read(field).drop_nulls() if self._eager is not None else None
        if kind == "text" and known is not None and not len(known):
            return field  # read_csv gives an empty column the String type.
        shown = known if kind == "text" and known is not None else ()
        raise messages.not_numbers(argument, field.name, kind, shown, _CONVERSIONS.get(kind, ""))

    def time_kind(self, argument: str, field: Field) -> TimeKind:
        return polars_columns.time_kind(argument, field.name, self.like(field))

    def like(self, field: Field) -> Column:
        return pl.Series("", [], field.source.dtype)

    def _read(self, field: Field) -> pl.Series:
        if field not in self._columns:
            assert self._eager is not None
            self._columns[field] = _read_from(self._eager, field)
        return self._columns[field]

    def _fields(self) -> list[Field]:
        return [*self._labelled.values(), *self._derived]

    def rows(self, needs_sorting: bool = False) -> Rows:
        if not needs_sorting and self._eager is None and not _is_in_memory(self._frame.lazy()):
            scan = PolarsEngine(self.backend, self._select, in_batches=can_compile())
            return Rows(self.backend, self.inputs, scan)
        native = PolarsEngine(self.backend, self._select)
        # polars can panic on nested or object keys. In memory they are factorized, or refused.
        dtypes = (field.source.dtype for field in self._fields())
        if needs_sorting or any(d.is_nested() or isinstance(d, pl.Object) for d in dtypes):
            return self.load()
        return in_best_engine(self._store(self._in_memory()), self.inputs, native)

    def load(self) -> MemoryRows:
        return MemoryRows(self._store(self._in_memory()), self.inputs)

    def _in_memory(self) -> pl.DataFrame | pl.LazyFrame:
        """Returns the frame, collected if it is a lazy frame with no step of its own."""
        if self._eager is None and _is_in_memory(self._frame.lazy()):
            return self._frame.lazy().collect(engine="in-memory")
        return self._frame

    def _store(self, frame: pl.DataFrame | pl.LazyFrame) -> Store:
        """Returns a store of the fields' columns. A lazy frame's columns are collected now."""
        if frame is self._eager:
            return Store(self.backend, frame.height, self._read)
        if isinstance(frame, pl.DataFrame):
            return Store(self.backend, frame.height, cache(partial(_read_from, frame)))
        columns = _collect(frame, self._fields())
        return Store(self.backend, len(next(iter(columns.values()))), columns.__getitem__)

    def _select(self, keys: Mapping[str, Field], values: Mapping[str, Values]) -> pl.LazyFrame:
        """Returns the query that the polars engine starts from: these keys, and floats."""
        columns = [_as_float(given).alias(name) for name, given in values.items()]
        for name, field in keys.items():
            key = field.source.expression()
            columns.append(
                (key.fill_nan(None) if field.source.dtype.is_float() else key).alias(name)
            )
        return _on_every_row(self._frame, columns)

    def deliver(self, schema: Dtypes, compute: Callable[[], dict[Hashable, Column]]) -> Any:
        if self._eager is not None:
            return self.backend.frame(compute())
        dtypes = {str(name): _dtype(kind) for name, kind in schema.items()}
        return _when_collected(dtypes, lambda: self.backend.frame(compute()))

    def with_columns(self, columns: Mapping[str, Term], check: Callable[[], object] | None) -> Any:
        # Compiled loops beat polars' expressions, and those beat NumPy.
        if self._eager is not None and can_compile(len(self._eager)):
            if check is not None:
                check()
            values = self.load().evaluate(list(columns.values()))
            found = at_once(len(self._eager), *(partial(self.backend.column, v) for v in values))
            return self._eager.with_columns(**dict(zip(columns, found, strict=True)))
        translate = translator([_as_float(values) for values in self.inputs])
        added = [nan_to_null(translate(term)).alias(name) for name, term in columns.items()]
        if check is None:
            return self._frame.with_columns(added)

        def checked() -> pl.DataFrame:
            check()
            return self._frame.lazy().with_columns(added).collect()

        if self._eager is not None:
            return checked()
        return _when_collected(self._frame.with_columns(added).collect_schema(), checked)

    def filter(self, keep: Callable[[MemoryRows], Array]) -> Any:
        if self._eager is not None:
            return self._eager.filter(keep(self.load()))

        def filtered() -> pl.DataFrame:
            frame = self._frame.lazy().collect()
            return frame.filter(keep(MemoryRows(self._store(frame), self.inputs)))

        return _when_collected(self._frame.collect_schema(), filtered)


def _field(name: Hashable, given: int | pl.Expr | pl.Series, dtype: pl.DataType) -> Field:
    return Field(name, _Source(given, dtype), _FLOAT_BITS.get(type(dtype), 64))


def _is_in_memory(frame: pl.LazyFrame) -> bool:
    """Tells whether a frame is only `df.lazy()`, which shows only in the text of its plan."""
    return frame.explain(optimized=False).startswith("DF [")


def _read_from(frame: pl.DataFrame, field: Field) -> pl.Series:
    if isinstance(field.source.given, int):
        return frame.to_series(field.source.given).alias("")
    return _collect(frame, [field])[field]


def _on_every_row(frame: pl.DataFrame | pl.LazyFrame, columns: list[pl.Expr]) -> pl.LazyFrame:
    """Selects the columns so that even a constant has a value for each of the frame's rows."""
    # The frame's first column sets the length. polars does not read it unless it is used.
    return frame.lazy().select(*columns, pl.first().alias("first"))


def _collect(frame: pl.DataFrame | pl.LazyFrame, fields: list[Field]) -> dict[Field, pl.Series]:
    columns = [field.source.expression().alias(f"f{i}") for i, field in enumerate(fields)]
    try:
        selected = _on_every_row(frame, columns)
        if isinstance(frame, pl.DataFrame):
            # In memory the extra column costs nothing, and makes polars check the others' lengths.
            collected = selected.collect().drop("first")
        else:
            collected = selected.drop("first").collect()
    except pl.exceptions.ShapeError as error:
        names = " or ".join(repr(f.name) for f in fields if isinstance(f.source.given, pl.Expr))
        fix = "Filter the frame, and not the expression."
        raise messages.aggregates("frame", f"for {names}", fix) from error
    return {field: column.alias("") for field, column in zip(fields, collected, strict=True)}


def _as_float(values: Values) -> pl.Expr:
    """Returns the expression that reads an input as floats, with times in microseconds."""
    source: _Source = values.field.source
    column, dtype = source.expression(), source.dtype
    if values.clock == "local" and getattr(dtype, "time_zone", None):
        column = column.dt.replace_time_zone(None)
    if values.clock is not None:
        is_durations = isinstance(dtype, pl.Duration)
        ticks = column.dt.total_microseconds() if is_durations else column.dt.epoch("us")
        column = pl.when(ticks > EXACT_MICROSECONDS).then(ticks - ticks % 10**6).otherwise(ticks)
    return column if isinstance(dtype, pl.Float64) else column.cast(pl.Float64)


def _dtype(kind: FieldKey | type) -> pl.DataType:
    """Returns the type that a column of the result will have."""
    if isinstance(kind, type):
        return _DTYPES[kind]
    dtype: pl.DataType = kind.field.source.dtype
    match kind:
        case BinKey(cut=Calendar()):
            return pl.Int64() if dtype.is_numeric() else dtype
        case BinKey():
            return pl.String()
    return dtype


def _when_collected(
    schema: Mapping[str, pl.DataType], compute: Callable[[], pl.DataFrame]
) -> pl.LazyFrame:
    """Returns a LazyFrame that calls `compute` when it is collected.

    Some statistics take several queries, so the scoring cannot be one polars plan.
    """
    return pl.LazyFrame().map_batches(
        lambda _: compute(),
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
