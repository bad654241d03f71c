"""This module lists every operation that a term can have."""

from enum import StrEnum, auto

import numpy as np


class Op(StrEnum):
    """An op says what a term does. Every engine translates `ON_ROWS` and `REDUCED_BY_ENGINES`."""

    # Leaves. A "column" is a position among the rows' inputs.
    CONSTANT = auto()
    COLUMN = auto()

    # The symbols of a metric's formula, which binding replaces by a model's columns.
    ACTUAL = auto()
    PREDICTION = auto()
    HISTORY = auto()
    RESOLUTION = auto()

    # Arithmetic, as NumPy defines it.
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    POW = auto()
    LEAST = auto()
    GREATEST = auto()
    NEG = auto()
    ABS = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    LOG1P = auto()
    ARCTAN = auto()
    FLOOR = auto()
    WHERE = auto()
    # How many of the edges in the term's `value` lie below a number. NaN stays NaN.
    BIN = auto()
    # The month that a day lies in, with both counted from the start of 1970. NaN stays NaN.
    MONTH = auto()

    # Conditions. A comparison with NaN is false.
    LT = auto()
    LE = auto()
    EQ = auto()
    ISNAN = auto()
    AND = auto()
    OR = auto()
    NOT = auto()

    # The reductions of a metric's formula, which binding replaces by statistics.
    TOTAL = auto()
    LARGEST = auto()
    PERCENTILE = auto()
    COVARIANCE = auto()
    # One of a model's counts, by name. Unlike other reductions, it sees unscored rows too.
    ROW_COUNT = auto()

    # What a row takes from its group: the value of a formula of reductions, or the weight of the
    # rows below it, with half of those that tie.
    OF_GROUP = auto()
    RANK = auto()

    # Statistics. Each has a class in `statistics`.
    COUNT = auto()
    SUM = auto()
    MAX = auto()
    QUANTILE = auto()
    CENTRE = auto()
    MOMENT = auto()

    # A formula of statistics, added up over all the groups of a level.
    ACROSS_GROUPS = auto()


UFUNCS: dict[Op, np.ufunc] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.POW: np.power,
    Op.LEAST: np.minimum,
    Op.GREATEST: np.maximum,
    Op.NEG: np.negative,
    Op.ABS: np.absolute,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.LOG1P: np.log1p,
    Op.ARCTAN: np.arctan,
    Op.FLOOR: np.floor,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.EQ: np.equal,
    Op.ISNAN: np.isnan,
    Op.AND: np.logical_and,
    Op.OR: np.logical_or,
    Op.NOT: np.logical_not,
}
LOGIC = frozenset({Op.AND, Op.OR, Op.NOT})
COMPARISONS = frozenset({Op.LT, Op.LE, Op.EQ})
CONDITIONS = LOGIC | COMPARISONS | {Op.ISNAN}
ON_ROWS = frozenset({*UFUNCS, Op.WHERE, Op.BIN, Op.MONTH})
SYMBOLS = frozenset({Op.ACTUAL, Op.PREDICTION, Op.HISTORY, Op.RESOLUTION})
REDUCTIONS = frozenset({Op.TOTAL, Op.LARGEST, Op.PERCENTILE, Op.COVARIANCE, Op.ROW_COUNT})
FROM_GROUP = frozenset({Op.OF_GROUP, Op.RANK})
REDUCED_BY_ENGINES = frozenset({Op.COUNT, Op.SUM, Op.MAX, Op.QUANTILE})
STATISTICS = REDUCED_BY_ENGINES | {Op.CENTRE, Op.MOMENT}
