"""Error messages that every host shares. Each says what arrived, why it fails and the fix."""

import difflib
import math
import re
from collections.abc import Hashable, Iterable, Sequence
from importlib.util import find_spec
from numbers import Real
from typing import Any


class ColumnNotFoundError(KeyError):
    """An argument names a column that the frame does not have."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would print the message's repr.


def suggest(given: object, valid: Iterable[object], plural: str) -> str:
    """The nearest valid name, or else the first of them all."""
    names = {str(name).strip().lower(): name for name in valid}
    if nearest := difflib.get_close_matches(str(given).strip().lower(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return f"The {plural} are {', '.join(map(repr, list(names.values())[:30]))}{more}."


def check_choice(argument: str, given: object, valid: Sequence[str]) -> None:
    if not isinstance(given, str) or given not in valid:
        raise ValueError(f"{argument}={given!r} is not known. {suggest(given, valid, 'choices')}")


def check_flag(argument: str, given: object) -> None:
    if not isinstance(given, bool):
        raise TypeError(f"{argument} must be True or False, not {given!r}.")


def check_number(
    argument: str, given: Any, low: float, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number from `low` to `high`, or with `strict`, between them."""
    if isinstance(given, bool) or not isinstance(given, Real):
        raise TypeError(f"{argument} must be a number, not {given!r}.")
    value = float(given)
    if not math.isfinite(value) or not low <= value <= high or (strict and value in (low, high)):
        bounds = f"{'above' if strict else 'at least'} {low:g}"
        bounds += f" and {'below' if strict else 'at most'} {high:g}" if high < math.inf else ""
        raise ValueError(f"{argument} must be a finite number {bounds}, not {given!r}.")
    return value


def check_count(argument: str, given: Any, least: int = 1) -> int:
    if check_number(argument, given, least) % 1:
        raise ValueError(f"{argument} must be a whole number, not {given!r}.")
    return int(given)


def check_label(argument: str, given: Any) -> Hashable:
    if isinstance(given, str):
        return given
    is_array = hasattr(given, "__len__") and not isinstance(given, bytes | tuple)
    if is_array or not isinstance(given, Hashable) or hasattr(given, "alias"):
        raise TypeError(
            f"{argument} takes a column name, not a {type(given).__name__}. Put the values in the "
            "frame as a column and pass its name. Where several names are allowed, pass a list."
        )
    return given


def check_installed(extra: str, *modules: str) -> None:
    if absent := [module for module in modules if find_spec(module) is None]:
        raise ImportError(
            f"This needs {' and '.join(absent)}, from the extra frame-metrics[{extra}]. "
            f'In a clone of the project, run: pip install ".[{extra}]"'
        )


def no_column(argument: str, label: object, labels: Sequence[object]) -> ColumnNotFoundError:
    advice = suggest(label, labels, "columns") if labels else "It has no columns."
    if isinstance(label, tuple) and all(part in labels for part in label):
        advice = f"A tuple is one name; for several, pass the list {list(label)!r}."
    elif len(labels) == 1 and (separator := re.search(r"[;\t|]", str(labels[0]))):
        advice += f" The file seems to need the separator {separator[0]!r} when it is read."
    elif any(str(name).startswith(("Unnamed: ", "_duplicated_")) for name in labels[1:]):
        advice += " If the file has lines above its header, skip them when it is read."
    return ColumnNotFoundError(f"{argument}: the frame has no column {label!r}. {advice}")


def ambiguous(argument: str, label: object, what: str = "more than one column") -> ValueError:
    return ValueError(f"{argument}: {label!r} is ambiguous, as it names {what}. Rename one.")


def not_numbers(argument: str, label: object, kind: str, values: Iterable[object]) -> TypeError:
    """`values` are the column's own, where they can be had without running a query."""
    start = f"{argument}: column {label!r} holds {kind}, not numbers"
    # The value to show is the one that kept a file reader from seeing numbers.
    shown = None
    for value in values:
        if shown is None or not _parses(value):
            shown = value
            if not _parses(value):
                break
    if shown is None:
        return TypeError(f"{start}. Convert it to a numeric type, or name another column.")
    return TypeError(f"{start}, such as {shown!r}. {_conversion_advice(shown)}")


def _parses(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _conversion_advice(value: object) -> str:
    if not isinstance(value, str):
        return "Convert it to a numeric type, or name another column."
    if _parses(value):
        return "Convert the column to a numeric type first."
    if not value.strip():
        return "Read empty cells as null, and convert it."
    digits = value.strip().lstrip("+-")
    causes = []
    if re.fullmatch(r"\d*([.'\s]\d{3})*,\d+([eE][+-]?\d+)?", digits):
        causes.append("a decimal comma")
    if re.fullmatch(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*([.,]\d+)?", digits):
        causes.append("a thousands separator")
    if causes:
        return f"That looks like {' or '.join(causes)}: say so when you read the file."
    return "Remove any units or symbols, read missing-value markers as null, and convert it."


def not_a_key(label: object, cause: str) -> TypeError:
    return TypeError(
        f"Cannot group by {label!r}: {cause}. A key holds single values such as text or numbers."
    )


def not_times(argument: str, label: object, kind: str) -> TypeError:
    return TypeError(
        f"{argument}: column {label!r} holds {kind}, which does not give an order in time. "
        "Convert it to dates, datetimes or numbers."
    )
