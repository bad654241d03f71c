"""The boundary between the scoring code and the libraries that hold the rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypeAlias

from numpy.typing import NDArray

from frame_metrics.problems import ambiguous, check_label, no_column
from frame_metrics.terms import Term, find, node

if TYPE_CHECKING:
    from frame_metrics.cells import Cells
    from frame_metrics.engines.grouping import Coded

Array: TypeAlias = NDArray[Any]
# A host's own one-dimensional array. Outside the hosts it is only sliced and measured.
Column: TypeAlias = Any
TimeKind: TypeAlias = Literal["numbers", "dates", "zoned times"]


class Host(Protocol):
    """What a library does with columns in memory."""

    def column(self, values: Array) -> Column: ...
    def texts(self, labels: Sequence[Hashable], codes: Array) -> Column: ...
    def nullable_integers(self, values: Array) -> Column: ...
    def to_list(self, column: Column) -> list[Any]: ...
    def is_numeric(self, column: Column) -> bool: ...
    def numbers(self, column: Column) -> Array: ...
    def time_kind(self, argument: str, label: Hashable, column: Column) -> TimeKind: ...
    def times(self, column: Column, local: bool = False) -> Array: ...
    def code(self, column: Column) -> Coded: ...
    def compares_quickly(self, column: Column) -> bool: ...
    def differences(self, a: Column, b: Column) -> Array: ...
    def take(self, column: Column, rows: Array) -> Column: ...
    def stack(self, parts: Sequence[Column | int]) -> Column: ...
    def frame(self, columns: dict[Hashable, Column]) -> Any: ...


@dataclass(frozen=True, eq=False)
class Key:
    """Something to group by. `spec` is what the caller passed: a name, an expression, ..."""

    name: Hashable
    spec: Any


Keys: TypeAlias = tuple[Key, ...]


@dataclass(frozen=True)
class Values:
    """A column read as float64: NaN where missing, and times as microseconds since 1970."""

    label: Hashable
    time: TimeKind | None = None


@dataclass(frozen=True, eq=False)
class Lookup:
    """A column that gives each row the value of its cell."""

    cells: Cells
    values: Array


def as_list(spec: Any) -> list[Any]:
    """Only a list means several: a tuple can be a pandas label."""
    return [] if spec is None else spec if isinstance(spec, list) else [spec]


class Rows(ABC):
    """Rows that an engine can reduce. A "column" term is a position in `inputs`."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.inputs: list[Values | Lookup] = []

    @abstractmethod
    def reduce(self, keys: Keys, statistics: Sequence[Term]) -> Cells:
        """The statistics of each group that has rows, in key order; without keys, of all rows."""

    def lookup(self, cells: Cells, values: Array) -> Term:
        """`cells` must come straight from these rows' `reduce`."""
        return self._input(Lookup(cells, values))

    def query_inputs(
        self, keys: Keys, statistics: Sequence[Term]
    ) -> tuple[dict[Key, str], dict[str, Values], list[tuple[dict[str, Column], dict[str, Array]]]]:
        """What a query needs, named k0, k1, ... and c0, c1, ...: the keys, the frame's columns,
        and the small tables to join on, each as its keys and its values.
        """
        inputs = {f"c{c.value}": self.inputs[c.value] for c in find(statistics, ["column"])}
        tables: dict[Cells, dict[str, Array]] = {}
        for name, given in inputs.items():
            if isinstance(given, Lookup):
                tables.setdefault(given.cells, {})[name] = given.values
        every_key = union(keys, *(tuple(cells.keys) for cells in tables))
        names = {key: f"k{i}" for i, key in enumerate(every_key)}
        return (
            names,
            {name: given for name, given in inputs.items() if isinstance(given, Values)},
            [({names[k]: c for k, c in cells.keys.items()}, t) for cells, t in tables.items()],
        )

    def _input(self, column: Values | Lookup) -> Term:
        if column not in self.inputs:
            self.inputs.append(column)
        return node("column", value=self.inputs.index(column))


class Source(Rows):
    """A caller's frame, for the length of one call. It checks the names that it is given."""

    def __init__(self, host: Host, labels: Sequence[Hashable]) -> None:
        Rows.__init__(self, host)
        self.labels = labels
        self._keys: dict[Hashable, Key] = {}

    @abstractmethod
    def check_numbers(self, argument: str, label: Hashable) -> None: ...

    @abstractmethod
    def time_kind(self, argument: str, label: Hashable) -> TimeKind: ...

    def run(self, build: Callable[[Self], Any]) -> Any:
        """Build a result now or, for a lazy frame, when it is collected."""
        return build(self)

    def has(self, label: Hashable) -> bool:
        return label in self.labels

    def position(self, argument: str, label: Hashable) -> int:
        check_label(argument, label)
        if label not in self.labels:
            raise no_column(argument, label, self.labels)
        if self.labels.count(label) > 1:
            raise ambiguous(argument, label)
        return self.labels.index(label)

    def number(self, argument: str, label: Hashable) -> Term:
        self.check_numbers(argument, check_label(argument, label))
        return self._input(Values(label))

    def time(self, argument: str, label: Hashable) -> tuple[Term, TimeKind]:
        kind = self.time_kind(argument, check_label(argument, label))
        return self._input(Values(label, kind)), kind

    def keys(self, argument: str, spec: Any) -> Keys:
        keys = [key for part in as_list(spec) for key in self.resolve_key(argument, part)]
        names = [key.name for key in keys]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{argument}: two keys are named {name!r}. Drop or rename one.")
        return tuple(keys)

    def resolve_key(self, argument: str, spec: Any) -> Keys:
        self.position(argument, spec)
        return (self.named_key(spec),)

    def named_key(self, label: Hashable) -> Key:
        return self.shared_key(label, Key(label, label))

    def shared_key(self, identity: Hashable, key: Key) -> Key:
        """One object per identity, so that options which are given the same key share it."""
        return self._keys.setdefault(identity, key)


def union(*key_sets: Keys) -> Keys:
    return tuple(dict.fromkeys(key for keys in key_sets for key in keys))
