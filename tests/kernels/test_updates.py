"""Each optimizer's kernel against its rule on arrays."""

import numpy as np
import pytest

from autograd_lite import kernels, nn, optim

pytest.importorskip("numba")

GUARD = 70
SHAPES = [(), (0,), (1,), (17,), (13, 15), (3, 5, 31)]


def run(kind, options, dtype):
    rng = np.random.default_rng(0)
    params = [nn.Parameter(rng.normal(size=shape), dtype=dtype) for shape in SHAPES]
    optimizer, guarded = kind(params, lr=0.01, **options), []
    for step in range(4):
        for p in params:
            grad = rng.normal(size=p.shape[::-1]).T
            if p.size > 100 and step == 1:
                grad.flat[[3, 20, 41, 70]] = np.nan, np.inf, 1e25, 0
            p.grad = grad
            for name in optimizer.moments(optimizer.param_groups[0]) if step == 1 else ():
                guarded.append(np.pad(optimizer.state[p][name].ravel(), GUARD, constant_values=7))
                optimizer.state[p][name] = guarded[-1][GUARD:-GUARD].reshape(p.shape)
        optimizer.step()
    assert all((buffer[:GUARD] == 7).all() and (buffer[-GUARD:] == 7).all() for buffer in guarded)
    return [array for p in params for array in (p.numpy(), *optimizer.state[p].values())]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (optim.SGD, {}),
        (optim.SGD, {"momentum": 0.9, "dampening": 0.3, "maximize": True}),
        (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        (optim.Adagrad, {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
        (optim.RMSprop, {}),
        (optim.RMSprop, {"momentum": 0.5, "centered": True}),
        (optim.Adam, {"weight_decay": 0.1}),
        (optim.AdamW, {"amsgrad": True, "betas": (0.5, 0.6)}),
    ],
)
def test_the_kernel_agrees_with_the_rule(kind, options, dtype):
    with kernels.forced(False):
        expected = run(kind, options, dtype)
    tolerance = 30 * np.finfo(dtype).eps
    for shares in (1, 3):
        with kernels.forced(True, shares):
            for found, wanted in zip(run(kind, options, dtype), expected, strict=True):
                np.testing.assert_allclose(found, wanted, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("compiled", [False, True])
def test_one_step_serves_tied_weights_mixed_dtypes_and_late_starters(compiled):
    first, wide = nn.Parameter(np.ones(100, np.float32)), nn.Parameter(np.ones(70), dtype=np.float64)
    tied, late = first.detach().requires_grad_(), nn.Parameter(np.ones(5, np.float32))
    optimizer = optim.Adam([first, wide, tied, late], lr=0.125)
    with kernels.forced(compiled, 3):
        for step in range(2):
            for p in (first, wide, tied, late)[: 3 + step]:
                p.grad = np.ones(p.shape)
            optimizer.step()
    # Under a constant gradient each of Adam's steps is the rate.
    for p, steps in [(first, 4), (tied, 4), (wide, 2), (late, 1)]:
        np.testing.assert_allclose(p.numpy(), 1 - 0.125 * steps, 1e-6)
