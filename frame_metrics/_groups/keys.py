"""What a call reads from a frame, and what it groups by."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True, eq=False)
class Field:
    """A column of a frame, or an expression or array that stands for one."""

    name: Hashable
    # What the frame's host reads it by: a position, an expression, or the values themselves.
    source: Any
    # If it holds floats, how wide they are.
    float_bits: int = 64
    # Its times are instants, which the host shows on the session's clock and without a zone.
    on_session_clock: bool = False


@dataclass(frozen=True, eq=False)
class Key:
    """Something to group by. Options that are given the same key share one object."""

    name: Hashable
    # None for a key that the scoring makes for itself.
    field: Field | None = None
    # What the caller passed: a label, an expression, `fm.bins(...)`, ...
    spec: Any = None
    # For a rolling window, the key of the times that it runs along.
    along: Key | None = None


Keys: TypeAlias = tuple[Key, ...]


def union(*key_sets: Keys) -> Keys:
    return tuple(dict.fromkeys(key for keys in key_sets for key in keys))


def as_list(spec: Any) -> list[Any]:
    """Only a list means several: a tuple can be a pandas label."""
    if spec is None:
        return []
    return spec if isinstance(spec, list) else [spec]
