"""The rule behind each contribution, written out with the values it was given."""

import ast
import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..core import JointOp
from .source import PathTaken, names_in, only_expression, own_part, source_of, substituted, unparse
from .story import Step
from .words import brief, few, is_numeric, is_small, printable

LONGEST_SUBSTITUTION = 70
MOST_LINES = 12


class Variable(NamedTuple):
    name: str  # in the rule
    value: Any
    stands_for: str | None  # its name in the graph, if it has another there
    is_gradient: bool


class Working(NamedTuple):
    rule: str  # g * b
    variables: list[Variable]
    with_numbers: str | None  # 1 * 7, where the rule is one expression in a few numbers


class Call(NamedTuple):
    """A rule's source, and what its parameters were in one step."""

    body: list[ast.stmt]
    written: str
    variables: list[Variable]


class Rules:
    """The rules of one step."""

    def __init__(self, step: Step) -> None:
        assert step._result.op is not None
        self.step, self.op = step, step._result.op

    def working(self, position: int) -> Working:
        body, text, variables = (
            self.joint if isinstance(self.op, JointOp) else self.call(self.op.rules[position])
        )
        if not body:
            return Working(text, variables, None)
        if self.op.built_in:
            body = own_part(body, position) if isinstance(self.op, JointOp) else body
            text = unparse(body)
        used = set(names_in(*body))
        variables = [variable for variable in variables if variable.name in used]
        text = "\n".join(few(text.splitlines(), str, MOST_LINES))
        return Working(text, variables, with_numbers(body, variables))

    @cached_property
    def joint(self) -> Call:
        return self.call(self.op.rules[0])

    def call(self, rule: Callable[..., Any]) -> Call:
        step, result = self.step, self.step._result
        g, params = step._seen.grad[()], result.params
        args = [g, result.value, *step._operands]
        names = [None, result.name, *(None if part.literal else part.name for part in result.operands)]
        if isinstance(self.op, JointOp):
            args[1:2] = [step._out, [grad is not None for grad in step._seen.pulled]]
            names[1:2] = [None, None]
        if isinstance(rule, partial):
            args, names = [*rule.args, *args], [None] * len(rule.args) + names
            params = rule.keywords | params
            rule = rule.func
        rule = inspect.unwrap(rule)
        source = source_of(rule)
        if source is None:
            name = printable(getattr(rule, "__name__", type(rule).__name__))
            return Call([], f"{name} (source not available)", [Variable("g", g, None, True)])

        arguments, meanings = bind(rule, args, params), bind(rule, names, dict.fromkeys(params))
        variables = []
        for name, value in arguments.items():
            if is_numeric(value) and value is not False:
                renamed = isinstance(meanings[name], str) and meanings[name] != name
                variables.append(Variable(name, value, meanings[name] if renamed else None, value is g))
        # A user's code is never run a second time, so it is shown whole.
        body = PathTaken(rule, arguments).of(source.body) if self.op.built_in else source.body
        return Call(body, source.written, variables)


def bind(rule: Callable[..., Any], args: list[Any], params: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = inspect.signature(rule).bind(*args, **params)
    except TypeError:  # a decorator changed the arguments on their way in
        return {}
    bound.apply_defaults()
    return bound.arguments


def with_numbers(body: list[ast.stmt], variables: list[Variable]) -> str | None:
    expression = only_expression(body)
    if expression is None or not variables or not all(is_small(variable.value) for variable in variables):
        return None
    texts = {variable.name: brief(variable.value) for variable in variables}
    for node in ast.walk(expression):
        if isinstance(node, (ast.Lambda, ast.comprehension)):  # their variables may hide the rule's
            return None
        if isinstance(node, (ast.Attribute, ast.Subscript)) and texts.keys() & names_in(node.value):
            return None  # 7.shape helps nobody
    text = substituted(expression, texts)
    scalars = not any(np.ndim(variable.value) for variable in variables)
    return text if scalars or len(text) <= LONGEST_SUBSTITUTION else None
