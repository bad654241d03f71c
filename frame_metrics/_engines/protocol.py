"""What an engine is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

from frame_metrics._formulas.statistics import Statistic
from frame_metrics._formulas.terms import Term
from frame_metrics._groups.group_stats import GroupStats
from frame_metrics._groups.keys import Field, Key, Keys
from frame_metrics._typing import Array

Clock: TypeAlias = Literal["utc", "local"]


@dataclass(frozen=True)
class Values:
    """A field read as float64, with NaN where it is missing."""

    field: Field
    # Times are read as microseconds since 1970 on this clock.
    clock: Clock | None = None


@dataclass(frozen=True, eq=False)
class Lookup:
    """Gives each row the value of its group. `stats` has all of the rows' groups, in key order."""

    stats: GroupStats
    values: Array


@dataclass(frozen=True, eq=False)
class Given:
    """A value for each row, for rows in memory."""

    values: Array


Input: TypeAlias = Values | Lookup | Given


class CompileError(RuntimeError):
    """LLVM could not compile a loop, so NumPy has to do its work."""


class Query(NamedTuple):
    keys: Keys
    statistics: Sequence[Statistic]
    # What each "column" term stands for.
    inputs: Sequence[Input]
    # The keys that are computed. Each term reads only `Values`, and gives whole numbers or NaN.
    key_terms: Mapping[Key, Term]


class Engine(Protocol):
    name: str
    # It takes moments as they are, as it can pass over each part of the rows twice.
    takes_moments: bool
    # It can find a quantile of all the rows without bringing them to one worker.
    sorts_all_rows: bool

    def reduce(self, query: Query) -> GroupStats:
        """The statistics, and `ROWS`, of each group that has rows, in key order.

        Without keys there is always one group. A computed key's column holds its term's values.
        """
