"""Every op under `jit` and `vmap`, on other values than were traced."""

import numpy as np
import pytest
from hypothesis import given, settings

import autograd_lite as ag
from tests.cases import CASES

from .test_every_op import assert_close


@pytest.mark.parametrize("name", CASES)
def test_op(name):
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
            for found, wanted in zip(ag.vmap(both, axes)(*args), zip(*[both(*row) for row in rows])):
                assert_close(found, np.stack(wanted))

    check()
