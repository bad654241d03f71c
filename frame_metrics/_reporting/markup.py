"""Pieces of HTML. Plain text is escaped on its way in; only `Markup` passes as it is."""

import re
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Any
from zlib import crc32

import vl_convert

from frame_metrics._reporting import words

# A table's width is estimated from its text, in pixels.
_CHARACTER, _PADDING, _LABEL = 8.5, 18, 135


class Markup(str):
    """Text that is already HTML."""


def join(*parts: str) -> Markup:
    return Markup(
        "".join(
            part if isinstance(part, Markup) else escape(words.printable(part)) for part in parts
        )
    )


def tag(name: str, *parts: str, style: str = "") -> Markup:
    attribute = f' class="{style}"' if style else ""
    return Markup(f"<{name}{attribute}>{join(*parts)}</{name}>")


def note(text: str) -> Markup:
    return tag("p", text, style="note")


def bar(text: str, fraction: float) -> Markup:
    return join(text, Markup(f'<span class="bar" style="width:{100 * fraction:.0f}%"></span>'))


def table(
    corner: str, labels: Sequence[str], columns: Sequence[tuple[str, Sequence[str]]]
) -> Markup:
    """Where it would not fit, on a phone or on paper, each row folds into a labelled block."""
    headings = [words.short(heading, 40) for heading, _ in columns]
    cells = [[join(cell) for cell in own] for _, own in columns]
    rows = (
        f"<tr><th>{join(label)}<td>{'<td>'.join(own)}"
        for label, *own in zip(labels, *cells, strict=True)
    )
    head = tag("thead", tag("tr", *(tag("th", text) for text in (corner, *headings))))
    widths = (_width(heading, own) for heading, own in zip(headings, cells, strict=True))
    width = _width(corner, [], _LABEL) + sum(widths)
    name = f"t{crc32(ascii((headings, width)).encode()):x}"  # Tables that fold alike share it.
    return Markup(
        f'<div class="{name}">{_folding(name, headings, width)}'
        f"<table>{head}<tbody>{''.join(rows)}</table></div>"
    )


def _width(heading: str, cells: Sequence[str], least: float = 0) -> float:
    """A heading wraps at its spaces, and a cell only between its tags."""
    lines = [*heading.split(), *re.split(r"<[^>]*>", "<br>".join(cells))]
    return max(_CHARACTER * max(map(len, lines)) + _PADDING, least)


def _folding(name: str, headings: Sequence[str], width: float) -> str:
    # Each character as its code, so that no heading can end the string or the style.
    texts = ("".join(f"\\{ord(character):06x}" for character in heading) for heading in headings)
    rules = [
        "table,tbody{display:block} thead{display:none}",
        "tr{display:grid;grid-template-columns:repeat(auto-fill,minmax(104px,1fr));padding:4px 0}",
        "tbody th{grid-column:1/-1;font-weight:600;padding:2px 4px}",
        "td{text-align:left;white-space:normal;padding:2px 4px} .bar{margin-left:0}",
        "td::before{display:block;color:#4a5568;font-size:12px;font-weight:normal}",
        *(f'td:nth-of-type({i})::before{{content:"{text}"}}' for i, text in enumerate(texts, 1)),
    ]
    return (
        f"<style>.{name}{{container-type:inline-size}}@container (width<{width:.0f}px)"
        f"{{.fm-report .{name}{{{''.join(rules)}}}}}</style>"
    )


def charts(*drawn: Any) -> Markup:
    """As SVG, which needs no script and so also shows in mail and in print."""
    specs = (chart.to_dict(validate=False) for chart in drawn)
    images = (Markup(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])) for spec in specs)
    return tag("div", *images, style="charts")


def page(title: str, *sections: str) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    style = files(__package__).joinpath("style.css").read_text("utf-8")
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{tag("title", title)}</head>'
        f"<body><style>{style}</style>"
        f"{tag('div', tag('h1', title), *sections, style='fm-report')}</body></html>\n"
    )
