"""The product, convolution and pooling kernels against plain code, with guards around every buffer."""

from functools import partial

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import kernels, nn
from autograd_lite.kernels.windows import Bins
from autograd_lite.nn.functional import pooling
from autograd_lite.nn.functional.geometry import sliding
from tests.nn.test_windows import choices, convolution_by_loops, with_ties

pytest.importorskip("numba")


def arranged(random, x):
    """The same values in some other layout, between guards."""
    order = [range(x.ndim), [0, *range(2, x.ndim), 1][: x.ndim], random.permutation(x.ndim)][
        random.integers(3)
    ]
    step = random.choice([1, 1, 1, -1, 2])
    shape = [x.shape[axis] for axis in order]
    out = np.empty((*shape[:-1], shape[-1] * abs(step)), x.dtype)[..., ::step].transpose(np.argsort(order))
    out[...] = x
    return out


def draw(random, dtype, *shape):
    """Small whole numbers, whose sums are exact in any order."""
    return arranged(random, random.integers(-3, 4, shape).astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_matmul(guards, dtype):
    random = np.random.default_rng(0)
    for _ in range(150):
        lead = [(), (), (3,), (2, 3), (2, 1, 2)][random.integers(5)]
        m, k, n = (random.integers(1, random.choice([12, 70, 70, 70 if lead else 700])) for _ in range(3))
        a, b = draw(random, dtype, *lead, m, k), draw(random, dtype, *lead, k, n)
        bias = None if lead or random.integers(2) else draw(random, dtype, n)
        with kernels.forced(True, random.integers(1, 5).item()):
            found = kernels.product.matmul(a, b, bias)
        np.testing.assert_array_equal(found, a.copy() @ b.copy() + (0 if bias is None else bias), strict=True)


def draw_convolution(random, dtype):
    if random.random() < 0.25:  # for Winograd's method
        inputs, outputs = random.permutation([random.integers(16, 170), random.integers(16, 40)])
        x, padding = (
            draw(random, dtype, 3, inputs, *random.integers(5, 15, 2)),
            choices(random, 2, range(4))[0],
        )
        window = sliding("", x.shape, (3, 3), (1, 1), (1, 1), padding, padding)
        return (
            x,
            draw(random, dtype, outputs, inputs, 3, 3),
            draw(random, dtype, 3, outputs, *window.out),
            window,
            1,
        )
    axes = random.choice([1, 2, 2, 3])
    options = [1, 2, 3, 3, 5][: 7 - axes], [1, 1, 2, 3], [1, 1, 1, 2], [0, 1, 1, 3]
    kernel, stride, dilation, padding = choices(random, axes, *options)
    size = [
        max(d * (k - 1) - 2 * p, 0) + random.integers(1, [60, 12, 5][axes - 1])
        for k, d, p in zip(kernel, dilation, padding)
    ]
    groups, inputs, outputs = [
        (1, *random.integers(1, 20, 2)),
        (1, *random.permutation([random.integers(1, 150), random.integers(1, 6)])),
        (random.integers(2, 80), 1, 1),
        (random.integers(2, 5), *random.integers(1, [4, 20])),
    ][random.integers(4)]
    x = draw(random, dtype, random.choice([1, 2, 7]), groups * inputs, *size)
    window = sliding("", x.shape, kernel, stride, dilation, padding, padding)
    weight, g = (
        draw(random, dtype, groups * outputs, inputs, *kernel),
        draw(random, dtype, len(x), groups * outputs, *window.out),
    )
    return x, weight, g, window, int(groups)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_convolution(guards, dtype):
    random, kernel = np.random.default_rng(1), kernels.convolution
    for trial in range(100):
        x, weight, g, window, groups = draw_convolution(random, dtype)
        weight[0, 0] += 4  # a zero there rules out Winograd's method
        bias = draw(random, dtype, len(weight))
        if trial % 2:  # they reach what they would if the padding were zeros, and nothing else
            spoiled = (x, weight, g)[trial % 3]
            spoiled[tuple(random.integers(spoiled.shape))] = random.choice([np.nan, np.inf])
        with kernels.forced(True, random.integers(1, 5).item()), np.errstate(invalid="ignore"):
            found = (
                kernel.conv(x, weight, bias, window, groups) - bias.reshape(-1, *[1] * len(window.out)),
                kernel.conv_transpose(g, weight, None, window, groups),
                *kernel.conv_weight(x, g, window, groups),
                kernel.channel_sums(g),
            )
            expected = convolution_by_loops(
                x, weight, g, window.stride, window.padding, window.dilation, groups
            )
        for a, b in zip(found, (*expected, *[g.sum((0, *range(2, g.ndim)))] * 2), strict=True):
            np.testing.assert_array_equal(a, b, strict=True)


def test_long_sums_do_not_drift():
    x = np.full((1, 2, 10**6), 0.1, "f4")
    window = sliding("", x.shape, *[(1,)] * 3, (0,), (0,))
    weight, bias = kernels.convolution.conv_weight(x, x, window, 1)
    np.testing.assert_allclose([weight[..., 0], kernels.product.matmul(x[0], x[0].T)], 1e4, rtol=1e-5)
    np.testing.assert_allclose(bias, 1e5, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pooling(guards, dtype):
    random, kernel = np.random.default_rng(2), kernels.pooling
    for trial in range(60):
        axes = random.choice([1, 2, 2, 3])
        size, out = choices(random, axes, range(5, 9), range(1, 8))
        x = arranged(
            random, with_ties(random, (random.choice([1, 3]), random.integers(1, 40), *size)).astype(dtype)
        )
        *steps, padding = choices(random, axes, [2, 3], [1, 2, 3], [1, 1, 2] if trial % 2 else [1], [0, 1])
        window = (
            sliding("", x.shape, *steps, padding, padding, trial % 5 < 2) if trial % 4 else Bins(size, out)
        )
        g, how = (
            draw(random, dtype, *x.shape[:2], *window.out),
            (window, trial % 3 == 0, [None, -4][trial % 7 == 0]),
        )
        with kernels.forced(False):
            maxima, pullback = ag.vjp(
                lambda x, window=window: pooling.max_pool(x, window=window, indices=True)[0], x
            )
            expected = [
                maxima,
                maxima,
                pooling.max_pool(ag.Tensor(x), window=window, indices=True)[1],
                *pullback(g),
            ]
            means, pullback = ag.vjp(
                partial(pooling.avg_pool, window=window, count_include_pad=how[1], divisor=how[2]), x
            )
            expected += [means, *pullback(g)]
        with kernels.forced(True, random.integers(1, 5).item()):
            maxima, chosen = kernel.max_pool(x, window)
            found = [
                kernel.max_pool(x, window, choose=False)[0],
                maxima,
                chosen,
                kernel.max_pool_backward(g, chosen, window),
            ]
            if trial % 2 == 0:  # averages have no dilation
                found += [kernel.avg_pool(x, *how), kernel.avg_pool_backward(g, *how)]
        for a, b in zip(found, expected):
            np.testing.assert_allclose(a, b, rtol=0, atol=100 * np.finfo(dtype).eps)


def test_copies_and_transposes(guards):
    random = np.random.default_rng(3)
    for _ in range(30):
        x = draw(random, "f4", *random.integers(1, [4, 90, 12, 12]))
        with kernels.forced(True, random.integers(1, 5).item()):
            last, first = kernels.layout.channels_last(x), kernels.layout.channels_first(x)
            joined = kernels.layout.join_channels([x, first, x[:, :0]])
            some = kernels.layout.channels_last(joined[:, 1:-1])
            np.testing.assert_array_equal(kernels.layout.copy(first), x)
            assert not kernels.nans.has_nan(last)
            (spoiled := last.copy()).flat[random.choice([0, -1, x.size // 2])] = np.nan
            assert kernels.nans.has_nan(spoiled)
            assert kernels.nans.has_nan(last, spoiled, last) and not kernels.nans.has_nan(
                last, last[:0], last
            )
        np.testing.assert_array_equal(np.moveaxis(some, -1, 1), np.concatenate([x, x], 1)[:, 1:-1])
        assert last.flags.c_contiguous and first.flags.c_contiguous
        np.testing.assert_array_equal([np.moveaxis(last, -1, 1), first], [x, x])


def test_winograd_is_as_exact_as_a_direct_sum_and_leaves_masked_taps_out():
    random = np.random.default_rng(4)
    x, weight = (
        random.normal(size=(2, 48, 12, 12)).astype("f4"),
        random.normal(size=(32, 48, 3, 3)).astype("f4"),
    )
    window = sliding("", x.shape, (3, 3), *[(1, 1)] * 4)
    assert kernels.winograd.pays(len(x), weight.shape, window, 1)
    out = kernels.convolution.conv(x, weight, None, window, 1)
    exact = convolution_by_loops(x.astype("f8"), weight, out.astype("f8"), *[(1, 1)] * 3, 1)[0]
    assert np.std(out - exact) < 3 * np.finfo("f4").eps * np.std(exact)
    weight[:, :, 2] = 0
    before = kernels.convolution.conv(x, weight, None, window, 1)
    x[:, :, 5:] = 1e9
    np.testing.assert_array_equal(
        kernels.convolution.conv(x, weight, None, window, 1)[:, :, :5], before[:, :, :5]
    )


def test_a_network_gets_the_same_gradients_from_its_kernels_every_time():
    ag.manual_seed(0)
    down = [nn.Conv2d(3, 18, 3, 2, 1), nn.Conv2d(18, 17, 3, 1, 1), nn.Tanh(), nn.MaxPool2d(3, 2)]
    up = [nn.ConvTranspose2d(17, 2, 4, 2), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(50, 7)]
    model, x = nn.Sequential(*down, *up).astype("f8"), ag.Tensor(ag.rng().normal(size=(5, 3, 20, 20)), True)

    def gradients(*how):
        with kernels.forced(*how):
            found = ag.gradients((model(x) ** 2).sum(), [x, *model.parameters()])
        return np.concatenate([np.ravel(ag.core.value_of(g)) for g in found])

    np.testing.assert_allclose(gradients(True, 3), gradients(False), atol=1e-13)
    np.testing.assert_array_equal(gradients(True, 3), gradients(True, 3))
