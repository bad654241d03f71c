"""Per-store errors from sales with zero actuals and a missing forecast."""

import pandas as pd

import frame_metrics  # noqa: F401  (registers .metrics)

sales = pd.DataFrame(
    {
        "store": ["north", "north", "north", "south", "south", "south"],
        "sold": [0, 4, 10, 8, 5, 20],
        "forecast": [1, 5, 8, 6, None, 25],
    }
)
print(sales.metrics.regr_eval("sold", "forecast", by="store"))
