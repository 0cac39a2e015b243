"""The instruction set of the replay loop. It imports no Numba.

An instruction is a row of five integers: a code, and the addresses `out`, `a`, `b` and `c`. With a plain code
it works on single numbers in the arena. With `code + (layout << 8)` it works on arrays, and `layout` is where
the table describes them: three lengths and a `depth`, then for each address the array that it counts from,
its step from block to block, and three strides.
"""

from typing import Any

ROW = 5
DEPTH, OPERANDS = 3, 4  # places in a layout
ARRAY, STEP, STRIDES, OPERAND = 0, 1, 2, 5  # places in an operand's part of it, and that part's length
# Arithmetic on one run of the arena needs no layout. It is `code + FLAT + (strides << 8) + (length << 11)`,
# with a bit for the stride of each operand.
FLAT = 64
SCRATCH = 48  # entries at the start of the arena, which hold three vectors

# Entry by entry. The fused ones round twice, as the separate ops would. A truth is 0 or 1.
COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(5)
PRODUCT_PLUS, PRODUCT_MINUS, MINUS_PRODUCT, PRODUCT_TIMES = range(5, 9)  # ab + c, ab - c, c - ab, abc
WHERE, MAXIMUM, LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, MINIMUM, ABSOLUTE, SQRT, TO_SINGLE = range(9, 19)
SIGN, FLOOR, RINT, HALF_POWER, EXP, EXPM1, LOG, LOG1P, TANH, SIGMOID, SIN, COS = range(19, 31)
# These have no vector form.
POWER, TAN, ARCSIN, ARCCOS, ARCTAN, ARCTAN2, SINH, COSH, ARCSINH, ARCTANH, HYPOT = range(31, 42)

# On arrays only
SUM_ROWS, SUM_COLUMNS, MAX_ROWS, MAX_COLUMNS, RUNNING_SUM, GATHER, SCATTER, SCATTER_ADD = range(42, 50)
MATMUL, DOTS, ELIMINATE, CHOLESKY = range(50, 54)

# Control. GUARD wants `a` to be `b`, and EXPECT wants it true. REPEAT runs the last `b` rows for `a` blocks.
GUARD, EXPECT, REPEAT, STOP = range(54, 58)

# How a run ends. UNUSUAL values, such as a singular matrix or a stray index, are left to the ops themselves.
DONE, GUARD_FAILED, UNUSUAL = range(3)

RECENT = 3  # results on numbers that stay in registers


def chained(code: Any, a: Any, b: Any = 0, c: Any = 0) -> Any:
    """The code for arithmetic on numbers, up to PRODUCT_TIMES, whose operands were made so many rows ago.

    0 stands for any other operand. These codes are negative.
    """
    return -1 - code - (PRODUCT_TIMES + 1) * (a + (RECENT + 1) * (b + (RECENT + 1) * c))
