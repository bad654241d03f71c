"""This module checks arguments. Each error says what arrived, why it fails, and the fix."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from importlib import metadata
from numbers import Real
from typing import Any, TypeAliasType, get_args

import numpy as np

# What each extra installs, with its oldest supported version. A test checks this against
# pyproject.toml.
EXTRAS = {
    "stats": {"scipy": "1.18"},
    "report": {"scipy": "1.18", "altair": "6.4", "vl-convert-python": "1.9", "xlsxwriter": "3.3"},
    "fast": {"llvmlite": "0.50"},
    "duckdb": {"duckdb": "2", "pyarrow": "27"},
    "dask": {"dask": "2027.1", "pyarrow": "27"},
    "spark": {"pyspark": "4.3", "pyarrow": "27"},
}


def suggest(given: object, valid: Iterable[object], plural: str) -> str:
    """Returns a sentence that suggests the nearest valid name, or else lists up to 30 of them."""
    names = {str(name).strip().lower(): name for name in valid}
    if nearest := difflib.get_close_matches(str(given).strip().lower(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return f"The {plural} are {', '.join(map(repr, list(names.values())[:30]))}{more}."


def check_choice(argument: str, given: object, valid: Sequence[str] | TypeAliasType) -> None:
    """Raises unless the argument is one of these texts, or of those in a `Literal` type."""
    valid = get_args(valid.__value__) if isinstance(valid, TypeAliasType) else valid
    if not isinstance(given, str) or given not in valid:
        raise ValueError(f"{argument}={given!r} is not known. {suggest(given, valid, 'choices')}")


def check_flag(argument: str, given: object) -> None:
    if not isinstance(given, bool):
        raise TypeError(f"{argument} must be True or False, not {given!r}.")


def check_number(
    argument: str, given: Any, low: float, high: float = math.inf, *, strict: bool = False
) -> float:
    """Returns `given` as a float, and raises unless it is finite and from `low` to `high`.

    With `strict`, the bounds themselves are refused.
    """
    if isinstance(given, bool) or not isinstance(given, Real):
        raise TypeError(f"{argument} must be a number, not {given!r}.")
    # A float32 of 0.1 was written as 0.1, and not as the 0.10000000149 that it holds.
    value = float(str(given)) if isinstance(given, np.floating) else float(given)
    if not math.isfinite(value) or not low <= value <= high or (strict and value in (low, high)):
        bounds = f"{'above' if strict else 'at least'} {low:g}"
        bounds += f" and {'below' if strict else 'at most'} {high:g}" if high < math.inf else ""
        raise ValueError(f"{argument} must be a finite number {bounds}, not {given!r}.")
    return value


def check_count(argument: str, given: Any, least: int = 1) -> int:
    if check_number(argument, given, least) % 1:
        raise ValueError(f"{argument} must be a whole number, not {given!r}.")
    return int(given)


def check_distinct(argument: str, names: Sequence[Hashable]) -> None:
    if not names:
        raise ValueError(f"{argument} is empty. Name at least one.")
    if twice := repeated(names):
        raise ValueError(f"{argument} has {twice[0]!r} twice. List it once.")


def repeated(names: Sequence[Hashable]) -> list[Hashable]:
    """Returns the names that occur more than once."""
    if len(set(names)) == len(names):
        return []
    return [name for name, count in Counter(names).items() if count > 1]


def is_label(given: object) -> bool:
    """Tells whether this can name a column. A tuple can, in pandas."""
    if isinstance(given, str | bytes | tuple):
        return True
    is_expression = hasattr(type(given), "__array_ufunc__")
    is_other = is_expression or callable(given) or hasattr(type(given), "__len__")
    return isinstance(given, Hashable) and not is_other


def is_array(given: object) -> bool:
    """Tells whether this holds the values themselves, as an array or a Series does."""
    return hasattr(type(given), "__len__") and hasattr(type(given), "__array__")


def check_label(argument: str, given: Any) -> Hashable:
    if isinstance(given, list):
        raise TypeError(f"{argument} takes one column, not a list. Make a call for each.")
    if not is_label(given):
        raise TypeError(
            f"{argument} takes a column's name here, not a {type(given).__name__}. Put the values "
            "in the frame as a column, and pass its name."
        )
    label: Hashable = given
    return label


@cache
def installed_version(package: str) -> str | None:
    # Spark Connect's slim client has the same module under another name.
    for name in (package, f"{package}-client"):
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return None


def lacking(extra: str) -> list[str]:
    """Returns a phrase for each of the extra's packages that is absent or too old."""

    def numbers(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", version)]

    needs = []
    for package, oldest in EXTRAS[extra].items():
        version = installed_version(package)
        if version is None:
            needs.append(package)
        elif numbers(version) < numbers(oldest):
            needs.append(f"{package} {oldest} or later (you have {version})")
    return needs


def check_installed(extra: str) -> None:
    if needs := lacking(extra):
        raise ImportError(
            f"This needs {' and '.join(needs)}, from the extra frame-metrics[{extra}]. "
            f'In a clone of the project, run: pip install ".[{extra}]"'
        )
