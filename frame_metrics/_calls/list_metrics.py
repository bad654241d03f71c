"""This module holds `list_metrics`, which gives the catalogue of metrics as a frame."""

import pandas as pd

from frame_metrics._formulas.catalogue import CATALOGUE


def list_metrics() -> pd.DataFrame:
    """Lists the metrics that `metrics=` takes by name, as a pandas frame.

    Its columns are `name`, `direction`, `unit`, `range`, `zero_rule`, `needs_history` and
    `definition`. A metric that takes a parameter is not listed, because a function such as
    `fm.huber` makes it.

    Examples:
        >>> list_metrics().set_index("name").loc["wape", "zero_rule"]
        'Uses every row; undefined if all actuals are zero.'
    """
    metrics = CATALOGUE.values()
    fields = ("name", "direction", "unit", "range", "zero_rule", "needs_history", "definition")
    return pd.DataFrame({field: [getattr(m, field) for m in metrics] for field in fields})
