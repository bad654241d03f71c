"""This module writes HTML. Plain text is escaped on its way in, and only `Markup` is not."""

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from importlib.resources import files
from typing import Any
from zlib import crc32

import vl_convert

from frame_metrics._reporting import words

# A table's width is estimated from its text, in ems, so that it follows the size of the type.
_CHARACTER, _PADDING = 0.56, 1.3
# A label's longest word is kept whole up to this many characters.
_LONGEST_WORD = 40
_LONGEST_WHOLE_LIST, _CUT_LIST = 20, 15
# A long table repeats its figures.
_escaped = lru_cache(4096)(lambda text: escape(words.printable(text)))


class Markup(str):
    """Markup is text that is already HTML."""


def join(*parts: str) -> Markup:
    return Markup("".join(_as_html(parts)))


def _as_html(texts: Sequence[str]) -> list[str]:
    return [own if isinstance(own, Markup) else _escaped(own) for own in texts]


def tag(name: str, *parts: str, style: str = "") -> Markup:
    attribute = f' class="{style}"' if style else ""
    return Markup(f"<{name}{attribute}>{join(*parts)}</{name}>")


def note(text: str) -> Markup:
    return tag("p", text, style="note")


def bar(text: str, fraction: float) -> Markup:
    width = 100 * fraction if 0 <= fraction <= 1 else 0
    return join(text, Markup(f'<span class="bar" style="width:{width:.0f}%"></span>'))


def how_many(segments: int) -> int:
    """Returns how many segments a list shows. A short list is not cut for the sake of a few."""
    return segments if segments <= _LONGEST_WHOLE_LIST else _CUT_LIST


def rest_in_workbook(segments: int) -> str:
    return note(f"The report's workbook has the other {segments:,}.") if segments > 0 else ""


def table(
    corner: str, labels: Sequence[str], columns: Sequence[tuple[str, Sequence[str]]]
) -> Markup:
    """Writes a table. Where it would not fit, as on a phone, each row folds into a block."""
    headings = [words.short(heading, 40) for heading, _ in columns]
    cells = [_as_html(own) for _, own in columns]
    rows = (f"<tr><th>{'<td>'.join(own)}" for own in zip(_as_html(labels), *cells, strict=True))
    head = tag("thead", tag("tr", *(tag("th", text) for text in (corner, *headings))))
    widths = (_width(heading, own) for heading, own in zip(headings, cells, strict=True))
    label_words = (word[:_LONGEST_WORD] for label in labels for word in _text(label).split())
    width = _width(corner, ["a usual label", *label_words]) + sum(widths)
    name = (
        f"t{crc32(ascii((corner, headings, width)).encode()):x}"  # Tables that fold alike share it.
    )
    return Markup(
        f'<div class="table {name}">{_folding(name, [f"{corner}: ", *headings], width)}'
        f"<table>{head}<tbody>{''.join(rows)}</table></div>"
    )


def _text(label: str) -> str:
    return re.sub(r"<[^>]*>", "", label) if isinstance(label, Markup) else label


def _width(heading: str, cells: Sequence[str]) -> float:
    """Estimates a column's width. A heading wraps at its spaces, and a cell between its tags."""
    lines = [*heading.split(), *re.split(r"<[^>]*>", "<br>".join(cells))]
    return _CHARACTER * max(map(len, lines), default=0) + _PADDING


def _folding(name: str, headings: Sequence[str], width: float) -> str:
    """Returns the style that folds a table, with its headings as labels."""
    # Each character goes in as its code, so that no heading can end the string or the style.
    corner, *texts = (
        "".join(f"\\{ord(character):06x}" for character in heading) for heading in headings
    )
    rules = [
        "table,tbody{display:block} thead,td:empty{display:none}",
        "tr{display:grid;grid-template-columns:repeat(auto-fill,minmax(7.4em,1fr));padding:4px 0}",
        "tbody th{grid-column:1/-1;font-weight:600;padding:2px 4px}",
        f'tbody th::before{{content:"{corner}";font-weight:normal}}',
        "td{text-align:left;white-space:normal;padding:2px 4px} .bar{margin-left:0}",
        "td::before{display:block;color:#4a5568;font-size:12px;font-weight:normal}",
        *(f'td:nth-of-type({i})::before{{content:"{text}"}}' for i, text in enumerate(texts, 1)),
    ]
    return (
        f"<style>.{name}{{container-type:inline-size}}@container (width<{width:.1f}em)"
        f"{{.fm-report .{name}{{{''.join(rules)}}}}}</style>"
    )


def charts(*drawn: Any) -> Markup:
    """Draws charts as SVG, which needs no script and so also shows in mail and in print."""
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
