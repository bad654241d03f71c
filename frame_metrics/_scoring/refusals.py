"""Errors in the data. They are read off the counts, so checking costs no pass of its own."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from frame_metrics._scoring.options import Options


class Refusal(NamedTuple):
    argument: str
    cause: str
    fix: str

    def error(self, rows: float, example: str = "") -> ValueError:
        many = "1 row has" if rows == 1 else f"{rows:,.0f} rows have"
        return ValueError(f"{self.argument}: {many} {self.cause}{example}. {self.fix}")


def refusals(
    options: Options,
    actual: Hashable,
    predicted: Sequence[Hashable],
    weights: Hashable,
    price: Hashable,
) -> dict[str, Refusal]:
    """The counts that must be 0 under these options, given the names of a model's columns."""
    found, columns = {}, [actual, *predicted]
    for argument, count, name in (
        ("weights", "bad_weights", weights),
        ("price", "bad_prices", price),
    ):
        if getattr(options, argument) is not None:
            columns.append(name)
            found[count] = Refusal(
                argument,
                f"a negative or infinite value in column {name!r}",
                "Correct them, or set them to null to leave those rows out.",
            )
    if options.missing == "raise":
        found["n_missing"] = Refusal(
            "missing='raise'",
            f"a missing value in {' or '.join(map(repr, columns))}",
            "Fill them, or pass missing='omit' to leave them out and count them.",
        )
    if options.zeros == "raise" and (
        names := [m.name for m in options.metrics if m._follows_zeros]
    ):
        found["n_zero"] = Refusal(
            "zeros='raise'",
            f"a zero in {actual!r}, which {names[0]} divides by",
            "Use wape, or pass zeros='omit' to leave them out and count them.",
        )
    return found
