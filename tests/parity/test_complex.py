"""The cases of tests/cases on complex input, against the gradients of PyTorch's own layer for NumPy code."""

import warnings

import numpy as np
import pytest
from hypothesis import given

import autograd_lite as ag
from tests.cases import CASES, expressions
from tests.ops.test_complex import NUMPYS, complex_arguments, normal, numpys, one
from tests.ops.test_every_op import assert_close

torch, tnp = pytest.importorskip("torch"), pytest.importorskip("torch._numpy")
# Here PyTorch keeps another convention: a whole Hermitian gradient, or a phase held still.
OTHERWISE = ("cholesky", "eigh", "eigvalsh", "hermitian", "** 2 on", "la.eig(")
WRONG = (", 0.8)", "written(x, [1, 1],")  # a truncated pseudoinverse, and two writes to one place
SCIPYS = ("sl.", "stats.", "signal.")


def pytorchs(f, args, expected, seed):
    """PyTorch's gradients, or none if it does not compute the same function."""
    xs = [torch.tensor(x, requires_grad=True) for x in args]
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        patch.setattr(expressions, "np", tnp)
        patch.setitem(expressions.NAMES, "np", tnp)
        patch.setitem(expressions.NAMES, "la", tnp.linalg)
        try:
            out = f(*map(tnp.ndarray, xs)).tensor
            np.testing.assert_allclose(out.numpy(force=True), expected, strict=True, atol=1e-12)
            grads = torch.autograd.grad(out, xs, torch.tensor(seed), materialize_grads=True)
        except Exception:
            return []
    return [g.numpy(force=True) for g in grads]


def agrees(strategy, rng):
    """Whether PyTorch could run the case. If it could, the gradients are compared."""
    ran = []

    @one
    @given(strategy)
    def compare(example):
        args = next(complex_arguments(example.args, rng))
        if (out := numpys(example.f, args)) is None:
            return
        seed = normal(rng, out.shape) if out.dtype.kind == "c" else rng.normal(size=out.shape)
        for found, wanted in zip(ag.vjp(example.f, *args)[1](seed), pytorchs(example.f, args, out, seed)):
            assert_close(found, wanted)
            ran.append(True)

    compare()
    return bool(ran)


def test_every_case_that_pytorch_can_run():
    names = [name for name in NUMPYS if not any(word in name for word in OTHERWISE + WRONG + SCIPYS)]
    assert sum(agrees(CASES[name], np.random.default_rng(0)) for name in names) > 200
