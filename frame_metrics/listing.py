"""`list_metrics`: the catalogue as a frame."""

from typing import Any

import numpy as np

from frame_metrics.catalogue import CATALOGUE
from frame_metrics.hosts import pandas_columns


def list_metrics() -> Any:
    """The metrics that `metrics=` takes by name, as a pandas frame.

    Its columns are `name`, `direction`, `unit`, `range`, `zero_rule`, `needs_history` and
    `definition`. The metrics that take a parameter are functions, such as `fm.huber`.

    Examples:
        >>> list_metrics().set_index("name").loc["wape", "zero_rule"]
        'Uses every row; undefined if all actuals are zero.'
    """
    metrics = CATALOGUE.values()
    fields = ("name", "direction", "unit", "range", "zero_rule", "needs_history", "definition")
    rows = np.arange(len(metrics))
    return pandas_columns.frame(
        {f: pandas_columns.texts([getattr(m, f) for m in metrics], rows) for f in fields}
    )
