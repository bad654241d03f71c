"""Lays scores out as the frame that the caller gets."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from frame_metrics.binding import Formulas
from frame_metrics.cells import Cells
from frame_metrics.request import Request
from frame_metrics.source import Array, Column, Keys

# For each model, its columns by name, with one value per cell.
Lines = list[dict[str, Array]]


def count_names(request: Request, *further: str) -> list[str]:
    names = ["n", "n_rows"] if request.is_summed else ["n"]
    names += ["n_missing", "n_zero", *further]
    return [*names, "n_unscaled"] if request.options.is_scaled else names


def counts_of(cells: Cells, line: Formulas, names: Iterable[str]) -> dict[str, Array]:
    return {name: cells[line.counts[name]].astype(np.int64) for name in names}


def level_name(key_names: Iterable[Hashable]) -> str:
    return "/".join(map(str, key_names)) or "total"


def _interleave(lines: Sequence[Array]) -> Array:
    return np.stack(lines, axis=1).ravel() if lines[1:] else lines[0]


class Table:
    """Collects each level's lines. The names of its columns are checked before any work."""

    def __init__(
        self, request: Request, models: Sequence[Hashable] | None, columns: Sequence[str]
    ) -> None:
        self._request, self._models = request, models
        self._has_level = request.options.totals is not False
        self._parts: list[tuple[Keys, Cells, Lines]] = []
        outputs = ["level"] * self._has_level + ["model"] * (models is not None) + list(columns)
        names = [*(key.name for key in request.keys), *outputs]
        if len(set(names)) < len(names):
            name = next(name for name in names if names.count(name) > 1)
            what = "metrics: the metric" if outputs.count(name) > 1 else "by: the key"  # type: ignore[arg-type]
            raise ValueError(f"{what} {name!r} is named like a column of the result. Rename it.")

    def add(self, keys: Keys, cells: Cells, lines: Lines) -> None:
        self._parts.append((keys, cells, lines))

    def columns(self, metrics: Sequence[str] = ()) -> dict[Hashable, Column]:
        """With `metrics`, the layout is long: each model has a line for each, in that order."""
        host = self._request.source.host
        lines_per_cell = len(self._parts[0][2])
        sizes = [cells.size for _, cells, _ in self._parts]
        columns: dict[Hashable, Column] = {}
        for key in self._request.keys:
            parts = [cells.keys.get(key, cells.size) for _, cells, _ in self._parts]
            columns[key.name] = host.stack(parts) if len(parts) > 1 else parts[0]
        if self._has_level:
            names = [level_name(key.name for key in keys) for keys, _, _ in self._parts]
            columns["level"] = host.texts(names, np.arange(len(sizes)).repeat(sizes))
        if lines_per_cell > 1:
            rows = np.arange(sum(sizes)).repeat(lines_per_cell)
            columns = {name: host.take(column, rows) for name, column in columns.items()}

        def cycle(labels: Sequence[Hashable], each: int) -> Column:
            once = np.arange(lines_per_cell) // each % len(labels)
            return host.texts(labels, np.tile(once, sum(sizes)))

        if self._models is not None:
            columns["model"] = cycle(self._models, len(metrics) or 1)
        for name in self._parts[0][2][0]:
            if metrics and name == "value":
                columns["metric"] = cycle(metrics, 1)
            parts = [_interleave([line[name] for line in own]) for _, _, own in self._parts]
            columns[name] = host.column(np.concatenate(parts) if parts[1:] else parts[0])
        return columns
