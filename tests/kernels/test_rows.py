"""The elementwise and row kernels against their definitions, at odd sizes, layouts and thread counts."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import kernels
from autograd_lite.nn import functional as F

from .test_convolution import arranged

pytest.importorskip("numba")
pytestmark = [pytest.mark.parametrize("dtype", ["f4", "f8"]), pytest.mark.usefixtures("guards")]


def draw_shape(random, least=1):
    rank = random.integers(least, 5)
    return tuple(
        random.integers(1, random.choice([4, [3000, 90, 35, 20][rank - 1]])).item() for _ in range(rank)
    )


def compare(random, f, *args, spoiled=False, tolerance=30):
    """The value and the gradients, from the kernels twice and from the definitions in float64."""
    dtype, seed = args[0].dtype, random.integers(99).item()
    if spoiled:
        places = random.integers(args[0].size, size=random.integers(1, 4))
        args[0].flat[places] = random.choice([np.nan, np.inf, -np.inf, 0, -1e4, 1e4], len(places))
    args, found = [arranged(random, x) for x in args], []
    team = random.integers(1, 5).item()
    for on in True, True, False:
        ag.manual_seed(seed)
        with kernels.forced(on, team), np.errstate(all="ignore"):
            xs = [ag.Tensor(x, dtype=dtype if on else float, requires_grad=True) for x in args]
            out = f(*xs)
            if not found:
                g = arranged(random, random.normal(size=out.shape).astype(dtype)) if out.ndim else 0.7
            out.backward(g)
        found.append([out.numpy(), *[x.grad for x in xs]])
    for first, again, expected in zip(*found):
        assert first.dtype == dtype
        np.testing.assert_array_equal(first, again)
        error = tolerance * np.finfo(dtype).eps
        scale = abs(expected[np.isfinite(expected)]).max(initial=1) if not spoiled else 30
        np.testing.assert_allclose(first, expected, rtol=error, atol=error * scale)


ACTIVATIONS = {
    "relu": F.relu,
    "sigmoid": F.sigmoid,
    "tanh": F.tanh,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "elu": lambda x: F.elu(x, 1.5),
    "softplus": lambda x: F.softplus(x, 2, 5),
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, "tanh"),
    "dropout": lambda x: F.dropout(x, 0.3),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(dtype, name):
    random = np.random.default_rng(0)
    for case in range(16):
        x = 3 * random.normal(size=draw_shape(random)).astype(dtype)
        compare(random, ACTIVATIONS[name], x, spoiled=case % 2)


@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax(dtype, function):
    random = np.random.default_rng(0)
    for case in range(50):
        x = 3 * random.normal(size=draw_shape(random)).astype(dtype)
        axis = random.integers(x.ndim).item()
        if case % 5 == 0:
            np.moveaxis(x, axis, -1)[(0,) * (x.ndim - 1)] = -np.inf
        compare(random, lambda x, axis=axis: function(x, axis), x, spoiled=case % 2)


def test_cross_entropy(dtype):
    random = np.random.default_rng(0)
    for case in range(60):
        x = 3 * random.normal(size=draw_shape(random, 2)).astype(dtype)
        options = {"ignore_index": [-100, 0][case % 7 == 0], "reduction": ["mean", "sum", "none"][case % 3]}
        labels = random.integers(x.shape[1], size=x.shape[:1] + x.shape[2:])
        labels[random.random(labels.shape) < case % 4 / 3] = options["ignore_index"]
        compare(random, lambda x, y=labels, o=options: F.cross_entropy(x, y, **o), x, spoiled=case % 2)


@pytest.mark.parametrize("label", [-1, 3, 2**40])
def test_labels_and_indices_are_checked_before_a_kernel(dtype, label):
    x = np.ones((3, 3), dtype)
    with kernels.forced(True):
        with pytest.raises(ValueError, match=f"label {label}"):
            F.cross_entropy(x, [0, label, 1])
        with pytest.raises(ValueError, match="0 to 2"):
            F.embedding([0, label], x)


def tracked(norm):
    """The result of a norm, plus the running statistics that it leaves."""

    def f(x, *affine):
        running = np.zeros((2, x.shape[1]), x.dtype) + 0.5
        return norm(x, *running, *affine) + running.sum(0).reshape(-1, *[1] * (x.ndim - 2))

    return f


def draw_norm(random, name):
    """The function, its input's shape, and that of its weight and bias."""
    shape = draw_shape(random, 3 if name == "instance" else 2)
    if name in ("layer", "rms"):
        last = (*shape[random.integers(len(shape)) : -1], shape[-1] + 3)
        norm = (
            F.layer_norm if name == "layer" else lambda x, last, w=None, _=None: F.rms_norm(x, last, w, 0.1)
        )
        return lambda x, *affine: norm(x, last, *affine), (*shape[:-1], last[-1]), last
    shape = (
        (shape[0] + 3 * (name == "batch"), *shape[1:]) if name != "instance" else (*shape[:-1], shape[-1] + 3)
    )
    groups = random.choice([n for n in range(1, shape[1] + 1) if not shape[1] % n]).item()
    ones = np.ones(shape[1], np.float32)
    norms = {
        "batch": tracked(lambda x, m, v, w=None, b=None: F.batch_norm(x, m, v, w, b, True, eps=0.01)),
        "instance": tracked(lambda *args: F.instance_norm(*args, eps=0.01)),
        "group": lambda x, *affine: F.group_norm(x, groups, *affine, eps=0.1),
        "given": lambda x, *affine: F.batch_norm(x, ones / 4, 2 * ones, *affine),
        "learnt": lambda x, m=ones, v=ones: F.batch_norm(x, m, 1 + v * v),
    }
    return norms[name], shape, shape[1:2]


@pytest.mark.parametrize("name", ["layer", "rms", "batch", "instance", "group", "given", "learnt"])
def test_norms(dtype, name):
    random = np.random.default_rng(0)
    for case in range(30):
        f, shape, each = draw_norm(random, name)
        x = (random.normal(size=shape) + (1000 if case % 5 == 0 else 0)).astype(dtype)
        if case % 4 == 1:
            x.flat[random.integers(x.size)] = np.nan
        affine = random.normal(size=(min(case % 3, 2 - (name == "rms")), *each)).astype(dtype)
        compare(random, f, x, *affine, tolerance=100)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: F.layer_norm(x, 5, eps=0),
        lambda x: F.rms_norm(x, 5, eps=0),
        lambda x: F.group_norm(x, 2, eps=0),
        lambda x: F.batch_norm(x, None, None, training=True, eps=0),
    ],
)
def test_norms_whose_squares_overflow(dtype, f):
    (x, g), unit = (
        np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(dtype),
        2.0 ** (70 if dtype == "f4" else 600),
    )
    with kernels.forced(True):
        (out, pullback), (huge_out, huge_pullback) = ag.vjp(f, x), ag.vjp(f, x * unit)
        np.testing.assert_allclose([huge_out, huge_pullback(g)[0] * unit], [out, pullback(g)[0]], atol=1e-5)


def test_cumsum(dtype):
    random = np.random.default_rng(0)
    for case in range(40):
        x = random.normal(size=draw_shape(random)).astype(dtype)
        compare(random, lambda x, axis=random.integers(x.ndim): x.cumsum(axis), x, spoiled=case % 4 == 0)  # noqa: B008


def test_rows_of_a_table(dtype):
    random = np.random.default_rng(0)
    for _ in range(40):
        table = random.normal(size=draw_shape(random, 2)).astype(dtype)
        rows = random.integers(-len(table), len(table), random.integers(1, 9, random.integers(1, 3)))
        compare(random, lambda table, rows=rows: table[rows], table)
