"""Writes the catalogue in docs/metrics.md from the metric records."""

import inspect
import re
from pathlib import Path

from frame_metrics._formulas.catalogue import CATALOGUE
from frame_metrics._formulas.families import FAMILIES

PAGE = Path(__file__).parents[1] / "docs" / "metrics.md"
BEST = {
    "minimize": "lower",
    "maximize": "higher",
    "zero": "nearer 0",
    "one": "nearer 1",
    "none": "",
}


def catalogue():
    metrics = dict(CATALOGUE)
    for name, family in FAMILIES.items():
        metrics[f"fm.{name}({', '.join(inspect.signature(family).parameters)})"] = family(1)
    lines = ["| metric | formula | better | at zero actuals | use | reference |", "|---" * 6 + "|"]
    for name, m in metrics.items():
        formula = m.definition + "; ratio" * (m.unit == "ratio")
        cells = f"`{name}`", formula, BEST[m.direction], m.zero_rule, m.use, m.reference
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def page():
    between = r"(?s)(?<=<!-- catalogue -->\n).*(?=<!-- /catalogue -->)"
    return re.sub(between, lambda _: f"\n{catalogue()}\n\n", PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
