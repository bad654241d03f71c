"""This module differentiates a score by its statistics, and recognises the form of its formula."""

from functools import lru_cache

from frame_metrics._formulas import statistics as stat
from frame_metrics._formulas.binding import Score
from frame_metrics._formulas.operations import FROM_GROUP, REDUCTIONS, STATISTICS, Op
from frame_metrics._formulas.statistics import Count, Statistic, Sum
from frame_metrics._formulas.terms import NAN, ONE, ZERO, Operand, Term, find, number, where


def _derivative(term: Term, statistic: Term) -> Term:
    if term is statistic:
        return ONE
    if not any(part is statistic for part in stat.statistics_in([term])):
        return ZERO
    if term.op is Op.WHERE:
        condition, then, otherwise = term.args
        return where(condition, _derivative(then, statistic), _derivative(otherwise, statistic))
    a, b = term.args[0], term.args[-1]
    slopes: dict[Op, tuple[Operand, ...]] = {
        Op.ADD: (1, 1),
        Op.SUB: (1, -1),
        Op.MUL: (b, a),
        Op.DIV: (1 / b, -term / b),
        Op.POW: (b * term / a, 0),
        Op.LEAST: (a <= b, a > b),
        Op.GREATEST: (a >= b, a < b),
        Op.NEG: (-1,),
        Op.ABS: (where(a < 0, -1, 1),),
        Op.SQRT: (where(term == 0, 0, 0.5 / term),),
        Op.EXP: (term,),
        Op.LOG: (1 / a,),
        Op.LOG1P: (1 / (1 + a),),
        Op.ARCTAN: (1 / (1 + a * a),),
    }
    result = ZERO
    for slope, arg in zip(slopes[term.op], term.args, strict=True):
        if (inner := _derivative(arg, statistic)) is not ZERO:
            result += slope * inner
    return result


@lru_cache(maxsize=1024)
def gradient(term: Term) -> dict[Statistic, Term]:
    """Returns the term's derivative by each of its statistics, leaving out those that are zero."""
    slopes = {statistic: _derivative(term, statistic) for statistic in stat.statistics_in([term])}
    return {statistic: slope for statistic, slope in slopes.items() if slope is not ZERO}


def row_share(statistic: Statistic) -> Term:
    """Returns what one row adds to a count or a sum."""
    assert isinstance(statistic, Count | Sum)
    added = statistic.flag if isinstance(statistic, Count) else statistic.values
    return where(statistic.scope, number(added), ZERO)


def is_of_sums(term: Term) -> bool:
    """Tells whether all of the term's statistics are counts and sums."""
    return all(isinstance(statistic, Count | Sum) for statistic in stat.statistics_in([term]))


def under_root(value: Term) -> Term | None:
    """Returns what a score such as RMSE is the square root of, or None if it is not a root."""
    match value:
        case Term(Op.WHERE, (is_defined, then, otherwise)) if otherwise is NAN:
            inner = under_root(then)
            return None if inner is None else where(is_defined, inner, NAN)
        case Term(Op.SQRT, (inner,)):
            return inner
    return None


def without_root(score: Score) -> Term:
    """Returns the score's formula without any outer square root, such as MSE for RMSE."""
    inner = under_root(score.value)
    return score.value if inner is None else inner


def denominator(score: Score) -> Term:
    """Returns the total that a score divides by, such as the rows' weight or the sum of actuals.

    A score that divides by no total gives its `size`.
    """
    for part in find([score.value], {Op.DIV, *STATISTICS}):
        match part:
            case Term(Op.DIV, (_, bottom)) if is_additive(bottom):
                return bottom
    return score.size


def is_ratio_of_sums(term: Term) -> bool:
    """Tells whether the term is a + b * (one sum / another), and so a weighted mean over groups."""
    match term:
        case Term(Op.WHERE, (_, then, otherwise)) if then is NAN or otherwise is NAN:
            return is_ratio_of_sums(otherwise if then is NAN else then)
        case Term(Op.ADD | Op.SUB | Op.MUL | Op.DIV, (inner, Term(Op.CONSTANT))):
            return is_ratio_of_sums(inner)
        case Term(Op.ADD | Op.SUB | Op.MUL, (Term(Op.CONSTANT), inner)) | Term(Op.NEG, (inner,)):
            return is_ratio_of_sums(inner)
        case Term(Op.DIV, sides):
            return all(map(is_additive, sides))
    return False


def is_additive(term: Term) -> bool:
    """Tells whether the term's value on two sets of rows is the sum of its values on each."""
    match term:
        case Term(Op.WHERE, (_, then, otherwise)) if otherwise is NAN:
            return is_additive(then)
        case Term(Op.ADD | Op.SUB | Op.NEG, parts):
            return all(map(is_additive, parts))
        case Term(Op.MUL, (Term(Op.CONSTANT), inner)):
            return is_additive(inner)
        case Term(Op.MUL | Op.DIV, (inner, Term(Op.CONSTANT))):
            return is_additive(inner)
        case Term(Op.TOTAL, values):
            return not find(values, REDUCTIONS | FROM_GROUP)
    return term.op in (Op.COUNT, Op.SUM) and stat.can_combine(term)


def magnitude(values: Term) -> Term:
    """Returns `abs(values)`, or `values` if it cannot be negative, so that its sum is shared."""
    return values if _is_never_negative(values) else abs(values)


def _is_never_negative(term: Term) -> bool:
    match term:
        case Term(Op.MUL, (a, b)) if a is b:
            return True
        case Term(Op.WHERE, (_, *branches)):
            return all(map(_is_never_negative, branches))
    return term.op is Op.ABS or term is ZERO
