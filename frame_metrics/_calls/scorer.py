"""This module holds `scorer`, which lets scikit-learn's model selection use a metric."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
lazy from sklearn.utils.metadata_routing import MetadataRequest

from frame_metrics._backends.frame import as_vector
from frame_metrics._calls.regr_eval import regr_eval
from frame_metrics._checks import check_flag
from frame_metrics._formulas.metric import Metric
from frame_metrics._formulas.models import RowRules
from frame_metrics._scoring.metric_names import find_score
from frame_metrics._typing import Array, Missing, Zeros


@dataclass(eq=False)
class Scorer:
    """A scorer scores a fitted estimator for scikit-learn. Make one with `fm.scorer`."""

    _metric: Metric
    _options: dict[str, Any]
    _weight_request: bool | str | None = True

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        """Scores `estimator.predict(X)`. Several targets give the mean of their scores."""
        actual, predicted = _by_target(y), _by_target(estimator.predict(X))
        if len(actual) != len(predicted):
            raise ValueError(
                f"y has {len(actual)} targets, but the estimator predicts {len(predicted)}. "
                "Score it on the targets that it was fitted to."
            )
        weights = None if sample_weight is None else as_vector("sample_weight", sample_weight)
        tables = (
            regr_eval(
                pd.DataFrame({"y": own}), "y", forecast, metrics={"score": self._metric},
                weights=weights, **self._options,
            )
            for own, forecast in zip(actual, predicted, strict=True)
        )  # fmt: skip
        scores = np.array([table["score"].iloc[0] for table in tables])
        factor = self._metric._factor(self._options["percent"])
        return float(-factor * self._metric._as_loss(scores / factor).mean())

    def set_score_request(self, *, sample_weight: bool | str | None = True) -> Self:
        """Says whether scikit-learn's routing passes the weights on, or under which name."""
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> Any:
        """Tells scikit-learn which weights to pass on. By default, it passes `sample_weight`."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Tells a search without routing that this scorer, in a dict of them, takes weights."""
        return True

    def __repr__(self) -> str:
        return f"fm.scorer({self._metric.name!r})"


def _by_target(values: Any) -> list[Array]:
    table = values if np.ma.isMaskedArray(values) else np.asarray(values)
    return [as_vector("y", column) for column in (table.T if table.ndim == 2 else [table])]


def scorer(
    metric: str | Metric,
    *,
    zeros: Zeros = "omit",
    zero_tol: float = 0.0,
    missing: Missing = "propagate",
    percent: bool = False,
) -> Scorer:
    """Makes a scorer to pass as `scoring=` in scikit-learn's searches and cross-validation.

    scikit-learn takes higher scores to be better, so the scorer negates a loss. For a metric such
    as bias, it gives minus the distance from the best value. The scorer can be pickled.

    Args:
        metric: A metric's name or a `Metric`. It must say which scores are better, and it must not
            need a history.
        zeros: As in `regr_eval`.
        zero_tol: As in `regr_eval`.
        missing: As in `regr_eval`. A search shows no counts, and a model could win it by skipping
            the hard rows, so by default a missing value makes the score undefined.
        percent: As in `regr_eval`.

    Examples:
        >>> from sklearn.dummy import DummyRegressor
        >>> X, y = [[0], [0]], [1, 3]
        >>> scorer("wape")(DummyRegressor().fit(X, y), X, y)
        -0.5
    """
    chosen = find_score(metric)
    if chosen.needs_history:
        raise ValueError(f"metric: {chosen.name} needs history, which a scorer is not given.")
    check_flag("percent", percent)  # Now, as a search would hide the error.
    return Scorer(chosen, asdict(RowRules.of(locals())) | {"percent": percent})
