"""Every op under `jit` and `vmap`, on other values than were traced."""

import numpy as np
import pytest
from hypothesis import given, settings

import autograd_lite as ag
from autograd_lite.passes.stacked import stacked_pass
from autograd_lite.transforms import vectorizing
from autograd_lite.transforms.trace import Trace
from tests.cases import CASES

from .test_every_op import assert_close

# The ops that vmap may call once for each example, with their rules.
LOOPS = {
    *(
        "convolve",
        "signal.convolve",
        "polar",
        "solve_banded",
        "solve_sylvester",
        "sqrtm",
    ),  # no stacks in SciPy
    *("draw", "survivors"),  # each example has its own seed
    *("on_simplex", "probabilities"),  # checks of one vector
    *("norm", "searchsorted"),  # if the examples have their own divisors or tables
    "<lambda>",  # the exponent of frexp
}


@pytest.fixture
def batched(monkeypatch):
    looped = vectorizing.looped

    def checked(op, mapped, operands, params, size):
        own = params.get("op", op)
        assert own.name in LOOPS or own.definition or not own.built_in, f"{own} needs a batching rule"
        return looped(op, mapped, operands, params, size)

    monkeypatch.setattr(vectorizing, "looped", checked)


def check_stacked_seeds(f, args):
    """A Jacobian may hand an elementwise rule a stack of gradients."""
    trace = Trace(f, args, {}, range(len(args)))
    (root,), (out,) = trace.pull.roots, trace.outputs
    if root and all(node.dtype == float and not node.recompute for node in root[1]):
        seeds = np.random.default_rng(0).normal(size=(2, *out.shape))
        found = stacked_pass(*root, seeds, trace.pull.targets)
        for target, *wanted in zip(trace.pull.targets, *[trace.pull([seed], False) for seed in seeds]):
            if np.isfinite(stack := found.get(target, np.zeros((2, *target.shape)))).all():
                assert_close(stack, wanted)


@pytest.mark.parametrize("name", CASES)
def test_op(name, batched):
    @settings(max_examples=max(settings().max_examples // 10, 2))
    @given(CASES[name])
    def check(example):
        def both(*args):
            out, pullback = ag.vjp(example.f, *args)
            return out, *pullback(np.cos(out))

        if not example.args:
            return
        points = [[np.asarray(x * k) for x in example.args] for k in (1, 0.99, 0.97)]
        expected = [both(*point) for point in points]
        quick, inner = ag.jit(both), ag.jit(example.f)
        for point, (out, *grads) in zip(points, expected):
            for found, wanted in zip(
                [*quick(*point), *ag.vjp(inner, *point)[1](np.cos(out))], [out, *grads, *grads]
            ):
                assert_close(found, wanted)

        check_stacked_seeds(example.f, points[0])
        stacks = [np.stack(column) for column in zip(*points)]
        for found, wanted in zip(ag.vmap(both)(*stacks), zip(*expected)):
            assert_close(found, np.stack(wanted))
        for shared in range(min(len(stacks), 2) * (len(stacks) > 1)):
            axes = [None if position == shared else 0 for position in range(len(stacks))]
            rows = [
                [points[0][i] if axis is None else point[i] for i, axis in enumerate(axes)]
                for point in points
            ]
            args = [stack[0] if axis is None else stack for stack, axis in zip(stacks, axes)]
            for found, wanted in zip(
                ag.vmap(both, axes)(*args), zip(expected[0], *[both(*row) for row in rows[1:]])
            ):
                assert_close(found, np.stack(wanted))

    check()
