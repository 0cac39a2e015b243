"""The replay loop against its definition, the replay op by op."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
import autograd_lite.numpy as anp
from autograd_lite import kernels
from autograd_lite.nn import functional as F
from autograd_lite.nn.inputs import InputError
from autograd_lite.scipy import linalg
from autograd_lite.transforms.compiled import compiled, op_by_op
from autograd_lite.transforms.lowering import lowered
from autograd_lite.transforms.program import GuardFailed

pytest.importorskip("numba", exc_type=ImportError)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 40.0, -800.0, 3e38, 1e7, np.inf, -np.inf, np.nan]


def draw(*shapes, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(dtype)[()] for shape in shapes]


def calls(program):
    """The ops that run outside the loop."""
    return [i.op.name for i in lowered(program, [])[0].instructions if i.op.name not in ("loop", "entries")]


def check(f, traced, *others, inside=True, relative=False):
    program = ag.jit(f).program(*traced)
    assert not inside or not calls(program)
    quick, plain = compiled(program, traced), op_by_op(program)
    for args in (traced, *others, traced):
        before = [x.copy() for x in args]
        for found, expected in zip(quick(args), plain(args), strict=True):
            assert type(found) is type(expected)
            eps = np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
            scale = 0 if relative else abs(1.0 * expected[np.isfinite(expected)]).max(initial=0)
            assert_allclose(found, expected, rtol=32 * eps, atol=32 * eps * scale, strict=True)
        for x, y in zip(args, before):
            assert_array_equal(x, y)


UNARY = """negative positive abs sign floor ceil trunc rint sqrt square reciprocal exp expm1 log log1p
    log2 log10 tanh sin cos tan arcsin arccos arctan sinh cosh arcsinh arctanh
    exp2 round isnan isinf isfinite logical_not"""
BINARY = """add subtract multiply divide maximum minimum less less_equal greater greater_equal equal not_equal
    logical_and logical_or power hypot arctan2 logaddexp"""


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [3, len(EDGES)])
def test_functions_of_entries_at_their_edges(dtype, size):
    def f(x, y):
        powers = [x**n for n in (0, 1, 2, 3, -1, -6, 0.5, -1.5, 2.5, 0.3)]
        others = [
            np.where(x > y, x, 2),
            np.clip(x, -1, y),
            F.relu(x),
            x * 0.1 == y,
            x * y - x * y,
            1 / (0 + x),
        ]
        ufuncs = [getattr(np, name)(x) for name in UNARY.split()]
        return *powers, *others, *ufuncs, *[getattr(np, name)(x, y) for name in BINARY.split()]

    edges = np.array(EDGES, dtype)
    pairs = [
        (np.roll(edges, i)[:size], np.roll(edges, j)[:size]) for i in range(0, 15, size) for j in range(15)
    ]
    check(f, draw(size, size, dtype=dtype), *pairs, relative=True)


def test_sines_keep_their_digits_near_their_zeros():
    x = np.concatenate([np.arange(-500, 500) * np.pi / 2, np.geomspace(1e-300, 1e12, 1000)])
    check(lambda x: (np.sin(x), np.cos(x)), [x], relative=True)


def test_dtypes_mix_as_in_numpy():
    def f(a, b, n, mask):
        narrow = (b * 1e30).astype(np.float32) * 1e30 / 1e30
        counts = (
            n * n - n.sum(),
            n / 3,
            mask.sum(),
            mask + mask,
            ~mask & (n > 2),
            (7 * b).astype(int),
            1 / (-0 * n),
        )
        return a * 0.1 + a, a + b, narrow, a * mask, a == 0.1, np.concatenate([a, b]), *counts

    for size in (2, 20):
        args = [np.full(size, 0.1, np.float32), *draw(size), np.arange(size), np.arange(size) % 3 > 0]
        check(f, args, [*args[:2], args[2] + 2**31 + 1, args[3]], [*args[:2], args[2] + 2**60 + 1, args[3]])


MOVES = [
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x[..., 1:],
    lambda x: x[..., ::2],
    lambda x: x[None],
    lambda x: x.reshape(-1, x.shape[0]),
    lambda x: np.moveaxis(x, 0, -1),
    lambda x: np.roll(x, 2, 0),
    lambda x: np.roll(x, -1),
    lambda x: np.pad(x, 1) if x.ndim < 4 else x,
    lambda x: np.stack([x, -x], -1),
    lambda x: np.concatenate([x, x[:1]]),
    lambda x: x[[0, -1, 0]],
    lambda x: np.broadcast_to(x, (2, *x.shape)),
    lambda x: x * x[:1] + x[..., :1],
    lambda x: np.tanh(x) * 3 - x * x,
    lambda x: x - x.mean(0),
    lambda x: x.sum(-1, keepdims=True) + x.max((0, x.ndim - 1)[: x.ndim], keepdims=True) * x,
    lambda x: x - x.min(),
    lambda x: np.cumsum(x, 0),
    lambda x: F.softmax(x, 0) + F.logsumexp(x),
    lambda x: x / (1 + np.linalg.norm(x, axis=-1, keepdims=True)),
    lambda x: written(x, np.s_[1:], x[:-1] * 2) + x,
    lambda x: written(written(x * 2, 0, 1.5), [-1, 0], x[:1]),
]


def written(x, index, values):
    x = x.copy()
    x[index] = values
    return x


@pytest.mark.parametrize("shape", [(3,), (2, 3), (37,), (9, 5), (3, 4, 2, 5), (2503,), (70, 33), (5, 40, 13)])
def test_random_chains_of_moves_and_their_gradients(shape):
    rng = np.random.default_rng(shape)
    for dtype in [np.float64, np.float32] * 6:
        steps = rng.choice(MOVES, 5)

        def f(x, steps=steps):
            for step in steps:
                x = step(x) if x.shape[-1] > 1 and x.ndim < 6 else x[..., 0] if x.ndim > 1 else x
            return x

        def both(x, f=f):
            out, pullback = ag.vjp(f, x)
            return out, *pullback(np.cos(np.arange(out.size, dtype=out.dtype)).reshape(out.shape))

        x, y = draw(shape, shape, dtype=dtype)
        quick = ag.jit(both)
        for point in (x, y, x):
            for found, expected in zip(quick(point), both(point)):
                tolerance = 3000 * np.finfo(dtype).eps * max(abs(expected).max(), 1)
                assert_allclose(found, expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_every_size_and_layout(dtype):
    def f(a, b, at, bt, bias):
        stacks = np.stack([a, -a]) @ b, np.einsum("ij,kj->ki", a, bt)
        return a @ b, at.T @ b, a @ bt.T, at.T @ bt.T, a[0] @ b, a @ b[:, 0], F.linear(a, bt, bias), *stacks

    for m, k, n in itertools.product((1, 2, 7, 37), (1, 2, 19), (1, 3, 17, 70)):
        check(f, draw((m, k), (k, n), (k, m), (n, k), n, dtype=dtype))


def test_convolutions_and_triangular_systems():
    def f(x, taps, a):
        modes = [
            np.convolve(*pair, mode) for pair in ((x, taps), (taps, x)) for mode in ("full", "same", "valid")
        ]
        kinds = itertools.product((False, True), repeat=2)
        solved = [
            linalg.solve_triangular(a + 4 * np.eye(3), x[:3], lower=i, unit_diagonal=j) for i, j in kinds
        ]
        return *modes, *solved

    for length, width in (3, 1), (4, 4), (30, 3):
        check(f, draw(length, width, (3, 3)))


@pytest.mark.parametrize("steps", [3, 9, 270])
def test_a_weight_that_a_loop_uses(steps):
    def f(w, h):
        for step in range(steps):
            h = np.tanh(w @ h if step % 3 else h @ w.T + w[0] if step == 6 else h @ w)
        return (h * w).sum()

    check(ag.grad(f), [0.2 * x for x in draw((9, 9), 9)])


def test_long_sums_do_not_drift():
    x = np.full((30_000, 2), 0.1, np.float32)
    quick = ag.jit(lambda x: (x.sum(), x.sum(0)[0] * 2, np.cumsum(x[:, 0])[-1] * 2))
    assert_allclose([quick(x), quick(x)], 6000, rtol=5e-7)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (5, 5), (3, 4, 4)])
def test_small_systems(shape):
    def f(a, b):
        square = a @ a.mT + np.eye(shape[-1])
        return (
            np.linalg.solve(a, b),
            np.linalg.inv(a),
            np.linalg.det(a),
            *np.linalg.slogdet(a),
            np.linalg.cholesky(square),
        )

    a, b = draw(shape, shape)
    check(f, [a + 3 * np.eye(shape[-1])[::-1], b], [a * np.nan, b])
    check(ag.grad(lambda a: np.linalg.det(a).sum()), [a], [np.ones(shape)])


@pytest.mark.parametrize(
    "f, good, bad, error",
    [
        (lambda a: np.linalg.inv(a), np.eye(3), np.ones((3, 3)), np.linalg.LinAlgError),
        (lambda a: np.linalg.cholesky(a), np.eye(3), -np.eye(3), np.linalg.LinAlgError),
        (lambda i: (i * 1.0)[i], np.array([0, -3, 2]), np.array([0, 3, 1]), IndexError),
        (lambda i: (i * 1.0)[i], np.array([0, -3, 2]), np.array([0, -4, 1]), IndexError),
        (lambda i: written(i * 1.0, i, 5.0), np.arange(20), np.arange(20) + 2**40, IndexError),
        (
            lambda i: F.cross_entropy(i[:, None] * np.ones(3), i),
            np.array([0, -100]),
            np.array([0, 3]),
            InputError,
        ),
    ],
)
def test_bad_values_get_the_ops_own_error_and_leave_it_usable(f, good, bad, error):
    quick = ag.jit(f)
    assert not calls(quick.program(good))
    quick(good)
    with pytest.raises(error):
        quick(bad)
    assert_allclose(quick(good), ag.Tensor(f(good)).numpy())


def test_indices_from_data():
    def f(x, i, j):
        picks = lambda x: (x[i], x[:, j], x[i, j], x[i[:, None], j], x[..., i], x[i[0]], x[::-1, j, 1:])  # noqa: E731
        return *picks(x), written(x, (i, j), 1.0), ag.grad(lambda x: sum((p * p).sum() for p in picks(x)))(x)

    x = draw((5, 4, 6))[0]
    check(f, [x, np.array([0, 4, 4]), np.array([1, 1, 3])], [x, np.array([-1, -5, 2]), np.array([0, -4, 2])])


def test_guards_fail_inside_the_loop():
    x = draw(30)[0]
    for f in (
        lambda x: x if (2 * x).sum() > 0 else -x,
        lambda x: x[2 * x > 0],
        lambda x: x * (2 * x[0]).item(),
    ):
        program = ag.jit(f).program(x)
        assert not calls(program)
        assert_array_equal(compiled(program, [x])([x])[0], f(x))
        with pytest.raises(GuardFailed):
            compiled(program, [x])([-x])


@pytest.mark.parametrize("on", [True, False])
def test_a_loop_of_writes_copies_once_and_keeps_what_it_read(on):
    def f(x):
        out = anp.zeros((200, 50))
        out[0] = x
        for i in range(1, len(out)):
            out[i] = np.sin(out[i - 1]) * x
        return out.sum()

    x, quick = draw(50)[0], ag.jit(ag.grad(f))
    tracemalloc.start()
    quick(x)
    with kernels.forced(on):
        assert_allclose(quick(x / 2), ag.grad(f)(x / 2))
    if on:
        assert lowered(quick.program(x), [])[1]().size < 60_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 200 * 50 * 8  # a copy for each write would be 200 of them


def test_a_primitive_may_keep_what_it_is_given():
    kept, keeping = [], False
    note = ag.primitive(lambda x: (keeping and kept.append(x)) or x + 1)
    program = ag.jit(lambda x: 3 * written(note(y := written(2 * x, 0, 0.0)) + y, 1, 0.0)).program(
        np.ones(20)
    )
    run, keeping = compiled(program, [np.ones(20)]), True
    for k in (2, 3):
        run([np.full(20, float(k))])
    assert [x.sum() for x in kept] == [76, 114]


def test_a_result_that_changes_its_shape_stays_out_of_the_loop():
    distinct = ag.primitive(lambda x: np.unique(x))
    quick = ag.jit(lambda x: (2 * distinct(x)).sum())
    assert [quick(np.arange(20.0) % n) for n in (20, 20, 3)] == [380, 380, 6]


def test_a_small_networks_step_is_one_run_of_the_loop():
    def loss(weights, x, labels):
        return F.cross_entropy(F.linear(F.tanh(F.linear(x, *weights[:2])), *weights[2:]), labels)

    *weights, x = draw((70, 9), 70, (10, 70), 10, (64, 9), dtype=np.float32)
    quick, labels = ag.jit(ag.grad(loss)), np.arange(64) % 10
    assert not calls(quick.program(weights, x, labels))
    for points in (x, x / 2):
        for found, expected in zip(quick(weights, points, labels), ag.grad(loss)(weights, points, labels)):
            assert_allclose(found, expected, atol=1e-5, strict=True)


def test_threads_share_one_function():
    def f(x):
        for _ in range(30):
            x = np.sin(x) + x[::-1]
        return x

    quick, points = ag.jit(f), draw(*[3000] * 40)
    quick(points[0])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(quick, points)), list(map(quick, points)))
