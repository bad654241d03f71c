"""This module words the errors in a call's data. Counts show them, so they cost no extra pass."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import RowRules


class DataCheck(NamedTuple):
    """A data check is an error to raise if some count of rows is not zero."""

    argument: str
    cause: str
    fix: str

    def error(self, rows: float, example: str = "") -> ValueError:
        many = "1 row has" if rows == 1 else f"{rows:,.0f} rows have"
        return ValueError(f"{self.argument}: {many} {self.cause}{example}. {self.fix}")


def data_checks(
    rules: RowRules,
    metrics: Sequence[Metric],
    values: Sequence[Hashable],
    factors: dict[str, Hashable],
) -> dict[str, DataCheck]:
    """Returns one model's checks by the name of their count.

    `values` names the actual and the predictions, and `factors` any weights and price by argument.
    """
    checks = {
        {"weights": "bad_weights", "price": "bad_prices"}[argument]: DataCheck(
            argument,
            f"a negative or infinite value in column {name!r}",
            "Correct them, or set them to null to leave those rows out.",
        )
        for argument, name in factors.items()
    }
    if rules.missing == "raise":
        checks["n_missing"] = DataCheck(
            "missing='raise'",
            f"a missing value in {' or '.join(map(repr, (*values, *factors.values())))}",
            "Fill them, or pass missing='omit' to leave them out and count them.",
        )
    if rules.zeros == "raise" and (names := [m.name for m in metrics if m._follows_zeros]):
        checks["n_zero"] = DataCheck(
            "zeros='raise'",
            f"a zero in {values[0]!r}, which {names[0]} divides by",
            "Use wape, or pass zeros='omit' to leave them out and count them.",
        )
    return checks
