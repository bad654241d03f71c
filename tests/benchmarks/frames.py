"""Seeded frames of many shapes. About 4% of the actuals are zero."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl


@dataclass(frozen=True)
class Shape:
    rows: float
    groups: float
    key: str = "int"
    order: str = "shuffled"
    models: int = 1
    missing: float = 0.0
    chunks: int = 1
    unused: int = 0

    def __str__(self):
        notes = [f"{self.rows:.0e} rows", f"{self.groups:.0e} {self.key}"]
        notes += [self.order] * (self.order != "shuffled")
        notes += [f"{self.models} models"] * (self.models > 1)
        notes += [f"{self.missing:.0%} missing"] * (self.missing > 0)
        notes += [f"{self.chunks} chunks"] * (self.chunks > 1)
        notes += [f"{self.unused} unused columns"] * (self.unused > 0)
        return ", ".join(notes).replace("e+0", "e")

    @property
    def keys(self):
        # utilsforecast takes a second key only under this name.
        return ["k", "cutoff"] if self.key == "string and int" else ["k"]

    @property
    def predicted(self):
        return [f"p{i}" for i in range(self.models)]

    def polars(self):
        rng = np.random.default_rng(0)
        rows, groups = int(self.rows), int(self.groups)
        codes = rng.integers(0, groups, rows)
        if self.order == "sorted":
            codes.sort()
        elif self.order == "skewed":
            codes = rng.permutation(groups)[(rng.zipf(1.3, rows) - 1) % groups]
        y = rng.gamma(1.2, 10, rows).round()
        columns = self._keys(codes, groups, rng) | {"y": y}
        for name in self.predicted:
            values = y + rng.normal(0, 3, rows)
            if self.missing:
                values[rng.random(rows) < self.missing] = np.nan
            columns[name] = pl.Series(values, nan_to_null=True)
        frame = pl.DataFrame(columns | {f"x{i}": y for i in range(self.unused)})
        if self.chunks > 1:
            parts = frame.iter_slices(-(-rows // self.chunks))
            frame = pl.concat([part[np.arange(len(part))] for part in parts], rechunk=False)
        return frame

    def _keys(self, codes, groups, rng):
        if self.key == "int":
            return {"k": codes}
        if self.key == "sparse int":
            return {"k": rng.choice(10**12, groups, replace=False)[codes]}
        if self.key == "date":
            return {"k": np.datetime64("2000-01-01") + codes.astype("m8[D]")}
        names = pl.Series([f"store_{i:06}" for i in range(groups)])
        if self.key == "string and int":
            return {"k": names.gather(codes // 50), "cutoff": codes % 50}
        return {
            "k": (names.cast(pl.Categorical) if self.key == "category" else names).gather(codes)
        }

    def frame(self, interface):
        frame = self.polars()
        if interface.startswith("polars"):
            return frame
        if interface == "pandas Arrow":
            return frame.to_pandas(use_pyarrow_extension_array=True)
        frame = frame.to_pandas()
        if interface == "pandas nullable":
            nullable = {"int64": pd.Int64Dtype(), "float64": pd.Float64Dtype()}
            return frame.astype({c: nullable.get(str(t), t) for c, t in frame.dtypes.items()})
        return frame
