"""The rule behind one contribution, written out with the values it was given."""

import ast
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .source import PathTaken, names_in, only_expression, source_of, substituted, unparse
from .story import Contribution
from .words import brief, is_numeric, is_small, printable

LONGEST_SUBSTITUTION = 70


class Variable(NamedTuple):
    name: str  # in the rule
    value: Any
    stands_for: str | None  # the name in the graph, for an operand or the result
    is_gradient: bool


class Working(NamedTuple):
    rule: str  # g * b
    variables: list[Variable]
    with_numbers: str | None  # 1 * 7, where the rule is one expression in a few numbers


def working(sent: Contribution) -> Working:
    step, result, op = sent.step, sent.source, sent.source.op
    assert op is not None
    rule = inspect.unwrap(op.rules[0 if op.fused else sent.position])
    source = source_of(rule)
    g = step._seen.grad[()]
    if source is None:
        name = printable(getattr(rule, "__name__", type(rule).__name__))
        return Working(f"{name} (source not available)", [Variable("g", g, None, True)], None)

    wanted = [False] * len(step._args)
    for part in step._sent:
        wanted[part.position] = True
    head, head_names = (
        ([g, step._saved, wanted], [None] * 3) if op.fused else ([g, result.value], [None, step.name])
    )
    operand_names = [None if operand.literal else operand.name for operand in result.operands]
    arguments = bind(rule, [*head, *step._args], result.settings)
    meanings = bind(rule, [*head_names, *operand_names], dict.fromkeys(result.settings))

    body, text = source
    if op.built_in:  # a user's code is never run a second time
        body = PathTaken(rule, arguments).of(body)
        body = own_part(body, sent.position, len(wanted)) if op.fused else body
        text = unparse(body)
    used = set(names_in(*body))
    variables = [
        Variable(name, value, meaning if isinstance(meaning := meanings[name], str) else None, value is g)
        for name, value in arguments.items()
        if name in used and is_numeric(value) and value is not False
    ]
    return Working(text, variables, with_numbers(body, variables))


def bind(rule: Callable[..., Any], args: list[Any], settings: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = inspect.signature(rule).bind(*args, **settings)
    except TypeError:  # a decorator changed the arguments on their way in
        return {}
    bound.apply_defaults()
    return bound.arguments


def own_part(body: list[ast.stmt], position: int, count: int) -> list[ast.stmt]:
    """Of a joint rule that ends by listing every operand's gradient, what leads to one of them."""
    last = body[-1]
    listed = last.value if isinstance(last, ast.Return) else None
    if not isinstance(listed, (ast.Tuple, ast.List)) or len(listed.elts) < count:
        return body
    if any(isinstance(part, ast.Starred) for part in listed.elts):
        return body
    kept: list[ast.stmt] = [ast.Return(listed.elts[position])]
    for statement in reversed(body[:-1]):
        plain = isinstance(statement, ast.Assign) and not any(
            isinstance(node, (ast.Subscript, ast.Attribute))
            for target in statement.targets
            for node in ast.walk(target)
        )
        if not plain or set(names_in(statement, context=ast.Store)) & set(names_in(*kept)):
            kept.insert(0, statement)
    return kept


def with_numbers(body: list[ast.stmt], variables: list[Variable]) -> str | None:
    expression = only_expression(body)
    texts = {variable.name: brief(variable.value) for variable in variables}
    if expression is None or not texts or not all(is_small(variable.value) for variable in variables):
        return None
    for node in ast.walk(expression):
        if isinstance(node, (ast.Attribute, ast.Subscript)) and texts.keys() & names_in(node.value):
            return None  # 7.shape helps nobody
    text = substituted(expression, texts)
    scalars = not any(np.ndim(variable.value) for variable in variables)
    return text if scalars or len(text) <= LONGEST_SUBSTITUTION else None
