"""Arithmetic, copies, reductions and solving on the pool, against NumPy."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import kernels
from autograd_lite.kernels import large

from .test_convolution import arranged
from .test_rows import compare, draw_shape

pytest.importorskip("numba")
pytestmark = pytest.mark.usefixtures("guards")


@pytest.fixture(autouse=True)
def all_is_large(monkeypatch):
    monkeypatch.setattr(large, "LARGE", 1)


def draw(random, shape, dtype="f4"):
    return arranged(random, random.normal(size=shape).astype(dtype))


def test_arithmetic_is_numpys_to_the_bit():
    random, served = np.random.default_rng(0), 0
    for case in range(400):
        shape = draw_shape(random)
        other = [n if random.random() < 0.7 else 1 for n in shape[random.integers(len(shape)) * (case % 2) :]]
        a, b = [draw(random, shape), draw(random, other) if case % 9 else 0.3][:: random.choice([1, -1])]
        operation = [operator.add, operator.sub, operator.mul, operator.truediv][case // 2 % 4]
        with kernels.forced(True, case % 3 + 1):
            if (found := kernels.strided.combine(operation, a, b)) is not None:
                served += 1
                assert_array_equal(found, operation(a, b), strict=True)
    assert served > 150


def test_where():
    random = np.random.default_rng(0)
    for case in range(100):
        shape = draw_shape(random)
        mask = random.random([n if random.random() < 0.7 else 1 for n in shape]) < 0.5
        a, b = [draw(random, shape), [-np.inf, 0, draw(random, shape[-1:])][case % 3]][
            :: random.choice([1, -1])
        ]
        with kernels.forced(True, case % 4 + 1):
            assert_array_equal(large.where(mask, a, b), np.where(mask, a, b), strict=True)


@pytest.mark.parametrize(("a", "b", "message"), [(3e38, 3e38, "overflow"), (np.inf, 0, "invalid")])
def test_arithmetic_keeps_numpys_errors(a, b, message):
    with kernels.forced(True), np.errstate(all="raise"):
        with pytest.raises(FloatingPointError, match=message):
            large.multiply(np.float32([1, a, 1]), np.float32([1, b, 1]))
        with pytest.raises(ValueError, match="broadcast"):
            large.add(np.ones(3, "f4"), np.ones(2, "f4"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_reshapes_copy_just_when_numpys_do(dtype):
    random = np.random.default_rng(0)
    for case in range(300):
        x = draw(random, draw_shape(random), dtype)
        cut = random.integers(x.ndim + 1)
        shape = [(*x.shape[:cut], -1), (-1, *x.shape[cut:]), x.shape[::-1]][case % 3]
        with kernels.forced(True, case % 4 + 1):
            found = large.reshaped(x, shape)
            assert_array_equal(large.filled(x, (2, *x.shape)), [x, x])
        assert_array_equal(found, x.reshape(shape), strict=True)
        assert np.may_share_memory(found, x) == np.may_share_memory(x.reshape(shape), x)


@pytest.mark.parametrize("function", [np.sum, np.mean, np.max, np.min])
def test_reductions_and_their_gradients(function):
    random = np.random.default_rng(0)
    for case in range(70):
        x = random.integers(-40, 40, draw_shape(random)).astype("f4")  # with ties
        axis = tuple(np.flatnonzero(random.integers(2, size=x.ndim)).tolist()) if case % 7 else None
        options = {"axis": axis, "keepdims": case % 3 == 0}
        compare(random, lambda x, options=options: function(x, **options), x, spoiled=case % 2)


def test_mean_squared_error():
    random = np.random.default_rng(0)
    for _ in range(10):
        compare(random, ag.nn.functional.mse_loss, *random.normal(size=(2, *draw_shape(random))).astype("f4"))


@pytest.mark.parametrize("size", [1, 7, 64, 65, 137, 260])
def test_solve(size):
    random = np.random.default_rng(0)
    a, b, g = (draw(random, (size, width), "f8") for width in (size, 3, 3))
    with kernels.forced(True, size % 4 + 1):
        x, pullback = ag.vjp(np.linalg.solve, a, b)
        of_a, of_b = pullback(g)
        assert_allclose([a @ x, a.T @ of_b], [b, g], atol=1e-11)
        assert_allclose(of_a, -of_b @ x.T, atol=1e-9)
        a[0] = 0
        with pytest.raises(np.linalg.LinAlgError):
            np.linalg.solve(ag.Tensor(a), b)
