"""Each figure and direction in the report's answer is read back against `report.tables`."""

import re

import numpy as np
import pandas as pd
import pytest

import frame_metrics as fm

pytest.importorskip("altair")
MODELS = ["naive", "stat", "final"]
NAMES = {"WAPE": "wape", "MAE": "mae", "RMSE": "rmse", "MAPE": "mape", "Bias": "bias", "R²": "r2"}
OPTIONS = {
    "by": ["store", ["category", "date"], ["store", fm.bins("date", "1q")]],
    "focus": [None, *MODELS],
    "baseline": [None, "previous", "stat"],
    "metrics": [None, ["wape", "mape"], ["bias", "mae"], ["r2", "rmse"]],
    "percent": [False, True],
    "missing": ["omit", "common"],
    "cluster": [None, False],
}
GRAINS = [
    {},
    {"weights": "price"},
    {"price": "price"},
    {"sum_to": "date"},
    {"average_over": "item"},
]


class Reader:
    """Has a method for each kind of sentence, whose docstring is the sentence's pattern."""

    def __init__(self, report, percent):
        self.tables, self.whole = report.tables, 100 if percent else 1
        self.own = self.tables["focus"].iloc[0]
        self.compared = self.tables["comparison"].set_index("model")
        self.ranking = self.compared.columns[list(self.compared).index("n_unpaired") + 1]
        self.rival = None

    def reads(self, text, value):
        """The text is the value, rounded at its last digit."""
        value *= 100 / self.whole if text.endswith("%") else 1
        digits = text.rstrip("%").replace(",", "")
        assert abs(float(digits) - value) <= 0.5001 * 10 ** -len(digits.partition(".")[2]), text

    def period(self, title, model, after, side, before):
        r"""In [^,]+, the (\S+) of (\w+) was (\S+), (up from|down from|against) (\S+) in [^.]+\."""
        change = self.tables["total change"].iloc[0]
        charted = self.tables["periods"].query("model == @model").set_index("date")[NAMES[title]]
        for text, name in ((before, "before"), (after, "after")):
            self.reads(text, change[name])
            self.reads(text, charted[change[f"period_{name}"]])
        assert side in ("against", "up from" if change["after"] > change["before"] else "down from")

    def mover(self, side, key, label, before, after):
        r"""The largest part of that (rise|fall) is in (\w+) = (\w+), .* from (\S+) to (\S+)\."""
        table = self.tables["change"].set_index(key)
        assert label == (table["effect"] * (1 if side == "rise" else -1)).idxmax()
        assert (table["effect"].sum() > 0) == (side == "rise")
        self.reads(before, table["before"][label])
        self.reads(after, table["after"][label])

    def miss(self, n, model, mae):
        r"""Over all (\S+) \w+, (\w+) misses by (\S+) a \w+ on average\."""
        assert model == self.own["model"]
        self.reads(n, self.own["n"])
        self.reads(mae, self.own["mae"])

    def wape(self, wape):
        r"""Its misses add up to (\S+) of the actuals\."""
        self.reads(wape, self.own["wape"])

    def bias(self, size, side):
        r"""(?:In total it predicted|On average it is) (\S+) (more|less|too high|too low).*"""
        bias = self.own["pbias" if "%" in size else "bias"]
        self.reads(size, bias if side in ("more", "too high") else -bias)

    def best(self, model, title):
        r"""(\w+) has the best (\S+)\."""
        assert (self.compared["rank"][model], self.ranking) == (1, NAMES[title])

    def against_best(self, own, other, rival):
        r"""It is (\S+), against (\S+) for (\w+)\."""
        self.reads(own, self.compared.query("rank == 1")[self.ranking].iloc[0])
        self.reads(other, self.compared[self.ranking][rival])
        self.tested = rival

    def other_best(self, titles, model):
        r"""By ([A-ZR²].*), (\w+) is best\."""
        for name in map(NAMES.get, re.split(", | and ", titles)):
            assert (self.compared[name] * (-1 if name == "r2" else 1)).idxmin() == model

    def baseline(self, model, side, rival):
        r"""(\w+) is (better|worse) than (\w+)\."""
        assert self.compared["reference"][model] == rival
        assert (self.compared["rank"][model] < self.compared["rank"][rival]) == (side == "better")
        self.rival, self.tested = rival, model

    def against_baseline(self, own, other, skill, side):
        r"""Its \S+ is (\S+), against ([^\s]+?)(?:, which is (\S+) (less|more) error)?\."""
        model = self.own["model"]
        self.reads(own, self.compared[self.ranking][model])
        self.reads(other, self.compared[self.ranking][self.rival])
        if skill:
            self.reads(skill, self.whole * self.compared["skill"][model] * (-1) ** (side == "more"))

    def chance(self, words):
        r"""The gap (could|is unlikely to) be chance\."""
        assert (self.compared["verdict"][self.tested] == "unclear") == (words == "could")

    def by_segment(self, key):
        table = self.tables["comparison by segment"].astype({"rank": float})
        ranks = table.pivot(index=key, columns="model", values="rank")
        rivals = [self.rival] if self.rival else ranks.columns.drop(self.own["model"])
        return table, ranks[self.own["model"]] - ranks[rivals].min(axis=1)

    def wins(self, title, segments, key, counts):
        r"""Against the (\S+) of .* in (\d+) segments by (\w+), \w+ (.*)\."""
        gap = self.by_segment(key)[1]
        sides = {"ahead": gap < 0, "behind": gap > 0, "level": gap == 0, "compared": gap.isna()}
        assert (NAMES[title], int(segments)) == (self.ranking, len(gap))
        assert dict(re.findall(r"(\w+) in (\d+)", counts)) == {
            side: str(sum(own)) for side, own in sides.items() if any(own)
        }

    def furthest_behind(self, key, label):
        r"""It is furthest behind in (\w+) = (\w+)\."""
        scores = self.by_segment(key)[0].pivot(index=key, columns="model", values=self.ranking)
        loss = {"r2": -scores, "bias": abs(scores)}.get(self.ranking, scores)
        assert (loss[self.own["model"]] - loss[self.rival]).idxmax() == label

    def most_error(self, key, label):
        r"""The largest share of error is in (\w+) = (\w+)\."""
        assert self.tables["error by segment"].set_index(key)["sum_abs_error"].idxmax() == label

    def share(self, error, rows):
        r"""It has (\S+) of the error, on (\S+) of the rows\."""
        self.reads(error, self.tables["error by segment"]["error_share"][0])
        self.reads(rows, self.tables["error by segment"]["row_share"][0])

    def half(self, top, segments, share):
        r"""The top (\d+) of the (\d+) segments have (\S+) of the error\."""
        running = self.tables["error by segment"]["cumulative_share"] / self.whole
        assert (int(top), int(segments)) == (sum(running < 0.5) + 1, len(running))
        self.reads(share, self.whole * running[int(top) - 1])

    def incomplete(self, start):
        r"""The \w+ of (\S+) is not complete\."""
        assert self.tables["periods"].query("n > 0")["date"].max() == pd.Timestamp(start)

    def no_figure(self):
        r"""(?:Whether the gap|In total, its predictions match)\D*"""


PATTERNS = {
    own.__doc__: name
    for name, own in vars(Reader).items()
    if name != "reads" and callable(own) and own.__doc__
}


@pytest.mark.parametrize("seed", range(25))
def test_every_sentence_agrees_with_the_tables(seed):
    rng = np.random.default_rng(seed)
    options = {name: choices[rng.integers(len(choices))] for name, choices in OPTIONS.items()}
    panel = fm.example_data().sample(frac=0.7, random_state=seed)
    report = fm.report(panel, "sold", MODELS, **options, **GRAINS[seed % 5])
    reader, text = Reader(report, options["percent"]), " ".join(map(" ".join, report._summary[1:]))
    for sentence in re.split(r"(?<=\.)\s+", text.strip()):
        assert sentence in report.html
        [(found, name)] = [(m, n) for p, n in PATTERNS.items() if (m := re.fullmatch(p, sentence))]
        getattr(reader, name)(*found.groups())
