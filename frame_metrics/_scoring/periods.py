"""This module chooses the periods that `explain_change` compares, and names them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frame_metrics._backends.literals import as_text, find_range, find_span
from frame_metrics._groups.calendars import sort_in_time
from frame_metrics._groups.columns import Backend
from frame_metrics._typing import Array, Column


@dataclass(frozen=True)
class PeriodChoice:
    """A period choice finds `before` and `after` among the distinct values of the period key."""

    backend: Backend
    name: Hashable
    labels: Column
    scored_rows: Array
    # The labels are those of bins, which come in order whatever they read as.
    are_bins: bool

    def choose(self, before: Any, after: Any) -> tuple[Array, Array]:
        """Returns the positions of the earlier periods and of the later ones."""
        earlier = None if before is None else self._find("before", before)
        later = None if after is None else self._find("after", after)
        if later is None:
            scored = self._scored_in_order()
            # The last period may have only begun, or most of its actuals may still be to come.
            rows = self.scored_rows[scored]
            is_thin = len(scored) >= 3 and 2 * rows[-1] < rows[-2]
            later = scored[-2:-1] if is_thin else scored[-1:]
        if earlier is None:
            order = self._in_order()
            preceding = order[: np.isin(order, later).argmax()] if len(later) else later
            earlier = preceding[self.scored_rows[preceding] > 0][-max(len(later), 1) :]
        if not len(earlier) or not len(later) or np.isin(earlier, later).any():
            raise ValueError(
                f"period: a change needs two periods of {self.name!r} that have scored rows and do "
                "not overlap. Pass two different values as before and after, or a finer period."
            )
        return earlier, later

    def describe(self, periods: Array) -> str:
        first, last = (
            as_text(self.backend, self.labels[i : i + 1]) for i in periods[[0, -1]].tolist()
        )
        return first if len(periods) == 1 else f"{first} to {last}"

    def _scored_in_order(self) -> Array:
        order = self._in_order()
        return np.asarray(order[self.scored_rows[order] > 0])

    def _in_order(self) -> Array:
        """Returns the positions of the periods that are not null, earliest first."""
        typed = self.backend.typed(self.labels)
        known = np.flatnonzero(typed.is_known)
        if typed.kind != "text" or self.are_bins or self.backend.is_ordered_category(self.labels):
            return known
        if not sort_in_time(typed.values.tolist()):
            raise ValueError(
                f"period: {self.name!r} holds text such as {typed.values[0]!r}, whose order in "
                "time is not known. Pass one value as before and one as after, or convert it to "
                "dates or ordered categories."
            )
        return np.asarray(known[typed.values.argsort()])

    def _find_range(self, argument: str, ends: Sequence[Any]) -> Array:
        if len(ends) != 2:
            raise ValueError(f"{argument} takes one period or a (first, last) pair, not {ends!r}.")
        is_ranked = self.backend.is_ordered_category(self.labels)
        if not is_ranked and self.backend.typed(self.labels).kind not in ("text", "objects"):
            return np.flatnonzero(find_range(argument, self.backend, self.labels, *ends))
        order = self._in_order()
        first, last = (np.flatnonzero(np.isin(order, self._find(argument, end))) for end in ends)
        return order[first[0] : last[-1] + 1]

    def _find(self, argument: str, value: Any) -> Array:
        if isinstance(value, tuple | list):
            found = self._find_range(argument, value)
        else:
            found = np.flatnonzero(find_span(argument, self.name, self.backend, self.labels, value))
        if not len(found):
            last = np.flatnonzero(self.scored_rows > 0)[-5:].tolist()
            shown = ", ".join(as_text(self.backend, self.labels[i : i + 1]) for i in last)
            raise ValueError(
                f"{argument}: {self.name!r} has no period {value!r}. Pass one that it has; the "
                f"latest are {shown or 'none'}. Only dates, and not texts, can be named by quarter."
            )
        return found
