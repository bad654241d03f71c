"""Pieces of HTML. Plain text is escaped on its way in; only `Markup` passes as it is."""

from collections.abc import Sequence
from html import escape
from typing import Any
from uuid import uuid4

import numpy as np
import vl_convert
from great_tables import GT

from frame_metrics.hosts import pandas_columns
from frame_metrics.reporting.study import printable

_STYLE = """
.fm-report { font: 15px/1.5 Helvetica, Arial, sans-serif; color: #1a202c; background: #fff;
  color-scheme: light; max-width: 980px; margin: 0 auto; padding: 8px 16px 40px;
  overflow-wrap: break-word }
.fm-report h1 { font-size: 26px; line-height: 1.25; margin: 20px 0 4px }
.fm-report h2 { font-size: 19px; margin: 36px 0 8px; padding-top: 12px;
  border-top: 1px solid #e2e8f0 }
.fm-report h3 { font-size: 15px; margin: 18px 0 0 }
.fm-report p, .fm-report ul { margin: 6px 0; max-width: 46em }
.fm-report ul { padding-left: 20px }
.fm-report .note { color: #5a6675; font-size: 14px }
.fm-report .cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(150px, 1fr));
  gap: 10px; margin: 10px 0 }
.fm-report .charts { display: flex; flex-wrap: wrap; align-items: flex-start; gap: 16px 32px;
  margin: 18px 0 10px }
.fm-report .charts svg { width: 470px; max-width: 100%; height: auto }
.fm-report .charts svg:only-child { width: 540px }
.fm-report .card { padding: 8px 12px; border-radius: 6px; background: #f1f5f9 }
.fm-report .card b { display: block; font-size: 22px }
.fm-report td, .fm-report th { white-space: nowrap; font-variant-numeric: tabular-nums }
.fm-report .undefined { color: #718096; font-style: italic }
.fm-report .null { color: #9c4221; font-style: italic }
.fm-report .range { color: #5a6675; font-size: 12px; font-weight: normal; display: block }
.fm-report tr:has(.total) td { background: #edf2f7 !important; font-weight: 600 }
"""


class Markup(str):
    """Text that is already HTML."""


def join(*parts: str) -> Markup:
    return Markup(
        "".join(part if isinstance(part, Markup) else escape(printable(part)) for part in parts)
    )


def tag(name: str, *parts: str, style: str = "") -> Markup:
    attribute = f' class="{style}"' if style else ""
    return Markup(f"<{name}{attribute}>{join(*parts)}</{name}>")


def note(text: str) -> Markup:
    return tag("p", text, style="note")


def table(columns: Sequence[tuple[str, Sequence[str]]], text_columns: int) -> Markup:
    """The first `text_columns` are aligned left, and the rest right."""
    names = [f"c{i}" for i in range(len(columns))]
    cells = (np.array([str(join(cell)) for cell in cells], object) for _, cells in columns)
    styled = (
        GT(pandas_columns.frame(dict(zip(names, cells, strict=True))), id=f"t{uuid4().hex[:8]}")
        .fmt(str)
        .cols_label(
            {name: printable(title) for name, (title, _) in zip(names, columns, strict=True)}
        )
        .cols_align("right", names[text_columns:])
        .tab_options(
            table_font_names=["Helvetica", "Arial", "sans-serif"],
            table_font_size="14px",
            table_margin_left="0",
            table_border_top_style="hidden",
            column_labels_font_weight="600",
            data_row_padding="4px",
            data_row_padding_horizontal="10px",
            column_labels_padding_horizontal="10px",
        )
    )
    return Markup(styled.as_raw_html(runtime="none"))


def _printable(spec: Any) -> Any:
    if isinstance(spec, dict):
        return {name: _printable(value) for name, value in spec.items()}
    if isinstance(spec, list):
        return [_printable(value) for value in spec]
    return printable(spec) if isinstance(spec, str) else spec


def charts(*drawn: Any) -> Markup:
    """As SVG, which needs no script and so also shows in mail and in print."""
    images = (
        Markup(
            vl_convert.vegalite_to_svg(
                _printable(chart.to_dict(validate=False)), allowed_base_urls=[]
            )
        )
        for chart in drawn
    )
    return tag("div", *images, style="charts")


def page(title: str, *sections: str) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{tag("title", title)}</head>'
        f"<body><style>{_STYLE}</style>"
        f"{tag('div', tag('h1', title), *sections, style='fm-report')}</body></html>\n"
    )
