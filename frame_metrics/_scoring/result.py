"""This module lays a call's scores out as a frame of the caller's own kind."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from frame_metrics._backends.frame import Frame
from frame_metrics._checks import repeated
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import FieldKey, FieldKeys
from frame_metrics._scoring.plan import Plan
from frame_metrics._typing import Array, Column


class Rank(int):
    """This is the type of a column of whole numbers that can be undefined."""


class ModelName(str):
    """This is the type of a column that holds models' positions, and shows their names."""


class LevelTable(NamedTuple):
    """A level table is one level's part of a result."""

    # The groups, with the labels that the caller sees.
    groups: GroupStats
    # Each has a row for each model and a column for each group.
    columns: Mapping[str, Array]

    @property
    def name(self) -> str:
        return "/".join(str(key.name) for key in self.groups.keys) or "total"


@dataclass(frozen=True)
class Schema:
    """A schema is a result's columns. They follow from the arguments, and are checked at once."""

    frame: Frame
    keys: FieldKeys
    has_level: bool
    # The models' names, or None if the result has one model and no `model` column.
    models: Sequence[Hashable] | None
    # The type of each further column.
    columns: Sequence[tuple[str, type]]
    # For the long layout: each metric, and its columns by the names that they have there.
    stacked: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, columns: Sequence[tuple[str, type]]) -> Self:
        names = plan.forecasts.names if plan.forecasts.are_several else None
        return cls(plan.frame, plan.keys, plan.has_totals, names, columns)

    def __post_init__(self) -> None:
        keys, outputs = [key.name for key in self.keys], [name for name, _ in self._outputs()]
        if twice := repeated(keys):
            raise ValueError(
                f"totals: two different keys are named {twice[0]!r}, and the result needs a column "
                "for each. Copy the column under another name, and use that for one of them."
            )
        if twice := repeated([*keys, *outputs]):
            what = "metrics: the metric" if twice[0] in repeated(outputs) else "by: the key"
            raise ValueError(
                f"{what} {twice[0]!r} is named like a column of the result. Rename it."
            )

    def _outputs(self) -> list[tuple[str, type]]:
        shown = {"level": self.has_level, "model": self.models is not None}
        return [*((name, str) for name in shown if shown[name]), *self.columns]

    def deliver(self, compute: Callable[[], Sequence[LevelTable]]) -> Any:
        """Returns the caller's kind of frame. For a lazy one, `compute` runs on collection."""
        dtypes: dict[Hashable, FieldKey | type] = {key.name: key for key in self.keys}
        dtypes |= {
            name: {Rank: int, ModelName: str}.get(kind, kind) for name, kind in self._outputs()
        }
        return self.frame.deliver(dtypes, lambda: self._columns(compute()))

    def to_frame(self, levels: Sequence[LevelTable]) -> Any:
        return self.frame.backend.frame(self._columns(levels))

    def _columns(self, levels: Sequence[LevelTable]) -> dict[Hashable, Column]:
        """Lays out a row for each group, then model, and in the long layout, metric."""
        backend, stacked, metrics = self.frame.backend, self.stacked, max(len(self.stacked), 1)
        sizes = [level.groups.size for level in levels]
        per_group = metrics * len(next(iter(levels[0].columns.values())))
        columns: dict[Hashable, Column] = {}
        for key in self.keys:
            parts = [level.groups.keys.get(key, level.groups.size) for level in levels]
            columns[key.name] = backend.stack(parts) if len(parts) > 1 else parts[0]
        if self.has_level:
            shown = [level.name for level in levels]
            columns["level"] = backend.texts(shown, np.arange(len(sizes)).repeat(sizes))
        if per_group > 1:
            groups = np.arange(sum(sizes)).repeat(per_group)
            columns = {name: backend.take(column, groups) for name, column in columns.items()}
        if self.models is not None:
            positions = np.tile(np.arange(per_group) // metrics, sum(sizes))
            columns["model"] = backend.texts(self.models, positions)
        for name, kind in self.columns:
            if stacked and name == "metric":
                positions = np.tile(np.arange(per_group) % metrics, sum(sizes))
                columns[name] = backend.texts([*stacked], positions)
                continue
            names = [own.get(name, name) for own in stacked.values()] or [name]
            values = _in_rows(levels, names, None if kind in (str, ModelName, Rank) else kind)
            if kind is str:
                columns[name] = backend.texts(*_factorize_texts(values))
            elif kind is ModelName:
                columns[name] = backend.texts(self.models or [], values)
            elif kind is Rank:
                columns[name] = backend.nullable_integers(values)
            else:
                columns[name] = backend.column(values)
        return columns


def _factorize_texts(values: Array) -> tuple[list[str], Array]:
    """Returns the distinct texts, never none so that they have a type, and each one's position."""
    texts = values.tolist()
    ids = {text: i for i, text in enumerate(dict.fromkeys(["", *texts]))}
    return list(ids), np.fromiter(map(ids.__getitem__, texts), np.intp, len(texts))


def _in_rows(levels: Sequence[LevelTable], names: Sequence[str], dtype: type | None) -> Array:
    parts = [np.array([own.columns[name] for name in names], dtype).T.ravel() for own in levels]
    return np.concatenate(parts) if len(parts) > 1 else parts[0]
