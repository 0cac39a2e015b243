"""The recurrence and attention kernels against their definitions, with guards around every buffer."""

from functools import partial

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import kernels, nn
from autograd_lite.nn import functional as F
from autograd_lite.nn.functional.recurrence import recurrence

from .test_convolution import arranged

pytest.importorskip("numba")
TOLERANCE = {"f4": 2e-5, "f8": 1e-13}
pytestmark = pytest.mark.usefixtures("guards")


def outcome(f, arrays, wanted):
    """The result of `f` under one seed, and the wanted gradients."""
    ag.manual_seed(1)
    tensors = [ag.Tensor(x, requires_grad=want) for x, want in zip(arrays, wanted)]
    out = f(*tensors)
    g = arranged(random := np.random.default_rng(0), random.normal(size=out.shape).astype(out.dtype))
    out.backward(g)  # ag.gradients would record, and so use the definition
    return [out.numpy(), *[t.grad for t in tensors if t.requires_grad]]


def compare(random, f, arrays, dtype, reference=None):
    wanted = [bool(want) for want in random.permutation([True, *(random.random(len(arrays) - 1) < 0.8)])]
    arrays = [arranged(random, x.astype(dtype)) for x in arrays]
    with np.errstate(invalid="ignore"):
        with kernels.forced(True, random.integers(1, 6).item()):
            found = outcome(f, arrays, wanted)
        with kernels.forced(False):
            expected = outcome(reference or f, arrays, wanted)
    for a, b in zip(found, expected, strict=True):
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        np.testing.assert_allclose(a, b, rtol=0, atol=TOLERANCE[dtype] * scale, strict=True)


def size(random, *limits):
    return random.integers(1, random.choice(limits)).item()


def draw_layer(random, cell, hidden, batch, steps=12):
    features, ways, bias = size(random, 20, 80), size(random, 3), random.random() < 0.7
    lengths = random.integers(1, steps, batch) if random.integers(2) else np.full(batch, size(random, steps))
    sizes = tuple(int((lengths > t).sum()) for t in range(lengths.max()))
    batch_first = sizes[0] == sizes[-1] and random.random() < 0.5
    rows = {"gru": 3, "lstm": 4}.get(cell, 1) * hidden
    shapes = [(rows, features), (rows, hidden), rows, rows][: 4 if bias else 2] * ways
    arrays = [
        random.normal(size=(sum(sizes), features)),
        random.normal(size=(1 + (cell == "lstm"), ways, batch, hidden)),
    ]

    def f(x, initial, *weights):
        if not bias:
            weights = [w for at in range(0, len(weights), 2) for w in (*weights[at : at + 2], None, None)]
        return recurrence(x, initial, *weights, cell=cell, sizes=sizes, batch_first=batch_first)

    return f, arrays + [random.normal(size=shape) / np.sqrt(hidden + 4) for shape in shapes]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("cell", ["tanh", "relu", "gru", "lstm"])
def test_recurrence(cell, dtype):
    random = np.random.default_rng(0)
    for _ in range(16):
        compare(random, *draw_layer(random, cell, size(random, 6, 40, 90), size(random, 3, 12, 120)), dtype)
    for _ in range(8):  # often so few rows that the weights are not packed
        compare(random, *draw_layer(random, cell, size(random, 90), size(random, 3), steps=3), dtype)
    for _ in range(2):  # a large weight, which threads share by units
        hidden = (220 if cell in ("gru", "lstm") else 370) + size(random, 40)
        compare(random, *draw_layer(random, cell, hidden, size(random, 10, 100)), dtype)


@pytest.mark.parametrize("cell", ["tanh", "relu", "gru", "lstm"])
@pytest.mark.parametrize("junk", [np.nan, np.inf, -1e4])
def test_junk_travels_through_a_recurrence(cell, junk):
    random = np.random.default_rng(1)
    for where in range(4):
        f, arrays = draw_layer(random, cell, 5, 4)
        arrays[where].flat[random.integers(arrays[where].size)] = junk
        compare(random, f, arrays, "f8")


def draw_attention(random):
    batch = [(), (1,), (3,), (2, 3), (5, 4), (2, 1, 2)][random.integers(6)]
    queries, keys = (size(random, 4, 40, 40 if batch[1:] else 200) for _ in range(2))
    width, value_width = size(random, 6, 40, 80), size(random, 6, 40, 80)

    def some_of(shape):
        return tuple(n if random.random() < 0.8 else 1 for n in shape)

    shapes = [(*batch, queries, width), (*some_of(batch), keys, width), (*some_of(batch), keys, value_width)]
    options = {"dropout_p": random.choice([0, 0, 0.3, 1]), "is_causal": random.random() < 0.4}
    options["scale"] = random.choice([None, None, -0.2])
    arrays = [random.normal(size=shape) for shape in shapes]
    if random.random() < 0.7:
        mask = random.normal(size=some_of((*batch, queries, keys))[random.integers(len(batch) + 2) :])
        arrays.append(np.where(mask < -0.5, -np.inf, mask))
    return lambda *args: F.scaled_dot_product_attention(*args, **options), arrays


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_attention(dtype, monkeypatch):
    random, done = np.random.default_rng(0), []
    forward = kernels.attention.forward
    monkeypatch.setattr(kernels.attention, "forward", lambda *args: done.append(forward(*args)) or done[-1])
    for _ in range(120):
        compare(random, *draw_attention(random), dtype)
    assert sum(result is not None for result in done) == 120  # the definition never stood in


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf])
def test_junk_travels_through_attention(junk):
    random = np.random.default_rng(1)
    for turn in range(24):
        f, arrays = draw_attention(random)
        spoiled = arrays[turn % len(arrays)]
        spoiled.flat[random.integers(spoiled.size)] = junk
        compare(random, f, arrays, "f8")


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_self_attention(dtype):
    random = np.random.default_rng(2)
    for _ in range(25):
        heads, batch, length = size(random, 4), size(random, 2, 6), size(random, 9, 150)
        width, batch_first = heads * size(random, 20), random.random() < 0.5
        layer = nn.MultiheadAttention(
            width, heads, random.choice([0, 0.2]), batch_first=batch_first, dtype=dtype
        )
        options = {"need_weights": False, "is_causal": random.random() < 0.5}
        arrays = [random.normal(size=(batch, length, width) if batch_first else (length, batch, width))]
        arrays += [random.normal(size=(batch, length))] * random.integers(2)

        def attend(x, *padding, same=True, layer=layer, options=options):
            return layer(x, x if same else +x, x, *padding, **options)[0]

        compare(random, attend, arrays, dtype, partial(attend, same=False))


def test_attention_over_many_keys_does_not_drift():
    keys = np.zeros((300_000, 1), np.float32)
    keys[0] = 1
    out = F.scaled_dot_product_attention(np.ones((1, 1), np.float32), keys, keys * 0 + np.float32(0.7))
    np.testing.assert_allclose(out.numpy(), 0.7, rtol=1e-5)


@ag.no_grad()
def test_second_derivatives_do_not_depend_on_the_kernels():
    layer, x = nn.LSTM(3, 4, dtype=np.float64), np.random.default_rng(0).normal(size=(3, 2, 3))

    def f(x):
        h = layer(x)[0]
        return (F.scaled_dot_product_attention(h, h, h, is_causal=True) ** 2).sum()

    with kernels.forced(True):
        found = ag.hessian(f)(x)
    with kernels.forced(False):
        np.testing.assert_allclose(found, ag.hessian(f)(x), atol=1e-13)
