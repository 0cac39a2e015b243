"""Reading a user's rule from its source, since their code is never run a second time."""

import ast
import copy
import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any


def source_of(rule: Callable[..., Any]) -> list[ast.stmt] | None:
    """None for a rule that has no source, such as one typed at a plain prompt."""
    code = getattr(rule, "__code__", None)
    return None if code is None else read(code, code.co_filename)


@lru_cache(maxsize=512)
def read(code: CodeType, filename: str) -> list[ast.stmt] | None:  # code objects from two files may be equal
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
        return [ast.Return(function.body)]
    return function.body[ast.get_docstring(function) is not None :]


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
    return [
        node.id
        for node in nodes
        if isinstance(node, ast.Name) and isinstance(getattr(node, "ctx", None), context)
    ]


def substituted(body: list[ast.stmt], texts: Mapping[str, str], numbers: bool = False) -> str:
    """`body` with these texts in place of its variables. `numbers` get brackets where a sign needs them."""
    body = copy.deepcopy(body)
    nodes = [node for statement in body for node in ast.walk(statement)]
    alone = {id(arg) for node in nodes if isinstance(node, ast.Call) for arg in node.args}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in texts:
            text = texts[node.id]
            signed = numbers and (text.startswith("-") or text.endswith("j"))
            node.id = (
                f"({text})"
                if signed and id(node) not in alone and node is not only_expression(body)
                else text
            )
    return unparse(body)
