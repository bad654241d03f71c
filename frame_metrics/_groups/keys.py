"""This module has the fields that a call reads from a frame, and the keys that it groups by."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from frame_metrics._groups.calendars import Duration


@dataclass(frozen=True, eq=False)
class Field:
    """A field is a column of a frame, or an expression or array that stands for one."""

    name: Hashable
    # What the frame's backend reads it by: a position, an expression, or the values themselves.
    source: Any
    # If it holds floats, how wide they are.
    float_bits: int = 64
    # Its times are instants, which the backend shows on the session's clock and without a zone.
    on_session_clock: bool = False


@dataclass(frozen=True, eq=False)
class Key:
    """A key is something to group by. The scoring makes plain ones for its own use.

    Options that are given the same key share one object, so keys are compared by identity.
    """

    name: Hashable

    @property
    def stored(self) -> Field | None:
        """The field whose values an engine groups by as they are, if there is one."""
        return None


@dataclass(frozen=True, eq=False)
class FieldKey(Key):
    """A field key is one that the caller asked for: a column, bins of one, or a window."""

    field: Field
    # What the caller passed, so that the key can be applied to a history too.
    spec: Any


class ColumnKey(FieldKey):
    """A column key groups rows by the values of a field."""

    @property
    def stored(self) -> Field:
        return self.field


@dataclass(frozen=True, eq=False)
class WindowKey(FieldKey):
    """A window key groups rows by trailing windows, which are combined from the groups by time."""

    along: Key
    length: Duration


type Keys = tuple[Key, ...]
type FieldKeys = tuple[FieldKey, ...]


def union[K: Key](*key_sets: tuple[K, ...]) -> tuple[K, ...]:
    return tuple(dict.fromkeys(*keys for keys in key_sets))


def windows_in(keys: Keys) -> list[WindowKey]:
    return [key for key in keys if isinstance(key, WindowKey)]


def as_list(spec: Any) -> list[Any]:
    """Returns an argument's parts. Only a list means several, as a tuple can be a pandas label."""
    if spec is None:
        return []
    return spec if isinstance(spec, list) else [spec]
