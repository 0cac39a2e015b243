"""Reading a derivative rule from its own source, so that what is shown is what ran."""

import ast
import copy
import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np


class Source(NamedTuple):
    body: list[ast.stmt]
    written: str  # as its author spelled it


def source_of(rule: Callable[..., Any]) -> Source | None:
    """None for a rule that has no source, such as one typed at a plain prompt."""
    code = getattr(rule, "__code__", None)
    return None if code is None else read(code, code.co_filename)


@lru_cache(maxsize=512)
def read(code: CodeType, filename: str) -> Source | None:  # code objects from two files may be equal
    try:
        text = "".join(inspect.findsource(code)[0])
        definitions = functions_in(text)
    except (OSError, SyntaxError):
        return None
    found = [function for function in definitions if defines(function, code)]
    if not found:
        return None
    function = found[-1]  # the innermost
    if isinstance(function, ast.Lambda):
        body: list[ast.stmt] = [ast.Return(function.body)]
    else:
        body = function.body[ast.get_docstring(function) is not None :]
    expression = only_expression(body)
    if expression is None or expression.lineno != expression.end_lineno:
        return Source(body, unparse(body))
    return Source(body, ast.get_source_segment(text, expression) or unparse(body))


@lru_cache(maxsize=16)
def functions_in(text: str) -> list[ast.Lambda | ast.FunctionDef]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, (ast.Lambda, ast.FunctionDef))]


def defines(function: ast.Lambda | ast.FunctionDef, code: CodeType) -> bool:
    if isinstance(function, ast.FunctionDef):
        first_line = min([function.lineno, *(part.lineno for part in function.decorator_list)])
        return (function.name, first_line) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", function.lineno):
        return False
    # Several lambdas may share a line. This one's body holds all of the code's instructions.
    body = function.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans: list[Any] = [
        ((line, column), (last, stop)) for line, last, column, stop in code.co_positions() if stop
    ]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


def only_expression(body: list[ast.stmt]) -> ast.expr | None:
    return body[0].value if len(body) == 1 and isinstance(body[0], ast.Return) else None


def unparse(body: list[ast.stmt]) -> str:
    expression = only_expression(body)
    return ast.unparse(expression) if expression else "\n".join(map(ast.unparse, body))


def names_in(*trees: ast.AST, context: type = ast.Load) -> list[str]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)]


class PathTaken(ast.NodeTransformer):
    """Cuts from a rule the branches that it did not take with these arguments, by asking its tests again."""

    def __init__(self, rule: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        self.known = {**rule.__globals__, **inspect.getclosurevars(rule).nonlocals, **arguments}
        self.assigned: set[str] = set()  # the rule's own variables, whose values are not known

    def of(self, body: list[ast.stmt]) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        ahead = copy.deepcopy(body)
        while ahead and not (kept and isinstance(kept[-1], ast.Return)):
            statement = ahead.pop(0)
            if isinstance(statement, ast.If):
                taken = self.decide(statement.test)
                if taken is not None:
                    ahead[:0] = statement.body if taken else statement.orelse
                    continue
            if hasattr(statement, "body"):  # whether the rest ran is not known, so it is not safe to ask
                return [*kept, statement, *ahead]
            kept.append(self.visit(statement))
            self.assigned.update(names_in(statement, context=ast.Store))
        return kept

    def decide(self, test: ast.expr) -> bool | None:
        if self.assigned.intersection(names_in(test)) or names_in(test, context=ast.Store):
            return None
        with np.errstate(all="ignore"):
            return bool(eval(compile(ast.Expression(test), "<rule>", "eval"), self.known))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        taken = self.decide(node.test)
        return node if taken is None else self.visit(node.body if taken else node.orelse)

    def leave(self, node: ast.AST) -> ast.AST:
        """These have variables of their own, or parts that may not have run."""
        return node

    visit_BoolOp = visit_Lambda = visit_ListComp = visit_GeneratorExp = leave
    visit_SetComp = visit_DictComp = visit_NamedExpr = leave


def own_part(body: list[ast.stmt], position: int) -> list[ast.stmt]:
    """Of a joint rule that ends by listing the operands' gradients, what leads to one of them."""
    listed = only_expression(body[-1:])
    parts = listed.elts if isinstance(listed, (ast.Tuple, ast.List)) else []
    if position >= len(parts) or any(isinstance(part, ast.Starred) for part in parts[: position + 1]):
        return body
    kept: list[ast.stmt] = [ast.Return(parts[position])]
    for statement in reversed(body[:-1]):
        made = set(names_in(statement, context=ast.Store))
        if not (isinstance(statement, ast.Assign) and made and made.isdisjoint(names_in(*kept))):
            kept.insert(0, statement)
    return kept


def substituted(expression: ast.expr, texts: Mapping[str, str]) -> str:
    """`expression` with these texts in place of its variables."""
    expression = copy.deepcopy(expression)
    alone = {id(arg) for node in ast.walk(expression) if isinstance(node, ast.Call) for arg in node.args}
    for node in ast.walk(expression):
        if isinstance(node, ast.Name) and node.id in texts:
            text = texts[node.id]
            bare = not text.startswith("-") or node is expression or id(node) in alone
            node.id = text if bare else f"({text})"
    return ast.unparse(expression)
