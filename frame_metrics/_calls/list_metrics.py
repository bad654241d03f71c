"""`list_metrics`: the catalogue as a frame."""

import pandas as pd

from frame_metrics._formulas.catalogue import CATALOGUE


def list_metrics() -> pd.DataFrame:
    """The metrics that `metrics=` takes by name, as a pandas frame.

    Its columns are `name`, `direction`, `unit`, `range`, `zero_rule`, `needs_history` and
    `definition`. The metrics that take a parameter are functions, such as `fm.huber`.

    Examples:
        >>> list_metrics().set_index("name").loc["wape", "zero_rule"]
        'Uses every row; undefined if all actuals are zero.'
    """
    metrics = CATALOGUE.values()
    fields = ("name", "direction", "unit", "range", "zero_rule", "needs_history", "definition")
    return pd.DataFrame({field: [getattr(m, field) for m in metrics] for field in fields})
