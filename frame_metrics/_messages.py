"""This module words the errors about a frame's columns, once for every backend."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from frame_metrics._checks import suggest


class ColumnNotFoundError(KeyError):
    """An argument names a column that the frame does not have."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would print the message's repr.


def no_column(argument: str, label: object, labels: Sequence[object]) -> ColumnNotFoundError:
    """Returns the error for an absent column, with advice on the likeliest cause."""
    advice = suggest(label, labels, "columns") if labels else "It has no columns."
    if isinstance(label, tuple) and all(part in labels for part in label):
        advice = f"A tuple is one name; for several, pass the list {list(label)!r}."
    elif isinstance(label, float) and argument == "baseline":
        advice = "For a constant, assign it to a column. fm.d2 scores against the best constant."
    elif isinstance(label, float):
        advice = "A list names columns. To pass the values themselves, wrap it in np.array."
    elif (other_side := _other_side(label)) in labels:
        advice = f"It has {other_side!r}, but a band needs both of its sides."
    elif len(labels) == 1 and (separator := re.search(r"[;\t|]", str(labels[0]))):
        advice += f" The file seems to need the separator {separator[0]!r} when it is read."
    elif any(str(name).startswith(("Unnamed: ", "_duplicated_")) for name in labels[1:]):
        advice += " If the file has lines above its header, skip them when it is read."
    return ColumnNotFoundError(f"{argument}: the frame has no column {label!r}. {advice}")


def _other_side(label: object) -> object:
    """Returns the label of a band's other side, as "m-hi-80" for "m-lo-80", or else the label."""
    if isinstance(label, str) and (band := re.fullmatch(r"(.*)-(lo|hi)-([\d.]+)", label)):
        return f"{band[1]}-{'hi' if band[2] == 'lo' else 'lo'}-{band[3]}"
    return label


def ambiguous(argument: str, label: object, what: str = "more than one column") -> ValueError:
    return ValueError(f"{argument}: {label!r} is ambiguous, as it names {what}. Rename one.")


def not_lined_up(argument: str, what: str, cause: str) -> ValueError:
    return ValueError(
        f"{argument}: the {what} does not line up with the frame's rows, as {cause}. Derive it "
        "from this frame, or join it on as a column and pass its name."
    )


def wrong_length(argument: str, what: str, length: int, rows: int) -> ValueError:
    return not_lined_up(argument, what, f"it has {length:,} values for {rows:,} rows")


def aggregates(argument: str, expression: object, fix: str) -> ValueError:
    return ValueError(
        f"{argument}: the expression {expression} does not give a value for each row. {fix}"
    )


def not_numbers(
    argument: str, label: object, kind: str, values: Iterable[object] = (), conversion: str = ""
) -> TypeError:
    """Returns the error for a column that does not hold numbers.

    Pass the column's `values` if they can be had without a query, and the error will show one.
    """
    start = f"{argument}: column {label!r} holds {kind}, not numbers"
    if conversion:
        return TypeError(f"{start}. Convert it to a number of some unit, as in {conversion}.")
    shown = _most_telling(values)
    if shown is None:
        return TypeError(f"{start}. Convert it to a numeric type, or name another column.")
    return TypeError(f"{start}, such as {textwrap.shorten(repr(shown), 60)}. {_advice(shown)}")


def _most_telling(values: Iterable[object]) -> object:
    """Returns the value that kept a file reader from seeing numbers, or else the first value."""
    first = doubtful = None
    for value in values:
        if not _parses(value):
            return value
        if first is None:
            first = value
        if doubtful is None and isinstance(value, str) and _separators(value):
            doubtful = value
    return first if doubtful is None else doubtful


def _parses(value: Any) -> bool:
    try:
        float(value)
    except TypeError, ValueError:
        return False
    return True


def _separators(text: str) -> list[str]:
    """Returns the names of the separators that a number written as text seems to have."""
    digits, causes = text.strip().lstrip("+-"), []
    if re.fullmatch(r"\d*([.'\s]\d{3})*,\d+([eE][+-]?\d+)?", digits):
        causes.append("a decimal comma")
    if re.fullmatch(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*([.,]\d+)?", digits):
        causes.append("a thousands separator")
    return causes


def _advice(value: object) -> str:
    if not isinstance(value, str):
        return "Convert it to a numeric type, or name another column."
    if causes := _separators(value):
        verb = "may be" if _parses(value) else "looks like"
        return f"That {verb} {' or '.join(causes)}: say so when you read the file."
    if _parses(value):
        return "Convert the column to a numeric type first."
    if not value.strip():
        return "Read empty cells as null, and convert it."
    return "Remove any units or symbols, read missing-value markers as null, and convert it."


def not_a_key(label: object, cause: str) -> TypeError:
    return TypeError(
        f"Cannot group by {label!r}: {cause}. Convert it to single values such as text or numbers."
    )


def not_times(argument: str, label: object, kind: str) -> TypeError:
    return TypeError(
        f"{argument}: column {label!r} holds {kind}, which does not give an order in time. "
        "Convert it to dates, datetimes or numbers."
    )
