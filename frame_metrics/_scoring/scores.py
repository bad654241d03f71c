"""A call's result, which knows its keys, levels and models, and becomes a host's frame last."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frame_metrics._checks import repeated
from frame_metrics._engines.rows import Rows
from frame_metrics._formulas.binding import Line
from frame_metrics._groups.cells import Cells
from frame_metrics._groups.keys import Key
from frame_metrics._hosts.frame import Schema
from frame_metrics._scoring.plan import Plan
from frame_metrics._typing import Array, Column


class Rank(int):
    """The type of a column of whole numbers that can be undefined."""


@dataclass(frozen=True)
class LevelScores:
    # The groups' keys, as the caller sees them.
    groups: Cells
    # Each has a row for each model and a column for each group.
    columns: Mapping[str, Array]
    # The keys as they were grouped by, where a bin is its number.
    unlabelled: Mapping[Key, Column]

    @classmethod
    def of(cls, rows: Rows, cells: Cells, columns: Mapping[str, Array]) -> "LevelScores":
        labels = {key: rows.labels(key, values) for key, values in cells.keys.items()}
        return cls(Cells(cells.host, labels, cells.size), columns, cells.keys)

    @property
    def name(self) -> str:
        return "/".join(str(key.name) for key in self.groups.keys) or "total"


def by_model(arrays: Sequence[Array]) -> Array:
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)


def counts_of(cells: Cells, lines: Sequence[Line], names: Iterable[str]) -> dict[str, Array]:
    return {name: by_model([cells[line.counts[name]] for line in lines]) for name in names}


@dataclass(frozen=True)
class Heading:
    """A result's columns. They follow from the arguments, and are checked before any work."""

    plan: Plan
    # The type of each column that follows the keys, `level` and `model`.
    columns: Sequence[tuple[str, type]]
    # For the long layout: each metric, and its columns by the names that they have there.
    stacked: Mapping[str, Mapping[str, str]] | None = None

    def __post_init__(self) -> None:
        outputs = [name for name, _ in self._outputs()]
        if twice := repeated([key.name for key in self.plan.keys]):
            raise ValueError(
                f"totals: two different keys are named {twice[0]!r}, and the result needs a column "
                "for each. Copy the column under another name, and use that for one of them."
            )
        if twice := repeated([*(key.name for key in self.plan.keys), *outputs]):
            what = "metrics: the metric" if twice[0] in repeated(outputs) else "by: the key"
            raise ValueError(
                f"{what} {twice[0]!r} is named like a column of the result. Rename it."
            )

    def _outputs(self) -> list[tuple[str, type]]:
        outputs: list[tuple[str, type]] = []
        if self.plan.options.totals is not False:
            outputs.append(("level", str))
        if self.plan.forecasts.are_several:
            outputs.append(("model", str))
        return [*outputs, *self.columns]

    @property
    def schema(self) -> Schema:
        keys: dict[Hashable, Key | type] = {key.name: key for key in self.plan.keys}
        return keys | {name: int if kind is Rank else kind for name, kind in self._outputs()}

    def deliver(self, compute: Callable[[], Sequence[LevelScores]]) -> Any:
        """The host's frame of what `compute` gives. For a lazy frame, it runs on collection."""
        return self.plan.frame.deliver(self.schema, lambda: Scores(self, compute()).columns())


@dataclass(frozen=True)
class Scores:
    heading: Heading
    levels: Sequence[LevelScores]

    def to_frame(self) -> Any:
        return self.heading.plan.frame.host.frame(self.columns())

    def columns(self) -> dict[Hashable, Column]:
        """A row for each group, then model, and in the long layout, metric."""
        plan, stacked = self.heading.plan, self.heading.stacked or {}
        host, models, metrics = plan.frame.host, plan.forecasts.names, max(len(stacked), 1)
        sizes, per_group = [level.groups.size for level in self.levels], len(models) * metrics
        columns: dict[Hashable, Column] = {}
        for key in plan.keys:
            parts = [level.groups.keys.get(key, level.groups.size) for level in self.levels]
            columns[key.name] = host.stack(parts) if len(parts) > 1 else parts[0]
        if plan.options.totals is not False:
            names = [level.name for level in self.levels]
            columns["level"] = host.texts(names, np.arange(len(sizes)).repeat(sizes))
        if per_group > 1:
            groups = np.arange(sum(sizes)).repeat(per_group)
            columns = {name: host.take(column, groups) for name, column in columns.items()}
        if plan.forecasts.are_several:
            columns["model"] = host.texts(
                models, np.tile(np.arange(per_group) // metrics, sum(sizes))
            )
        for name, kind in self.heading.columns:
            if stacked and name == "metric":
                columns[name] = host.texts(
                    [*stacked], np.tile(np.arange(per_group) % metrics, sum(sizes))
                )
                continue
            values = self._values([own.get(name, name) for own in stacked.values()] or [name])
            if kind is str:
                distinct, positions = np.unique(values, return_inverse=True)
                columns[name] = host.texts(["", *distinct.tolist()], positions + 1)
            elif kind is Rank:
                columns[name] = host.nullable_integers(values)
            else:
                columns[name] = host.column(values.astype(np.int64) if kind is int else values)
        return columns

    def _values(self, names: Sequence[str]) -> Array:
        parts = [
            np.stack([level.columns[name].T for name in names], axis=2).ravel()
            for level in self.levels
        ]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]
