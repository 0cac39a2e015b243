"""The checker against the built-in ops: silent while they are right, and naming each one that is spoiled.

With CHECK_FULL=1 every rule must have an example that shows it. CHECK_FULL=long runs over 10,000 right cases.
"""

import math
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from itertools import islice, product
from operator import itemgetter

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import autograd_lite as ag
from autograd_lite.arrays.indexing import dense
from autograd_lite.core import JointOp
from autograd_lite.passes import Watcher, watching
from autograd_lite.passes.discard import identity
from autograd_lite.transforms.trees import leaves, tree_map
from tests.cases import CASES, Example
from tests.every_op import OPS

from .helpers import FULL, LONG, outcome

DRAWS = math.ceil(14_000 / len(CASES)) if LONG else 5 if FULL else 2  # examples of each case
TRIES = 5 if LONG else 2 if FULL else 1  # examples for each rule and each way of spoiling it
# Some ops run only in forward mode, in a complex Jacobian or at a length of 0, which no case has.
RARE = [
    Example(lambda x: OPS["final"](x, 0.0, reason=""), (np.ones(2),)),
    Example(lambda x: ag.jacobian(np.sin)(x + 1j).real, (np.ones(2),)),
    Example(lambda x: np.linalg.norm(x) * np.linalg.norm(x), (np.zeros(3),)),
]


@cache
def drawn(name, count):
    examples = []

    @settings(max_examples=count, derandomize=True, database=None, phases=[Phase.generate])
    @given(CASES[name])
    def collect(example):
        examples.append(example)

    collect()
    return examples


def derivative(example, order):
    """A fixed projection of the first or second derivative, by the engine alone."""

    def weights(like):
        return np.cos(1 + np.arange(np.size(like))).reshape(np.shape(like))

    def f(*xs):
        return example.f(*map(identity, xs))  # as gradcheck calls it

    ag.manual_seed(0)
    out, pullback = ag.vjp(f, *example.args)
    if order == 2:
        out, pullback = ag.vjp(lambda g, *xs: ag.vjp(f, *xs)[1](g), tree_map(weights, out), *example.args)
    return np.concatenate([np.ravel(g) for g in leaves(pullback(tree_map(weights, out)))])


class Rules(Watcher):
    """The ops that a backward pass went through, and the operands to which they gave anything but zeros."""

    def __init__(self):
        super().__init__()
        self.used, self.steps = defaultdict(set), 0

    def swept(self, steps, found):
        self.steps += len(steps)
        for step in steps:
            self.used[step.node.op.name] |= {k for k, grad in enumerate(step.returned) if np.any(grad)}


@cache
def examples_by_rule(count):
    """For each op and operand, examples that use its rule. Some ops run only inside other ops' rules."""
    examples = [e for name in CASES for e in drawn(name, count) if e.args] + RARE
    found, runs = defaultdict(lambda: defaultdict(list)), []
    for example, order in product(examples, (1, 2)):
        with watching(rules := Rules()):
            derivative(example, order)
        size = sum(map(np.size, example.args))
        runs.append(((order, size < 3, size * rules.steps), example, rules))
    for (order, *_), example, rules in sorted(runs, key=itemgetter(0)):  # the quickest that are not trivial
        for name, positions in rules.used.items():
            by_position = found[name]
            for position in positions:
                by_position[position].append((example, order))
    return found


@contextmanager
def spoiled(op, position, factor):
    rules = op.rules

    def scaled(grad):
        return dense(grad) * factor

    def separate(*args, **params):
        return scaled(rules[position](*args, **params))

    def joint(*args, **params):
        grads = rules[0](*args, **params)
        return [scaled(g) if k == position and g is not None else g for k, g in enumerate(grads)]

    op.rules = (
        [joint]
        if isinstance(op, JointOp)
        else [separate if k == position else rule for k, rule in enumerate(rules)]
    )
    try:
        yield
    finally:
        op.rules = rules


def matters(op, position, factor, example, order):
    """Whether spoiling the rule changes the example's derivative, rather than cancelling out."""
    right = derivative(example, order)
    with spoiled(op, position, factor):
        change = abs(derivative(example, order) - right)
    return np.any(change > 1e-5 * abs(right).max() + 1e-9)


@pytest.mark.parametrize("name", sorted(OPS))
def test_a_spoiled_rule_is_caught_and_named(name, record_property):
    op, found = OPS[name], examples_by_rule(DRAWS)
    if name not in found:
        assert not FULL, f"no example in tests/cases reaches {name}"
        pytest.skip("not in the quick share")
    if not found[name]:
        pytest.skip("its gradient is 0, which no factor spoils")
    for (position, candidates), factor in product(found[name].items(), (-1, 1.001)):
        telling = list(islice((c for c in candidates if matters(op, position, factor, *c)), TRIES))
        assert telling or not FULL, f"no example shows the rule of {name} for operand {position}"
        for example, order in telling:
            with spoiled(op, position, factor):
                report = outcome(example.f, *example.args, order=order)
            assert report.op == name, (position, factor, example.args, report)
        record_property("spoiled", len(telling))


@pytest.mark.parametrize("name", CASES)
def test_a_right_gradient_raises_no_alarm(name, record_property):
    examples = drawn(name, DRAWS)
    record_property("right", len(examples))
    for seed, example in enumerate(examples):
        report = outcome(example.f, *example.args, seed=seed)
        sizes = [sum(map(np.size, example.args)), np.size(example.f(*map(ag.Tensor, example.args)))]
        assert report or 0 in sizes, (example.args, report)
