"""This module defines the wrapper that stands for the caller's frame during one call."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from frame_metrics._checks import check_label, repeated
from frame_metrics._engines.protocol import Clock, Values
from frame_metrics._engines.rows import MemoryRows, Rows
from frame_metrics._formulas.terms import Term, column
from frame_metrics._groups.bins import BinKey, Bins
from frame_metrics._groups.calendars import Axis, Calendar, Point, RegularCalendar
from frame_metrics._groups.columns import Backend
from frame_metrics._groups.keys import (
    ColumnKey,
    Field,
    FieldKey,
    FieldKeys,
    WindowKey,
    as_list,
)
from frame_metrics._groups.windows import Rolling
from frame_metrics._messages import ambiguous, no_column
from frame_metrics._typing import Array, Column, KeySpec, TimeKind, ValueSpec

# The type of each column of a result: the key that it shows, or else int, float or str.
type Dtypes = Mapping[Hashable, FieldKey | type]


class Frame(ABC):
    """A frame checks the caller's names, and turns them into fields, keys and column terms.

    It does so before any row is scored. In each method, `argument` is the name of the caller's
    argument, for error messages.
    """

    def __init__(self, backend: Backend, labels: Sequence[Hashable]) -> None:
        self.backend, self.labels = backend, labels
        self.inputs: list[Values] = []
        self._keys: dict[Hashable, FieldKey] = {}

    @abstractmethod
    def field(self, argument: str, spec: ValueSpec) -> Field:
        """Returns the field that `spec` gives. The same column always gives the same object."""

    @abstractmethod
    def as_numbers(self, argument: str, field: Field) -> Field:
        """Returns the field, ready to be read as numbers, or raises if it holds something else."""

    @abstractmethod
    def time_kind(self, argument: str, field: Field) -> TimeKind:
        """Returns the kind of times that the field holds, or raises if it holds no times."""

    @abstractmethod
    def like(self, field: Field) -> Column:
        """Returns a column, perhaps empty, with the type that the field has in a result."""

    @abstractmethod
    def rows(self, needs_sorting: bool = False) -> Rows:
        """Opens the rows for one run, with every input that has been asked for so far."""

    def key_fields(self, argument: str, spec: KeySpec) -> list[Field]:
        """Returns the fields of one key. A polars selector can give several."""
        return [self.field(argument, spec)]

    def several(self, spec: Any) -> list[Any] | None:
        """Returns the columns in `spec` if it is the library's way to name several, or None."""
        return None

    def deliver(self, schema: Dtypes, compute: Callable[[], dict[Hashable, Column]]) -> Any:
        """Returns the result as a frame. For a lazy frame, `compute` runs on collection."""
        return self.backend.frame(compute())

    def has(self, label: Hashable) -> bool:
        return label in self.labels

    def position(self, argument: str, label: Hashable) -> int:
        """Returns the position of the one column with this label, or raises."""
        if check_label(argument, label) not in self.labels:
            raise no_column(argument, label, self.labels)
        if self.labels.count(label) > 1:
            raise ambiguous(argument, label)
        return self.labels.index(label)

    def number(self, argument: str, spec: ValueSpec) -> Term:
        """Returns the term that reads one column as numbers."""
        if isinstance(spec, list) or self.several(spec) is not None:
            raise TypeError(f"{argument} takes one column, not several. Make a call for each.")
        return self.term(Values(self.as_numbers(argument, self.field(argument, spec))))

    def time(self, argument: str, field: Field, clock: Clock = "utc") -> Term:
        """Returns the term that reads a field's times, as microseconds unless they are numbers."""
        if self.axis(argument, field) == "numbers":
            return self.term(Values(self.as_numbers(argument, field)))
        return self.term(Values(field, clock))

    def term(self, values: Values) -> Term:
        """Returns the column term for an input, and adds the input to `inputs` if it is new."""
        if values not in self.inputs:
            self.inputs.append(values)
        return column(self.inputs.index(values))

    def field_of(self, term: Term) -> Field:
        """Returns the field that a column term reads."""
        field: Field = self.inputs[term.value].field
        return field

    def keys(self, argument: str, spec: KeySpec) -> FieldKeys:
        """Resolves one key or a list of them. Equal keys are one object, across all arguments."""
        keys = [*self._resolve(argument, part) for part in as_list(spec)]
        if twice := repeated([key.name for key in keys]):
            raise ValueError(f"{argument}: two keys are named {twice[0]!r}. Drop or rename one.")
        return tuple(keys)

    def _resolve(self, argument: str, spec: KeySpec) -> list[FieldKey]:
        if isinstance(spec, list):
            raise TypeError(f"{argument} takes one flat list of keys, but it holds {spec!r}.")
        if isinstance(spec, Bins):
            return [self.bin_key(argument, self.field(argument, spec.column), spec)]
        if isinstance(spec, Rolling):
            [along] = self._resolve(argument, spec.column)
            spec.window.check_suits(argument, self.axis(argument, along.field))
            name = along.name if spec.name is None else spec.name
            window = WindowKey(name, along.field, spec, along, spec.window)
            return [self._keys.setdefault((along, spec.window, name), window)]
        fields = self.key_fields(argument, spec)
        return [self._keys.setdefault(own, ColumnKey(own.name, own, spec)) for own in fields]

    def column_key(self, field: Field) -> FieldKey:
        return self._keys.setdefault(field, ColumnKey(field.name, field, field.name))

    def bin_key(self, argument: str, field: Field, spec: Bins) -> FieldKey:
        """Returns the key that cuts this field as `spec` says."""
        cut, name = spec.cut, field.name if spec.name is None else spec.name
        if isinstance(cut, Calendar):
            cut.check_suits(argument, axis := self.axis(argument, field))
            instants = None
            if isinstance(cut, RegularCalendar):
                if axis == "zoned times" and cut.splits_repeated_hour:
                    instants = self.time(argument, field)
                if axis == "durations" and cut.start is None:  # Weeks of these have no Monday.
                    cut = replace(cut, start=Point(axis, 0))
            key = BinKey(
                name, field, spec, cut, self.time(argument, field, "local"), instants, axis
            )
        elif self.holds_dates(field) or self.holds_durations(field):
            raise TypeError(
                f"{argument}: column {field.name!r} holds {self.axis(argument, field)}, so bin it "
                f"by a duration, as in fm.bins({field.name!r}, '1w'), or by edges of its own type."
            )
        else:
            key = BinKey(
                name, field, spec, cut, self.term(Values(self.as_numbers(argument, field)))
            )
        return self._keys.setdefault((field, cut, name), key)

    def axis(self, argument: str, field: Field) -> Axis:
        """Returns the kind of times or durations in a field that bins or windows run along."""
        return "durations" if self.holds_durations(field) else self.time_kind(argument, field)

    def holds_durations(self, field: Field) -> bool:
        return self.backend.holds_durations(self.like(field))

    def bin_keys(self) -> list[BinKey]:
        return [key for key in self._keys.values() if isinstance(key, BinKey)]

    def is_time(self, key: FieldKey) -> bool:
        """Tells whether a key's groups are dates or periods."""
        return (
            isinstance(key.cut, Calendar)
            if isinstance(key, BinKey)
            else self.holds_dates(key.field)
        )

    def holds_dates(self, field: Field) -> bool:
        try:
            return self.time_kind("", field) != "numbers"
        except TypeError:
            return False


class LocalFrame(Frame):
    """A local frame is a pandas or polars frame, whose single rows can be worked on."""

    @abstractmethod
    def load(self) -> MemoryRows:
        """Returns the rows in memory. A lazy frame collects the fields asked for so far."""

    @abstractmethod
    def with_columns(self, columns: Mapping[str, Term], check: Callable[[], object] | None) -> Any:
        """Returns the frame with these columns appended, once `check` has passed."""

    @abstractmethod
    def filter(self, keep: Callable[[MemoryRows], Array]) -> Any:
        """Returns the frame's rows for which `keep` is true."""

    def all_labels(self) -> Sequence[Hashable]:
        """Returns the labels of the columns and, in pandas, of the named index levels."""
        return self.labels


def as_vector(argument: str, values: Any) -> Array:
    """Returns an array of shape (n,) or (n, 1) as a vector, with NaN for any masked value."""
    vector = values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
    if vector.ndim == 2 and vector.shape[1] == 1:
        return np.asarray(vector[:, 0])
    if vector.ndim != 1:
        raise ValueError(
            f"{argument}: the array has shape {vector.shape}, and must have one value for each "
            "row. For several models, pass a dict of its columns by name."
        )
    return np.asarray(vector)
