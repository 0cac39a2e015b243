"""The rule behind each contribution, in the user's names.

A built-in rule is shown as the formula that it ran. Where words say it better, the docstring of the rule, or
of the op's definition or `forward`, has a sentence such as "`x` receives `g`, copied to every entry." Between
backticks, the names of operands and params give way to those of the step.
"""

import ast
import inspect
import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, within
from ..arrays.indexing import dense
from ..core import RECORDER, JointOp, interpreter
from .formulas import Term, Writer, statements, variable
from .source import names_in, only_expression, source_of, substituted
from .story import Contribution, Step, Story, Value
from .words import brief, few, is_numeric, is_short, printable, setting

LONGEST_SUBSTITUTION = 70
MOST_LINES = 12


class Working(NamedTuple):
    rule: str  # g * b
    variables: dict[str, Array]  # the values that it reads, apart from the gradient that came in
    with_numbers: str | None = None  # 1 * 7, where the rule is one expression in a few numbers
    in_words: bool = False  # then the rule's code is between backticks
    glossary: Sequence[str] = ()


class Rules:
    """The rules of one step."""

    def __init__(self, story: Story, step: Step) -> None:
        assert step._result.op is not None
        self.story, self.result, self.op = story, step._result, step._result.op
        self.g, self.out = step._seen.grad[()], step._seen.node.out
        self.writer = Writer()
        self.wanted = [grad is not None for grad in step._seen.pulled]

    def working(self, position: int) -> Working:
        if declared := self.as_declared(position):
            return declared
        if not self.op.built_in:
            return self.as_written(position)
        unknown = Working(f"`{self.story.g}`, taken back through {self.op.name}", {}, in_words=True)
        return self.as_run(position) or unknown

    def local(self, sent: Contribution) -> Array | None:
        """The op's own derivative, where that is one real number for each entry."""
        returned = sent.returned
        if np.iscomplexobj(self.g) or np.iscomplexobj(returned):
            return None
        with np.errstate(all="ignore"):
            if self.op.built_in and (self.op.elementwise or self.g.shape == returned.shape == ()):
                args = [part.value for part in self.result.operands]
                ones = np.ones_like(self.g)[()]
                return dense(within(interpreter, RECORDER, self.vjp, ones, self.out, args)[sent.position])
            known = self.g.shape == returned.shape == () and np.isfinite(self.g) and self.g != 0
            return returned / self.g if known else None

    def vjp(self, g: Array, out: Any, args: Sequence[Any]) -> Sequence[Any]:
        return self.op.vjp(g, out, args, self.wanted, self.result.params)

    def rule(self, position: int) -> Callable[..., Any]:
        rule: Callable[..., Any] = self.op.rules[0 if isinstance(self.op, JointOp) else position]
        return rule

    @cached_property
    def values(self) -> dict[str, Array]:
        return {box.name: box.value for box in [*self.result.operands, self.result] if not box.literal}

    def arguments(self, function: Callable[..., Any], is_rule: bool) -> dict[str, Any]:
        """What each parameter of a rule or a definition stood for: a box, a tuple of them, or a param."""
        special = {"g": Value(-1, "op", self.story.g, self.g), "out": self.result}
        first = [*special.values(), *[None] * isinstance(self.op, JointOp)] if is_rule else []
        params = self.result.arguments[1]
        if isinstance(function, partial):
            first, params, function = [*function.args, *first], function.keywords | params, function.func
        try:
            bound = inspect.signature(function).bind(*first, *self.result.operands, **params)
        except (TypeError, ValueError):  # a decorator changed the arguments on their way in
            return {}
        bound.apply_defaults()
        return bound.arguments if is_rule else special | bound.arguments

    def as_declared(self, position: int) -> Working | None:
        for function in (self.op.definition, self.rule(position), self.op.forward):
            if function and (sentences := sentences_in(function.__doc__)):
                break
        else:
            return None
        is_rule = function is self.rule(position)
        skipped = (2 + isinstance(self.op, JointOp)) * is_rule
        names = [p.name for p in inspect.signature(function).parameters.values() if p.kind < p.KEYWORD_ONLY]
        own = names[min(skipped + position, len(names) - 1)]  # the last may be starred
        if own not in sentences:
            return None
        arguments = self.arguments(function, is_rule)
        used: dict[str, Array] = {}

        def renamed(word: re.Match[str]) -> str:
            if word[0] not in arguments:
                return word[0]
            item = arguments[word[0]]
            if not isinstance(item, Value):
                return printable(setting(item)).replace("`", "'")
            if item.name in self.values:
                used[item.name] = item.value
            return item.name.replace("`", "'")

        def code(piece: re.Match[str]) -> str:
            return re.sub(r"(?<![.\w])\w+(?![\w=])", renamed, piece[0])

        words = re.sub(r"`.*?`", code, sentences[own])
        if used and any(map(np.iscomplexobj, [self.g, *used.values()])):
            words += ", with complex factors conjugated"
        return Working(words, used, in_words=True)

    @cached_property
    def terms(self) -> Sequence[Any]:
        """What the rules give when they are run on formulas. They work on the conjugates of gradients."""
        name = self.result.name
        args = [box.value if box.literal else variable(box.name, box.value) for box in self.result.operands]
        out: Any = variable(name, self.result.value)
        if type(self.out) is tuple:
            out = (out, *(variable(f"{name}_{i}", part) for i, part in enumerate(self.out[1:], 1)))
            self.values.update({f"{name}_{i}": part for i, part in enumerate(self.out[1:], 1)})
        try:
            with np.errstate(all="ignore"):
                return within(
                    interpreter, self.writer, self.vjp, variable(self.story.g, self.g).conj(), out, args
                )
        except Exception:  # the rule has run on these values, so all it can lack is a real array
            return self.wanted

    def as_run(self, position: int) -> Working | None:
        if self.op.definition is not None or not isinstance(term := self.terms[position], Term):
            return None
        names = (name for i in count(1) if (name := f"t{i}") not in self.story.taken)
        body, tables = statements(term.conj(), names, guards=self.op.selects)
        working = self.as_code(body, {self.story.g: self.g} | self.values | tables, {})
        terms = self.writer.glossary.items()
        return working._replace(
            glossary=[f"{name}: {text}" for name, text in terms if f"{name}(" in working.rule]
        )

    def as_written(self, position: int) -> Working:
        rule = self.rule(position)
        rule = inspect.unwrap(rule.func if isinstance(rule, partial) else rule)
        body = source_of(rule)
        if body is None:
            return Working(
                f"{printable(getattr(rule, '__name__', type(rule).__name__))} (source not available)", {}
            )
        arguments = self.arguments(self.rule(position), is_rule=True)
        names = {name: item.name for name, item in arguments.items() if isinstance(item, Value)}
        # The rule's own variables must not pass for values of the graph.
        others = set(names_in(*body, context=ast.expr_context)) - names.keys()
        names |= {name: f"{name}_" for name in others & set(names.values())}
        values = {name: item.value if isinstance(item, Value) else item for name, item in arguments.items()}
        literals = {name for name, item in arguments.items() if isinstance(item, Value) and item.literal}
        working = self.as_code(body, {name: item for name, item in values.items() if is_numeric(item)}, names)
        hidden = {names[name] for name in literals}
        return working._replace(variables={k: v for k, v in working.variables.items() if k not in hidden})

    def as_code(self, body: list[ast.stmt], values: dict[str, Array], names: dict[str, str]) -> Working:
        used = {name: values[name] for name in names_in(*body) if name in values}
        text = "\n".join(few(substituted(body, names).splitlines(), str, MOST_LINES))
        variables = {names.get(name, name): value for name, value in used.items()}
        variables.pop(self.story.g, None)
        return Working(text, variables, with_numbers(body, used))


@cache
def sentences_in(docstring: str | None) -> dict[str, str]:
    return dict(re.findall(r"`(\w+)` receives (.*?)\.(?: |$)", " ".join((docstring or "").split())))


def with_numbers(body: list[ast.stmt], variables: dict[str, Array]) -> str | None:
    expression = only_expression(body)
    if expression is None or not variables or not all(map(is_short, variables.values())):
        return None
    texts = {name: brief(value) for name, value in variables.items()}
    for node in ast.walk(expression):
        if isinstance(node, (ast.Lambda, ast.comprehension)):  # their variables may hide the rule's
            return None
        if isinstance(node, (ast.Attribute, ast.Subscript)) and texts.keys() & names_in(node.value):
            return None  # 7.shape helps nobody
    text = substituted(body, texts, numbers=True)
    scalars = not any(map(np.ndim, variables.values()))
    return text if scalars or len(text) <= LONGEST_SUBSTITUTION else None
