"""The same programs on HIPS autograd, and with only their imports changed."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest

import autograd_lite.numpy
from autograd_lite import hips
from autograd_lite.transforms.trees import leaves

pytest.importorskip("autograd")
MODULES = [".misc.flatten", ".misc.optimizers", ".test_util", "", ".extend"]
PROGRAM = """
x, v, z = np.array([0.5, 1.5]), np.array([1.0, -2]), np.array([1 + 2j, 0.5j])
params = {"w": [x, 2.0], "b": v}

def f(x, y=2.0):
    return np.sum(np.abs(np.sin(x) * y) ** 2)

def loss(params, step):
    return f(params["w"][0] * params["b"] + step, params["w"][1])

@h.primitive
def cube(scale, x):
    return scale * x**3

h.defvjp(cube, lambda out, scale, x: lambda g: g * 3 * scale * x**2, argnums=[1])
"""


@pytest.mark.parametrize(
    "source",
    [
        "h.grad(f)(z), h.grad(f, argnum=1)(x, 3.0), h.value_and_grad(f, (0, 1))(z, 3.0)",
        "h.grad_and_aux(lambda x: (f(x), 2 * x))(x), h.holomorphic_grad(np.sin)(1j)",
        "h.elementwise_grad(h.elementwise_grad(np.tanh))(x), h.deriv(np.exp)(x)",
        "h.jacobian(lambda x: np.array([x[0] * x[1], 1]))(x), h.hessian(f)(x, y=1.0)",
        "h.make_vjp(np.exp)(z)[0](z), h.make_jvp(np.exp)(z)(z), h.make_hvp(f)(x)[0](v)",
        "h.hessian_vector_product(f)(x, 3.0, v), h.vector_jacobian_product(np.cumsum)(x, v)",
        "h.grad(h.checkpoint(lambda z: f(cube(0.1, z))))(z), h.hessian(lambda x: f(cube(2, x)))(x)",
        "h.flatten(params)[0], h.flatten(h.flatten(params)[1](np.arange(5.0)))[0]",
        "h.flatten_func(h.grad(loss), params)[0](np.arange(5.0), 1)",
        "[h.flatten(run(h.grad(loss), params, num_iters=4))[0] for run in (h.sgd, h.rmsprop, h.adam)]",
        "h.check_grads(lambda x: cube(2.0, x), modes=['rev'])(x) and None",
    ],
)
def test_same_results(source):
    theirs = {
        name: item for m in MODULES for name, item in vars(importlib.import_module(f"autograd{m}")).items()
    }
    results = []
    for names in [
        {"h": hips, "np": autograd_lite.numpy},
        {"h": SimpleNamespace(**theirs), "np": importlib.import_module("autograd.numpy")},
    ]:
        exec(PROGRAM, names)
        results.append(leaves(eval(source, names)))
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)
