"""The table of the ops that the replay loop can do. A rule is `rule(builder, *operands, **params)`."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ...core import Op
from ...ops.plain import Plain
from .builder import Place

Rule: TypeAlias = Callable[..., Place]


class Lowering(NamedTuple):
    rule: Rule
    exact: bool  # it rounds nothing, and so serves integers and truths too
    whole: bool  # on integers it gives integers, which may grow too large for a float


RULES: dict[object, Lowering] = {}


def key_of(op: object) -> object:
    """Many ops have no name in Python, so a NumPy function stands for the op that runs it."""
    if isinstance(op, Plain):
        return op.function
    return op.forward if isinstance(op, Op) and op.built_in else op


def lowers(*ops: object, exact: bool = False, whole: bool = False) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(map(key_of, ops), Lowering(rule, exact, whole)))
        return rule

    return register
