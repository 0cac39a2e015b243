"""A built-in rule as a formula: it runs again on arrays that write down the NumPy calls made on them.

So the formula has the real settings, and none of the helpers and branches that lead to those calls.
"""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..arrays import FUNCTIONS, Array
from ..core import Interpreter, Op
from ..core.graph import Params
from .words import brief, is_numeric, setting

OPERATORS: dict[Any, Any] = {
    np.add: ast.Add,
    np.subtract: ast.Sub,
    np.multiply: ast.Mult,
    np.divide: ast.Div,
    np.floor_divide: ast.FloorDiv,
    np.power: ast.Pow,
    np.matmul: ast.MatMult,
    np.bitwise_and: ast.BitAnd,
    np.bitwise_or: ast.BitOr,
    np.negative: ast.USub,
    np.invert: ast.Invert,
    np.equal: ast.Eq,
    np.not_equal: ast.NotEq,
    np.less: ast.Lt,
    np.less_equal: ast.LtE,
    np.greater: ast.Gt,
    np.greater_equal: ast.GtE,
}
# NumPy's calls that are mere housekeeping wherever they keep the shape.
IDLE = {"astype", "copy", "reshape", "ravel", "broadcast_to", "squeeze", "atleast_1d", "atleast_2d"}
IDLE_IF_REAL = {"conj", "conjugate", "real"}
COMPUTED = ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Subscript
LONGEST_INLINED, LONGEST_REPEATED = 50, 12  # characters


class Term(NDArrayOperatorsMixin):
    """An array, and the expression that gave it."""

    def __init__(self, value: Array, tree: ast.expr) -> None:
        self.value, self.tree = value, tree
        tree.is_real = not np.iscomplexobj(value)  # type: ignore[attr-defined]

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:  # as in `x *= y`, which must not write to the graph's values
            (target,) = kwargs.pop("out")
            return target.become(getattr(ufunc, method)(*args, **kwargs))
        name = f"np.{ufunc.__name__}" if hasattr(np, ufunc.__name__) else ufunc.__name__
        if method != "__call__":
            name = "np.sum" if (ufunc, method) == (np.add, "reduce") else f"{name}.{method}"
            return called(name, getattr(ufunc, method), args, kwargs)
        if ufunc not in OPERATORS:
            return called(name, ufunc, args, kwargs)
        if ufunc in (np.multiply, np.divide, np.power) and type(args[1]) in (int, float) and args[1] == 1:
            return args[0]
        symbol, parts = OPERATORS[ufunc](), list(map(tree_of, args))
        tree: ast.expr
        if isinstance(symbol, ast.unaryop):
            tree = ast.UnaryOp(symbol, parts[0])
        elif isinstance(symbol, ast.cmpop):
            tree = ast.Compare(parts[0], [symbol], parts[1:])
        else:
            tree = ast.BinOp(parts[0], symbol, parts[1])
        return Term(ufunc(*plain(args), **kwargs), tree)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
        return called(name, function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        member, tree = getattr(self.value, name), ast.Attribute(self.tree, name)
        if callable(member):
            return lambda *args, **kwargs: called(tree, member, args, kwargs, self)
        if name in ("T", "mT") and isinstance(self.tree, ast.Attribute) and self.tree.attr == name:
            return Term(member, self.tree.value)
        if name in IDLE_IF_REAL and self.value.dtype.kind != "c":
            return self
        return Term(member, tree) if isinstance(member, (np.ndarray, np.generic)) else member

    def __getitem__(self, index: Any) -> Term:
        index = index[0] if type(index) is tuple and len(index) == 1 else index
        return Term(self.value[plain(index)], ast.Subscript(self.tree, tree_of(index)))

    def __iter__(self) -> Iterator[Term]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("the formula would lose track of this array")

    def conj(self) -> Term:
        return Term(self.value.conj(), conjugate(self.tree))

    def become(self, other: Term) -> Term:
        self.value, self.tree = other.value, other.tree
        return self


class Writer(Interpreter):
    """Writes an op that a rule calls as NumPy calls if it can, or else under the op's own name."""

    def __init__(self) -> None:
        self.glossary: dict[str, str] = {}  # what the names mean that a student cannot look up

    def apply(self, op: Op, operands: Sequence[Any], params: Params) -> Any:
        if not any(isinstance(operand, Term) for operand in operands):
            return op.forward(*operands, **params)
        if isinstance(ufunc := getattr(np, op.name, None), np.ufunc) and not params:
            return ufunc(*operands)
        if callable(getattr(np, op.name, None)):
            return called(f"np.{op.name}", op.forward, operands, params)
        if op.name not in FUNCTIONS and f"scipy.special.{op.name}" not in FUNCTIONS:
            with suppress(TypeError, AttributeError):  # it needs a real array
                inside = op.forward(*operands, **params)
                if isinstance(inside, Term) and size(inside) <= LONGEST_INLINED + sum(map(size, operands)):
                    return inside
            if op.forward.__doc__ and not hasattr(builtins, op.name):
                self.glossary[op.name] = (
                    op.forward.__doc__.strip().partition("\n")[0].split(". ")[0].rstrip(".")
                )
        return called(op.name, op.forward, operands, params)


def size(item: Any) -> int:
    return len(ast.unparse(item.tree)) if isinstance(item, Term) else 0


def conjugate(tree: ast.expr) -> ast.expr:
    """The conjugate, moved inside sums and products, where it often cancels another."""
    match tree:
        case _ if getattr(tree, "is_real", False):
            return tree
        case ast.Name() if hasattr(tree, "number"):
            return tree_of(tree.number.conjugate())
        case ast.Call(ast.Attribute(inner, "conj"), []) | ast.Call(ast.Name("np.conjugate"), [inner]):
            return inner
        case ast.BinOp(left, op, right) if not isinstance(op, ast.Pow):
            return ast.BinOp(conjugate(left), op, conjugate(right))
        case ast.UnaryOp(op, operand):
            return ast.UnaryOp(op, conjugate(operand))
    return ast.Call(ast.Attribute(tree, "conj"), [], [])


def variable(name: str, value: Array) -> Term:
    return Term(value, ast.Name(name, ast.Load()))


def plain(item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(map(plain, item))
    return item.value if isinstance(item, Term) else item


def called(
    name: str | ast.Attribute,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    owner: Term | None = None,
) -> Any:
    value = function(*plain(list(args)), **{key: plain(item) for key, item in kwargs.items()})
    subject = args[0] if owner is None else owner
    verb = name.rpartition(".")[2] if isinstance(name, str) else name.attr
    idle = verb in IDLE or (verb in IDLE_IF_REAL and not np.iscomplexobj(plain(subject)))
    if idle and isinstance(subject, Term) and value.shape == subject.shape:
        return Term(value, subject.tree)
    keywords = [
        ast.keyword(key, tree_of(item))
        for key, item in kwargs.items()
        if item is not None and not is_dtype(item)
    ]
    callee = ast.Name(name) if isinstance(name, str) else name
    tree = ast.Call(callee, [tree_of(arg) for arg in args if not is_dtype(arg)], keywords)
    if name == "np.where" and len(args) == 3 and len(taken := np.unique(plain(args[0]))) == 1:
        tree.taken = tree.args[1 if taken[0] else 2]  # type: ignore[attr-defined]
    if isinstance(value, (tuple, list)) and all(isinstance(part, (np.ndarray, np.generic)) for part in value):
        return tuple(Term(part, ast.Subscript(tree, tree_of(i))) for i, part in enumerate(value))
    return Term(value, tree) if isinstance(value, (np.ndarray, np.generic)) else value


def is_dtype(item: Any) -> bool:
    return isinstance(item, (np.dtype, type))


def tree_of(item: Any) -> ast.expr:
    if isinstance(item, Term):
        return item.tree
    if type(item) in (list, tuple):
        return (ast.List if type(item) is list else ast.Tuple)(list(map(tree_of, item)))
    if isinstance(item, slice):
        return ast.Slice(
            *(None if part is None else tree_of(part) for part in (item.start, item.stop, item.step))
        )
    if not is_numeric(item):
        return ast.Name(setting(item))
    if np.ndim(item):
        return Term(item, ast.Constant(item)).tree  # a table that the rule made, which `statements` names
    text = brief(item)
    tree: Any = ast.Name(f"({text})" if np.iscomplexobj(item) else text.removeprefix("-"))
    tree.number = item
    return Term(item, ast.UnaryOp(ast.USub(), tree) if tree.id == text[1:] else tree).tree


def statements(result: Term, names: Iterator[str], guards: bool) -> tuple[list[ast.stmt], dict[str, Array]]:
    """The lines that compute `result`, and the tables that they use. A part used twice gets one of `names`.

    Without `guards`, a `where` that took the same branch at every entry is just that branch.
    """
    uses: Counter[ast.AST] = Counter()
    body: list[ast.stmt] = []
    tables: dict[str, Array] = {}
    written: dict[ast.AST, Any] = {}

    def chosen(tree: ast.AST) -> ast.AST:
        return chosen(tree.taken) if not guards and hasattr(tree, "taken") else tree

    def count(tree: ast.AST) -> None:
        uses[tree := chosen(tree)] += 1
        if uses[tree] == 1:
            for child in ast.iter_child_nodes(tree):
                count(child)

    def write(tree: Any) -> Any:
        if isinstance(tree, list):
            return list(map(write, tree))
        if not isinstance(tree, ast.AST):
            return tree
        if (tree := chosen(tree)) not in written:
            new = type(tree)(**{field: write(part) for field, part in ast.iter_fields(tree)})
            if isinstance(new, ast.Constant):
                tables[name := next(names)] = new.value
                new = ast.Name(name, ast.Load())
            elif uses[tree] > 1 and isinstance(new, COMPUTED) and len(ast.unparse(new)) > LONGEST_REPEATED:
                body.append(ast.Assign([ast.Name(name := next(names), ast.Store())], new, lineno=0))
                new = ast.Name(name, ast.Load())
            written[tree] = new
        return written[tree]

    count(result.tree)
    last = write(result.tree)
    return [*body, ast.Return(last)], tables
