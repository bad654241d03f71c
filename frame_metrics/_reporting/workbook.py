"""This module writes an Excel workbook. Labels are written as text, so none is ever a formula."""

import datetime as dt
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xlsxwriter

from frame_metrics._backends.opening import open_local
from frame_metrics._reporting import words

SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767
_SHEET_NAME_CHARACTERS = 31
# Excel keeps 15 digits, and has no dates before 1900.
_LARGEST_EXACT = 10**15
_FIRST_YEAR = 1901


def write_workbook(
    path: Path,
    summary: Sequence[tuple[str, str]],
    tables: Mapping[str, Any],
    ratios: Mapping[str, Mapping[str, int]],
) -> None:
    """Writes the summary and then each table, which goes on over more sheets if it is long.

    `ratios` has each table's columns that show as percentages, and what 100% is in each.
    """
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        if summary:
            _write_summary(book, summary)
        formats = {
            "header": book.add_format({"bold": True, "bottom": 1}),
            "count": book.add_format({"num_format": "#,##0"}),
            "number": book.add_format({"num_format": "#,##0.000"}),
            "small": book.add_format({"num_format": "0.00E+00"}),
            "fraction": book.add_format({"num_format": "0.0%"}),
            "percent": book.add_format({"num_format": '0.0"%"'}),
            "date": book.add_format({"num_format": "yyyy-mm-dd"}),
            "time": book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for name, table in tables.items():
            columns = _columns(table)
            rows = len(next(iter(columns.values())))
            for start in range(0, max(rows, 1), SHEET_ROWS):
                sheet = book.add_worksheet(_sheet_name(name, [s.name for s in book.worksheets()]))
                part = {label: own[start : start + SHEET_ROWS] for label, own in columns.items()}
                _write_sheet(sheet, part, formats, ratios.get(name, {}))


def _write_summary(book: Any, summary: Sequence[tuple[str, str]]) -> None:
    sheet = book.add_worksheet("summary")
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, 110)
    for i, parts in enumerate(summary):
        for row, text in enumerate(parts, 3 * i):
            style = book.add_format({"bold": row == 3 * i, "text_wrap": True, "valign": "top"})
            _write_text(sheet, row, 0, text, style)


def _columns(table: Any) -> dict[str, list[Any]]:
    frame = open_local(table, "A table")
    fields = [frame.field("table", label) for label in frame.labels]
    store = frame.load().store
    return {str(field.name): frame.backend.to_list(store.read(field)) for field in fields}


def _sheet_name(name: str, taken: list[str]) -> str:
    stem = re.sub(r"[\[\]:*?/\\']", "_", words.short(name))[:_SHEET_NAME_CHARACTERS]
    unique, copy = stem, 1
    while unique.lower() in (own.lower() for own in taken):
        copy += 1
        unique = f"{stem[: _SHEET_NAME_CHARACTERS - 6]} ({copy})"
    return unique


def _write_sheet(
    sheet: Any,
    columns: Mapping[str, list[Any]],
    formats: Mapping[str, Any],
    ratios: Mapping[str, int],
) -> None:
    names = list(columns)
    # What comes before the counts says which row this is.
    labels = next((i for i, name in enumerate(names) if name in ("n", "n_before")), 0)
    sheet.freeze_panes(1, labels)
    for i, (name, values) in enumerate(columns.items()):
        longest = (
            max((len(str(value)) for value in values[:1000]), default=0)
            if i < labels or name.startswith("period")
            else 10
        )
        sheet.set_column(i, i, min(max(longest, len(name)) + 4, 50))
        _write_text(sheet, 0, i, name, formats["header"])
    row = 0
    for row, cells in enumerate(zip(*columns.values(), strict=True), 1):
        for i, value in enumerate(cells):
            if i < labels:
                _write_label(sheet, row, i, value, formats)
            else:
                _write_value(sheet, row, i, value, formats, ratios.get(names[i]))
    sheet.autofilter(0, 0, row, len(names) - 1)


def _write_label(sheet: Any, row: int, column: int, value: Any, formats: Mapping[str, Any]) -> None:
    if (
        isinstance(value, dt.date)
        and value.year >= _FIRST_YEAR
        and not getattr(value, "tzinfo", None)
    ):
        has_time = isinstance(value, dt.datetime) and value.time() != dt.time()
        sheet.write_datetime(row, column, value, formats["time" if has_time else "date"])
    elif type(value) in (int, float) and abs(value) < _LARGEST_EXACT:
        sheet.write_number(row, column, value)
    elif value is not None:
        _write_text(sheet, row, column, str(value))


def _write_value(
    sheet: Any, row: int, column: int, value: Any, formats: Mapping[str, Any], whole: int | None
) -> None:
    if isinstance(value, int):
        sheet.write_number(row, column, value, formats["count"])
    elif isinstance(value, float) and math.isfinite(value):
        plain = "small" if 0 < abs(value) < 1e-3 else "number"
        kind = {None: plain, 1: "fraction", 100: "percent"}[whole]
        sheet.write_number(row, column, value, formats[kind])
    elif value is not None:
        _write_text(sheet, row, column, words.number(value) if isinstance(value, float) else value)


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    if len(text := words.printable(text)) > _CELL_CHARACTERS:
        raise ValueError(
            f"The label {words.short(text)!r} has {len(text):,} characters, and a cell holds "
            f"{_CELL_CHARACTERS:,}. Shorten it, or save the report as HTML."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such text for its own rich-text markup, and would not escape it.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text, style)
