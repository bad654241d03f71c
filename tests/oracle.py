"""The metrics in exact arithmetic, row by row, sharing no code with the library."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction


def _ln(x):
    with localcontext(prec=60):
        return Fraction((Decimal(x.numerator) / Decimal(x.denominator)).ln())


def _ratio(top, bottom):
    return top / bottom if bottom else None


def _root(x):
    return None if x is None else math.sqrt(x)


def _quantile(pairs, q):
    target, running, ordered = q * sum(w for _, w in pairs), 0, sorted(pairs)
    for i, (value, weight) in enumerate(ordered):
        running += weight
        if running == target and i + 1 < len(ordered):
            return (value + ordered[i + 1][0]) / 2
        if running >= target:
            return value
    return None


def scores(rows):
    """`rows` are complete (actual, prediction, weight) triples."""
    rows = [tuple(map(Fraction, row)) for row in rows if row[2]]
    if not rows:
        return {}
    nonzero = [row for row in rows if row[0]]

    def total(f, among=rows):
        return sum(w * f(y, p) for y, p, w in among)

    def mean(f, among=rows):
        return _ratio(total(f, among), total(lambda y, p: 1, among))

    def covariance(f, g):
        return mean(lambda y, p: f(y, p) * g(y, p)) - mean(f) * mean(g)

    def actual(y, p):
        return y

    def forecast(y, p):
        return p

    def error(y, p):
        return p - y

    def miss(y, p):
        return abs(p - y)

    def in_domain(condition, f):
        return mean(f) if all(condition(y, p) for y, p, _ in rows) else None

    mse, spread = mean(lambda y, p: (p - y) ** 2), covariance(actual, actual)
    msle = in_domain(lambda y, p: min(y, p) > -1, lambda y, p: _ln((1 + p) / (1 + y)) ** 2)
    half = Fraction(1, 2)

    def ranks(f):
        values = [(f(y, p), w) for y, p, w in rows]
        found = {x: sum(w * ((v < x) + half * (v == x)) for v, w in values) for x, _ in values}
        return lambda y, p: found[f(y, p)]

    def correlation(f, g):
        both = covariance(f, g)
        squared = _ratio(both**2, covariance(f, f) * covariance(g, g))
        return None if squared is None else math.copysign(_root(squared), both)

    by_actual, by_forecast, centre = ranks(actual), ranks(forecast), mean(actual)
    return {
        "mae": mean(miss),
        "mse": mse,
        "rmse": _root(mse),
        "max_error": max(abs(p - y) for y, p, _ in rows),
        "medae": _quantile([(abs(p - y), w) for y, p, w in rows], half),
        "mape": mean(lambda y, p: abs(p / y - 1), nonzero),
        "mdape": _quantile([(abs(p / y - 1), w) for y, p, w in nonzero], half),
        "rmspe": _root(mean(lambda y, p: (p / y - 1) ** 2, nonzero)),
        "wape": _ratio(total(miss), total(lambda y, p: abs(y))),
        "forecast_accuracy": _ratio(
            total(lambda y, p: abs(y) - abs(p - y)), total(lambda y, p: abs(y))
        ),
        "smape": mean(lambda y, p: 2 * abs(p - y) / (abs(y) + abs(p)) if y or p else 0),
        "maape": mean(lambda y, p: Fraction(math.atan2(abs(p - y), abs(y)))),
        "bias": mean(error),
        "pbias": _ratio(total(error), total(lambda y, p: abs(y))),
        "me": -mean(error),
        "mpe": mean(lambda y, p: 1 - p / y, nonzero),
        "ae_ratio": _ratio(total(actual), total(forecast)),
        "tracking_signal": _ratio(total(error), mean(miss)),
        "sum_error": total(error),
        "sum_abs_error": total(miss),
        "sum_actual": total(actual),
        "sum_predicted": total(forecast),
        "mean_actual": mean(actual),
        "mean_predicted": mean(forecast),
        "sum_weight": total(lambda y, p: 1),
        "r2": _ratio(spread - mse, spread),
        "explained_variance": _ratio(spread - covariance(error, error), spread),
        "corr": correlation(actual, forecast),
        "spearman": correlation(by_actual, by_forecast),
        "gini": _ratio(covariance(actual, by_forecast), covariance(actual, by_actual)),
        "rae": _ratio(total(miss), total(lambda y, p: abs(y - centre))),
        "nrmse": _root(_ratio(mse, mean(lambda y, p: abs(y)) ** 2)),
        "msle": msle,
        "rmsle": _root(msle),
        "poisson_deviance": in_domain(
            lambda y, p: y >= 0 and p > 0, lambda y, p: 2 * ((y and y * _ln(y / p)) - y + p)
        ),
        "gamma_deviance": in_domain(
            lambda y, p: y > 0 and p > 0, lambda y, p: 2 * (_ln(p / y) + y / p - 1)
        ),
    }


NAMES = list(scores([(1, 2, 1)]))


def with_one_more_unit(values, confidence):
    """The interval of a mean of signed values, where skew does not widen it."""
    from scipy import stats

    influence = (values - values.mean()) / len(values)
    typical = math.sqrt((influence**4).sum() / (influence**2).sum())
    critical = stats.t.ppf((1 + confidence) / 2, len(values) - 1)
    reach = typical + critical * math.hypot(stats.sem(values), typical)
    return values.mean() - reach, values.mean() + reach
