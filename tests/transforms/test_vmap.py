"""`vmap` gives what a loop gives."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import Tensor, kernels, nn
from autograd_lite.nn import functional as F
from tests.engine.programs import function, loss, point, programs

from .test_jit import counted, halve, simulate

RNG = np.random.default_rng(0)
XS = RNG.normal(size=(5, 3))


def looped(f, *args):
    return np.stack([f(*example) for example in zip(*args)])


def test_axes_and_containers():
    a, b = RNG.normal(size=(2, 3, 5))
    found = ag.vmap(
        lambda p, k, s: {"y": p["a"] * p["b"] * k + s, "k": k},
        ({"a": 1, "b": None}, None),
        {"y": -1, "k": None},
    )({"a": a, "b": b[:, 0]}, 2.0, s=np.arange(5))
    assert_allclose(found["y"], a * b[:, :1] * 2 + np.arange(5))
    assert found["k"] == 2
    assert_allclose(ag.vmap(ag.vmap(np.dot, (None, 0)), (0, None))(a, b), a @ b.T)
    assert ag.vmap(np.outer)(a[:0], b[:0]).shape == (0, 5, 5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ag.vmap(np.add)(XS, XS[:2]), r"\[2, 5\]"),
        (lambda: ag.vmap(np.add)(XS, 1.0), "in_axes None"),
        (lambda: ag.vmap(np.add, (0,))(XS, XS), "in_axes"),
        (lambda: ag.vmap(np.sin, None)(XS), "one or more"),
        (lambda: ag.vmap(np.sin, out_axes=None)(XS), "differs"),
        (lambda: ag.vmap(lambda x: x[x > 0])(XS), "one shape"),
    ],
)
def test_bad_calls_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_the_function_runs_once_and_nests_with_derivatives():
    f, calls = counted(simulate)
    assert_allclose(ag.vmap(ag.grad(f))(XS), expected := looped(ag.grad(simulate), XS))
    assert_allclose(ag.grad(lambda xs: ag.vmap(f)(xs).sum())(XS), expected)
    assert_allclose(ag.vmap(ag.hessian(f))(XS), looped(ag.hessian(simulate), XS))
    assert len(calls) == 3


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "f",
    [
        halve,
        lambda x: x[x > 0].sum(),
        lambda x: np.where(x > 0, np.sqrt(x), x).sum(),
        lambda x: ag.primitive(np.cumsum, lambda g, out, x: np.cumsum(g[::-1])[::-1])(x)[1] ** 2,
    ],
)
def test_what_cannot_be_batched_is_looped(f):
    for xs in (XS, np.concatenate([abs(XS), XS])):
        assert_allclose(ag.vmap(ag.grad(f))(xs), looped(ag.grad(f), xs))


@given(programs())
def test_random_programs(lines):
    f, xs = (lambda x: loss(function(lines)(x))), np.stack([point(4, seed) for seed in range(3)])
    assert_allclose(ag.vmap(f)(xs), looped(f, xs))
    assert_allclose(ag.vmap(ag.grad(f))(xs), expected := looped(ag.grad(f), xs), atol=1e-12)
    assert_allclose(ag.grad(lambda xs: ag.vmap(f)(xs).sum())(xs), expected, atol=1e-12)


@pytest.mark.parametrize(
    "index",
    [
        lambda i: i,
        lambda i: (slice(None), i),
        lambda i: (..., i[0]),
        lambda i: (i, slice(1), i[::-1]),
        lambda i: (None, slice(None), i[:, None], i),
        lambda i: (slice(None), 1, i),
        lambda i: (0, ..., i),
        lambda i: (slice(None), np.array([True, False, True]), i),
    ],
)
@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_indices(index, axes):
    def f(x, i):
        y = x * 1
        y[index(i)] = np.sin(x[index(i)]) * np.arange(x[index(i)].size).reshape(x[index(i)].shape)
        return (y * y).sum()

    xs, indices = Tensor(RNG.normal(size=(4, 3, 3, 3))), RNG.integers(3, size=(4, 2))
    args = [x if axis == 0 else x[0] for x, axis in zip((xs, indices), axes)]
    rows = [[x[k] if axis == 0 else x for x, axis in zip(args, axes)] for k in range(4)]
    assert_allclose(ag.vmap(ag.grad(f), axes)(*args), [ag.grad(f)(*row) for row in rows])


def test_per_sample_gradients_ensembles_and_a_step_of_maml():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    params, x, y = model.astype(float).state_dict(), RNG.normal(size=(6, 1, 6, 6)), RNG.integers(3, size=6)
    f, calls = counted(lambda p, x, y: F.cross_entropy(nn.functional_call(model, p, x[None]), y[None]))
    found = ag.vmap(ag.grad(f), (None, 0, 0))(params, x, y)
    ensemble = ag.vmap(f, (0, None, None))({k: np.stack([p, 2 * p]) for k, p in params.items()}, x[0], y[0])

    def adapted(p, x, y):
        step = ag.grad(f)(p, x, y)
        return f({k: p[k] - 0.1 * step[k] for k in p}, -x, y)

    meta = ag.grad(lambda p: ag.vmap(adapted, (None, 0, 0))(p, x, y).sum())(params)
    assert len(calls) == 4
    for key in params:
        assert_allclose(
            found[key], looped(lambda x, y, key=key: ag.grad(f)(params, x, y)[key], x, y), atol=1e-12
        )
        assert_allclose(
            meta[key], sum(ag.grad(adapted)(params, *pair)[key] for pair in zip(x, y)), atol=1e-12
        )
    assert ensemble[1] == pytest.approx(f({k: 2 * p for k, p in params.items()}, x[0], y[0]).item())


def test_parameters_get_their_gradients_and_each_example_its_own_noise():
    layer = nn.Linear(3, 2, dtype=float)
    ag.vmap(layer)(XS).sum().backward()
    assert_allclose(layer.weight.grad, [XS.sum(0)] * 2)
    for noisy in (F.dropout, lambda x: x + ag.rng().normal(size=64)):
        assert len({row.tobytes() for row in ag.vmap(noisy)(np.ones((4, 64)))}) == 4


def test_a_saturated_sigmoid_keeps_its_logit_on_the_way_in_and_out():
    z, y = Tensor(np.float32([[20], [30]])), np.zeros((2, 1))
    assert F.binary_cross_entropy(ag.vmap(F.sigmoid)(z), y).item() == 25
    assert ag.vmap(F.binary_cross_entropy)(F.sigmoid(z), y).tolist() == [20, 30]


def test_running_statistics_are_updated_as_by_a_loop():
    xs, norms = RNG.normal(size=(3, 4, 2)), [nn.BatchNorm1d(2), nn.BatchNorm1d(2)]
    assert_allclose(ag.vmap(norms[0])(xs).numpy(), looped(norms[1], xs).numpy(), atol=1e-6)
    assert_array_equal(norms[0].running_mean, norms[1].running_mean)


def test_a_jacobian_is_worked_out_in_blocks():
    x, wide = RNG.normal(size=300), RNG.normal(size=(2000, 1))
    tracemalloc.start()
    found, aux = ag.jacobian(lambda x: (np.sin(wide * x).sum(0), "aux"), has_aux=True)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, np.diag((np.cos(wide * x) * wide).sum(0)), atol=1e-9)
    assert aux == "aux" and peak < 100e6  # all at once would be 1.4 GB for each op


def convolutions(**options):
    return [nn.Conv2d(2, 4, 3, **options), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 2, 2, padding=1)]


@pytest.mark.skipif(bool(kernels.missing()), reason="it needs the extra fast")
@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (lambda: convolutions(padding=1), (1, 2, 6, 5)),
        (lambda: convolutions(padding=2, stride=2, groups=2), (3, 2, 7, 6)),
        (lambda: [nn.Conv1d(3, 3, 2, groups=3), nn.GELU(), nn.AvgPool1d(2)], (3, 40_000)),
        (
            lambda: [nn.ConvTranspose2d(2, 4, 3, 2), nn.GroupNorm(2, 4), nn.Upsample(scale_factor=2)],
            (2, 2, 3, 3),
        ),
        (
            lambda: [nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True), nn.Softmax(-1)],
            (2, 3, 4),
        ),
    ],
)
def test_kernels_give_what_a_loop_of_definitions_gives(layers, shape):
    model = nn.Sequential(*layers()).astype(float)
    params, xs = model.state_dict(), RNG.normal(size=(2, 3, *shape))
    models = {key: np.stack([p, p / 2]) for key, p in params.items()}

    def f(p, x):
        return np.sin(nn.functional_call(model, p, x)).sum()

    def flat(p, x):
        of_p, of_x = ag.grad(f, (0, 1))(p, x)
        return np.concatenate([g.ravel() for g in (of_x, *of_p.values())])

    def curvature(x):
        return ag.grad(lambda x: (flat(params, x) ** 2).sum())(x)

    with kernels.forced(False):
        expected = np.stack([looped(lambda x: flat(params, x), part) for part in xs])
        halved, second = flat({key: p[1] for key, p in models.items()}, xs[0, 0]), looped(curvature, xs[0])
    with kernels.forced(True, shares=2):
        per_sample = ag.vmap(flat, (None, 0))
        assert_allclose(per_sample(params, xs[0]), expected[0], atol=1e-9)
        assert_allclose(ag.vmap(per_sample, (None, 0))(params, xs), expected, atol=1e-9)
        assert_allclose(ag.vmap(flat, (0, None))(models, xs[0, 0]), [expected[0, 0], halved], atol=1e-9)
        of_x = ag.grad(lambda xs: ag.vmap(f, (None, 0))(params, xs).sum())(xs[0])
        assert_allclose(of_x.reshape(3, -1), expected[0, :, : xs[0, 0].size], atol=1e-9)
        assert_allclose(ag.vmap(curvature)(xs[0]), second, atol=1e-7)
        assert_allclose(looped(ag.jit(curvature), xs[0]), second, atol=1e-7)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("discards", [False, True])
@pytest.mark.parametrize("shape", [(3,), (4, 3)])
def test_the_jacobian_of_a_long_loop(shape, discards):
    def f(x, rate):
        state = x * np.ones(shape)
        for _ in range(50):
            state = state + rate * np.sin(state * x) / 50
        return np.where(state > 0, np.sqrt(state), state) if discards else state.T[::-1]

    x = np.array([0.3, -1.0, 2.0])
    out, pullback = ag.vjp(f, x, 0.7)
    rows = [pullback(unit.reshape(out.shape)) for unit in np.eye(out.size)]
    for found, expected in zip(ag.jacobian(f, (0, 1))(x, 0.7), zip(*rows)):
        assert np.isfinite(found).all()
        assert_allclose(found.ravel(), np.ravel(expected), atol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.argsort(np.outer(x, x[::-1]), axis=0),
        lambda x: np.searchsorted(np.arange(-2.0, 2.0), x),
        lambda x: np.digitize(x, np.arange(-2.0, 2.0)),
        lambda x: np.isin(np.round(x), np.arange(2.0)),
        lambda x: np.isclose(x[0], np.zeros(4), atol=0.5),
    ],
)
def test_plain_functions(f, monkeypatch):
    monkeypatch.delattr("autograd_lite.transforms.vectorizing.looped")
    assert_array_equal(ag.vmap(f)(XS), looped(f, XS))


def test_results_share_no_memory():
    outside = np.ones(3)
    found = ag.vmap(lambda x: (x, y := x * 2, y, y[::-1], y.reshape(3, 1), outside))(XS)
    for a, b in itertools.combinations([*found, XS, outside], 2):
        assert not np.shares_memory(a, b)
    assert all(x.flags.carray for x in found)
