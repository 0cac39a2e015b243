"""Norms, activations, dropout and losses: precision, bad input, and the functions that have no layer case."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autograd_lite as ag
from autograd_lite import kernels, nn
from autograd_lite.arrays import row_grad
from autograd_lite.nn import functional as F

random = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_gelu_keeps_its_dtype_and_its_digits_in_the_tail(dtype):
    x = np.concatenate([np.linspace(-12, 12, 20_001), [-1e4, 1e4]]).astype(dtype)
    out, exact, info = F.gelu(x).data, x * special.ndtr(x.astype(float)), np.finfo(dtype)
    assert out.dtype == dtype
    conditioning = 6 + np.minimum(abs(x), 12) ** 2  # what one rounding of x does to the result
    assert (abs(out - exact) <= float(info.eps) * abs(exact) * conditioning + info.smallest_subnormal).all()


@pytest.mark.parametrize(
    ("kind", "args"), [(nn.BatchNorm2d, [2]), (nn.LayerNorm, [(2, 48, 48)]), (nn.GroupNorm, [1, 2])]
)
def test_float16_is_summed_in_float32(kind, args):
    out = kind(*args, dtype=np.float16)((300 * random.normal(size=(32, 2, 48, 48))).astype(np.float16))
    assert out.dtype == np.float16
    assert out.data.std(dtype=float) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}, {"weight": [1, 1]}])
def test_a_float16_loss_over_many_samples(options):
    x, labels = np.zeros((70_000, 2), np.float16), np.zeros(70_000, int)
    value, gradient = ag.value_and_grad(lambda x: 1024 * F.cross_entropy(x, labels, **options))(x)
    assert value.dtype == gradient.dtype == np.float16
    assert value == pytest.approx(1024 * np.log(2), rel=2e-3)
    assert gradient[0, 1] == pytest.approx(
        1024 * (0.5 - options.get("label_smoothing", 0) / 2) / 70_000, rel=4e-3
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.cross_entropy(x[:1], [[2, 0, 1]]), "not a probability"),
        (lambda x: F.cross_entropy(x[:1], [[1, 0, 1]]), "not a probability"),
        (lambda x: F.cross_entropy(x[:1], [[-1, 0, 1]]), "not a probability"),
        (lambda x: F.batch_norm(x, None, None, training=True, eps=-1), "eps"),
        (lambda x: F.instance_norm(x[None], eps=-1), "eps"),
        (lambda x: F.group_norm(x, 1, eps=np.nan), "eps"),
        (lambda x: F.layer_norm(x, 3, eps=-1), "eps"),
        (lambda x: F.rms_norm(x, 3, eps=-1), "eps"),
        (lambda x: F.instance_norm(x), "more than one value"),
        (lambda x: F.binary_cross_entropy(x / 2, x * 2), "target.*from 0 to 1"),
        (lambda x: F.one_hot([0, 3], 3), "0 to 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((2, 3)))


def test_one_hot_integers_are_probabilities():
    x, labels = random.normal(size=(4, 3)), [2, 0, 1, 1]
    assert F.cross_entropy(x, F.one_hot(labels)).item() == pytest.approx(F.cross_entropy(x, labels).item())


def test_rms_norm():
    x, weight = random.normal(size=(2, 3, 4)), random.normal(size=(3, 4))
    expected = x / np.sqrt((x**2).mean((1, 2), keepdims=True) + 0.1) * weight
    assert_allclose(F.rms_norm(x, (3, 4), weight, 0.1).data, expected)


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 2, 1, 3)])
def test_instance_norm_and_its_running_statistics(shape):
    x, means, variances = random.normal(size=shape), np.zeros(3), np.ones(3)
    rows = x.reshape(2, 3, -1)
    expected = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    assert_allclose(F.instance_norm(x, means, variances).data, expected.reshape(shape))
    assert_allclose([means, variances], [0.1 * rows.mean((0, 2)), 0.9 + 0.1 * rows.var(2, ddof=1).mean(0)])
    expected = (rows - means[:, None]) / np.sqrt(variances[:, None] + 1e-5)
    assert_allclose(F.instance_norm(x, means, variances, use_input_stats=False).data, expected.reshape(shape))


@pytest.mark.parametrize("p", [0.001, 0.5, 0.999])
def test_dropout_keeps_its_rate(p):
    dropped = (F.dropout(np.ones(10**6), p).data == 0).mean()
    assert dropped == pytest.approx(p, abs=4 * np.sqrt(p * (1 - p) / 10**6))


def test_dropout_masks_are_uncorrelated_at_every_distance():
    a, b = (np.fft.rfft(F.dropout(np.ones(2**17)).data - 1) for _ in range(2))
    for other in a, b:
        assert abs(np.fft.irfft(a * other.conj())[1:]).max() < 6.5 * np.sqrt(2**17)


def test_a_dropout_mask_ignores_the_layout():
    masks = []
    for order in "CF":
        ag.manual_seed(1)
        masks.append(F.dropout(np.ones((70, 3, 50), order=order)).data)
    assert_array_equal(*masks)


def test_batch_norm_of_an_empty_batch_keeps_its_statistics():
    layer = nn.BatchNorm1d(3)
    layer(np.zeros((0, 3, 2))).sum().backward()
    assert_array_equal(
        [layer.running_mean, layer.running_var, layer.weight.grad], [[0] * 3, [1] * 3, [0] * 3]
    )


@pytest.mark.parametrize("mode", [nullcontext, ag.no_grad])
@pytest.mark.parametrize(
    "sigmoid",
    [
        F.sigmoid,
        special.expit,
        lambda z: z[:, None].sigmoid().T[0].astype(float),
        lambda z: np.concatenate([z[:1].sigmoid(), z[1:].sigmoid()]),
        lambda z: np.tile(z, 5000).sigmoid()[:4],
    ],
)
def test_binary_cross_entropy_of_a_saturated_sigmoid(mode, sigmoid):
    z, target = ag.Tensor(np.float32([20, -120, 0.5, 30]), requires_grad=True), [0, 1, 1, 1]
    with mode():
        loss = F.binary_cross_entropy(sigmoid(z), target, reduction="sum")
    assert loss.item() == pytest.approx(20 + 120 + np.log1p(np.exp(-0.5)))
    if loss.requires_grad:
        loss.backward()
        assert_allclose(z.grad, special.expit(z.numpy().astype(float)) - target, atol=1e-6)


def test_a_probability_that_was_written_to_has_no_logit():
    p = ag.Tensor([20.0, 3.0]).sigmoid()
    p[0] = 0.5
    assert F.binary_cross_entropy(p, [0, 0], reduction="none")[0].item() == pytest.approx(np.log(2))


def test_a_large_table_keeps_its_gradient_in_rows_until_it_is_read():
    table = ag.Tensor(np.zeros((5000, 16), np.float32), requires_grad=True)
    rows, g = np.r_[np.full(2000, 7), 4999, 0], np.full((2002, 16), 0.1, np.float32)
    expected = np.zeros(table.shape)
    np.add.at(expected, rows, g)
    F.embedding(rows, table).backward(g)
    assert_array_equal(row_grad(table)[0], [0, 7, 4999])
    table[rows - 5000].backward(g)
    assert_allclose(table.grad, 2 * expected, rtol=1e-6)
    table.grad = None
    (table[rows[-2:]] + table[rows[:2]]).backward(g[:2])
    assert table.grad is table.grad and row_grad(table) is None
    assert_allclose(table.grad[[0, 1, 7, 4999], 3], [0.1, 0, 0.2, 0.1])


def test_the_probabilities_of_a_binary_loss_get_their_gradient():
    p = ag.Tensor([0.5, -2.0], requires_grad=True).sigmoid()
    (gradient,) = ag.gradients(F.binary_cross_entropy(p, [1, 0], reduction="sum"), [p])
    assert_allclose(gradient.numpy(), 1 / ([0, 1] - p.numpy()))


@pytest.mark.parametrize("junk", [0.5, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("ignored", [-100, 1])
@pytest.mark.parametrize("spoiled", [np.s_[1, 2], np.s_[1], np.s_[0, 3]])
def test_a_small_cross_entropy_agrees_with_its_definition(junk, ignored, spoiled):
    logits, labels = np.random.default_rng(0).normal(size=(3, 4)), np.array([3, 1, 0])
    logits[spoiled] = junk

    def run():
        x = ag.Tensor(logits, requires_grad=True)
        loss = F.cross_entropy(x, labels, ignore_index=ignored)
        loss.backward(np.float64(3))
        return loss.item(), x.grad

    with kernels.forced(False):
        expected = run()
    for found, wanted in zip(run(), expected):
        assert_allclose(found, wanted, 1e-14, 1e-15)
