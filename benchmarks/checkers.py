"""Gradient checkers side by side, each at its defaults: `python -m benchmarks.checkers`.

Every checker gets the same NumPy function and hand-written pullback, wrapped as its own kind of custom op.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import autograd_lite as ag


class Case(NamedTuple):
    right: bool
    f: Callable
    vjp: Callable  # (g, out, x)
    x: np.ndarray


def cases(seed):
    """Eight wrong gradients and five right ones, at inputs drawn from `seed`."""
    rng = np.random.default_rng(seed)
    x, square, rows = rng.normal(size=6), rng.normal(size=(3, 3)), rng.normal(size=(4, 6))
    x[:2] = abs(x[0]), -abs(x[1])
    index = [1, 1, 1, 0]

    def overwrite(g, out, x):
        grad = np.zeros_like(x)
        grad[index] = g
        return grad

    wrong, right = partial(Case, False), partial(Case, True)
    return {
        "transposed": wrong(
            lambda w: square @ w, lambda g, out, w: (square.T @ g).T, rng.normal(size=(3, 3))
        ),
        "flipped sign": wrong(np.cos, lambda g, out, x: g * np.sin(x), x),
        "missing factor of 2": wrong(np.square, lambda g, out, x: g * x, x),
        "one row for a broadcast sum": wrong(lambda b: rows + b, lambda g, out, b: g[0], x),
        "overwritten repeat": wrong(lambda x: x[index], overwrite, x),
        "wrong only where x < 0": wrong(lambda x: x * abs(x), lambda g, out, x: g * 2 * x, x),
        "0.1% too large": wrong(np.sin, lambda g, out, x: 1.001 * g * np.cos(x), x),
        "wrong sign at size 1e-8": wrong(
            lambda x: 1e-8 * np.sin(x), lambda g, out, x: -1e-8 * g * np.cos(x), x
        ),
        "maximum(x, 0) with a 0": right(
            lambda x: np.maximum(x, 0), lambda g, out, x: g * (x > 0), np.append(x, 0)
        ),
        "float32 tanh": right(np.tanh, lambda g, out, x: g * (1 - out * out), x.astype(np.float32)),
        "log near 0": right(np.log, lambda g, out, x: g / x, np.array([1e-7, 0.5, 2])),
        "exp at 30": right(np.exp, lambda g, out, x: g * out, np.array([30.0, 1, -2])),
        "sum(x**2) + 1e8": right(lambda x: np.sum(x**2) + 1e8, lambda g, out, x: g * 2 * x, x),
    }


def ours(case):
    ag.gradcheck(ag.primitive(case.f, case.vjp), case.x)


def pytorch(case):
    import torch
    from torch.autograd.gradcheck import GradcheckError

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.detach().numpy().copy()
            return torch.tensor(np.asarray(case.f(ctx.x)))

        @staticmethod
        def backward(ctx, g):
            return torch.tensor(np.asarray(case.vjp(g.numpy(), case.f(ctx.x), ctx.x)))

    try:
        torch.autograd.gradcheck(Function.apply, torch.tensor(case.x, requires_grad=True))
    except GradcheckError as error:
        raise AssertionError from error


def jax(case):
    import jax
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)

    def forward(x):
        return jax.numpy.asarray(case.f(np.asarray(x)))

    def backward(x, g):
        return (jax.numpy.asarray(case.vjp(np.asarray(g), case.f(np.asarray(x)), np.asarray(x))),)

    f = jax.custom_vjp(forward)
    f.defvjp(lambda x: (forward(x), x), backward)
    check_grads(f, (case.x,), order=1, modes=["rev"])


def hips_autograd(case):
    from autograd.extend import defvjp, primitive
    from autograd.test_util import check_grads

    f = primitive(lambda x: case.f(x))
    defvjp(f, lambda out, x: lambda g: case.vjp(g, out, x))
    check_grads(f, modes=["rev"], order=1)(case.x)


CHECKERS = {"autograd_lite": ours, "PyTorch": pytorch, "JAX": jax, "HIPS autograd": hips_autograd}


def correct(checker, case):
    """Whether the checker accepts a right gradient, or rejects a wrong one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            checker(case)
    except AssertionError:
        return not case.right
    return case.right


def score(seeds):
    print(f"Correct verdicts out of {seeds} seeds\n")
    print(f"| Case | Gradient | {' | '.join(CHECKERS)} |\n|---|---|{'---|' * len(CHECKERS)}")
    drawn = [cases(seed) for seed in range(seeds)]
    np.random.seed(0)  # HIPS autograd draws its directions from the global stream
    for name, case in drawn[0].items():
        counts = [sum(correct(checker, table[name]) for table in drawn) for checker in CHECKERS.values()]
        print(f"| {name} | {'right' if case.right else 'wrong'} | {' | '.join(map(str, counts))} |")


def race(repeats):
    import torch

    from autograd_lite.nn import functional as F

    rng = np.random.default_rng(0)
    args = [rng.normal(size=shape) for shape in [(2, 3, 8, 8), (4, 3, 3, 3), (4,)]]
    tensors = [torch.tensor(arg, requires_grad=True) for arg in args]
    runs = {
        "ag.gradcheck": lambda: ag.gradcheck(F.conv2d, *args),
        "torch.autograd.gradcheck": lambda: torch.autograd.gradcheck(torch.conv2d, tensors),
    }
    times = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            run()  # warms the caches that the other library has just used
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(values) for name, values in times.items()}
    print(f"\nconv2d, input 2×3×8×8, 4 filters of 3×3, bias; median of {repeats}\n")
    for name, median in medians.items():
        print(f"{name:26}{1000 * median:8.1f} ms{median / medians['ag.gradcheck']:8.1f}×")
    print(f"ag.gradcheck evaluates the layer {runs['ag.gradcheck']().evaluations} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="for the scores; 0 skips them")
    parser.add_argument("--repeats", type=int, default=9, help="for the timing; 0 skips it")
    options = parser.parse_args()
    if options.seeds:
        score(options.seeds)
    if options.repeats:
        race(options.repeats)
