"""This module defines what an engine is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from frame_metrics._formulas.statistics import Statistic
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Field, Key, Keys
from frame_metrics._typing import Array

type Clock = Literal["utc", "local"]


@dataclass(frozen=True)
class Values:
    """This input reads a field as float64, with NaN where a value is missing."""

    field: Field
    # Times are read as microseconds since 1970 on this clock.
    clock: Clock | None = None


@dataclass(frozen=True, eq=False)
class Lookup:
    """This input gives each row its group's value. `stats` must have every group, in key order."""

    stats: GroupStats
    values: Array


@dataclass(frozen=True, eq=False)
class Given:
    """This input holds a value for each row. It serves only rows in memory."""

    values: Array


type Input = Values | Lookup | Given


class CompileError(RuntimeError):
    """LLVM could not compile a loop, so NumPy has to do its work."""


class Query(NamedTuple):
    """A query asks an engine for some statistics of each group of rows."""

    keys: Keys
    statistics: Sequence[Statistic]
    # What each "column" term stands for.
    inputs: Sequence[Input]
    # The keys that are computed. Each term reads only `Values`, and gives whole numbers or NaN.
    key_terms: Mapping[Key, Term]


class Engine(Protocol):
    """An engine reduces rows to statistics by group."""

    name: str
    # Whether it computes moments itself, by passing twice over each partition of the rows.
    takes_moments: bool
    # Whether it can sort all the rows for a quantile. If not, `narrowing` finds the quantile.
    sorts_all_rows: bool

    def reduce(self, query: Query) -> GroupStats:
        """Returns the statistics, and `ROWS`, of each group that has rows, in key order.

        Without keys there is always one group. A computed key's column holds its term's values.
        """
