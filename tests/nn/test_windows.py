"""Convolution and pooling against plain loops, on every way of cutting the work up."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.nn import functional as F
from autograd_lite.nn.kernels import cuts, patches, spreading
from autograd_lite.speed import blocks, threads


def forget_plans():
    for item in (vars(cuts) | vars(patches)).values():
        getattr(item, "cache_clear", lambda: None)()


@pytest.fixture(params=[False, True], ids=["packing", "small kernels"])
def finely_cut(request, monkeypatch):
    """Shrink the limits, so that small arrays take the paths of large ones on either kind of BLAS."""
    for module in (cuts, spreading):
        monkeypatch.setattr(module, "has_small_kernels", lambda: request.param)
    for module in (patches, spreading):
        monkeypatch.setattr(module, "BLOCK", 3000)
    monkeypatch.setattr(cuts, "SMALL_PRODUCT", 60_000)
    monkeypatch.setattr(cuts, "SMALL_RESULT", 400)
    monkeypatch.setattr(blocks, "BLOCK", 3000)
    monkeypatch.setattr(threads, "SHARE", 40)
    forget_plans()
    yield
    forget_plans()


def tap_slices(kernel, stride, dilation, out):
    for tap in np.ndindex(*kernel):
        yield (
            tap,
            [slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in zip(tap, dilation, stride, out)],
        )


def convolution_by_loops(x, weight, g, stride, padding, dilation, groups):
    """The result, and the gradients of the input and the weight."""
    padded = np.pad(x, [(0, 0), (0, 0), *[(p, p) for p in padding]])
    out, of_x, of_weight = np.zeros_like(g), np.zeros_like(padded), np.zeros_like(weight)
    for ins, outs in zip(*[np.split(np.arange(n), groups) for n in (x.shape[1], len(weight))]):
        for tap, under in tap_slices(weight.shape[2:], stride, dilation, g.shape[2:]):
            seen, matrix = padded[:, ins, *under], weight[outs, :, *tap]
            out[:, outs] += np.einsum("oc,nc...->no...", matrix, seen)
            of_x[:, ins, *under] += np.einsum("oc,no...->nc...", matrix, g[:, outs])
            of_weight[outs, :, *tap] = np.tensordot(g[:, outs], seen, [[0, *range(2, x.ndim)]] * 2)
    return out, of_x[..., *[slice(p, p + n) for p, n in zip(padding, x.shape[2:])]], of_weight


@pytest.mark.parametrize("seed", range(8))
def test_convolution(finely_cut, seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        axes, groups = random.choice([1, 2, 2]), int(random.choice([1, 1, 1, 2, 5]))
        kernel, stride, dilation, padding = (
            tuple(random.choice(options, axes).tolist())
            for options in ([1, 2, 3, 3, 3, 5], [1, 1, 2, 2, 3], [1, 1, 1, 2], [0, 1, 1, 3])
        )
        size = [d * (k - 1) + random.integers(1, 14) for k, d in zip(kernel, dilation)]
        batch = random.choice([0, 1, 3, 16, 25, 64, 100, 128, 263])
        inputs, outputs = random.choice([1, 3, 8, 12]), random.choice([1, 4, 7, 16, 24])
        x = random.normal(size=(batch, groups * inputs, *size))
        weight = random.normal(size=(groups * outputs, inputs, *kernel))
        bias = random.normal(size=len(weight)) if random.random() < 0.5 else None
        conv, how = (F.conv1d, F.conv2d)[axes - 1], (stride, padding, dilation, groups)
        out, pullback = ag.vjp(lambda x, weight: conv(x, weight, bias, *how), x, weight)  # noqa: B023
        g = random.normal(size=out.shape)
        out = out if bias is None else out - bias.reshape(-1, *[1] * axes)
        for found, expected in zip(
            (out, *pullback(g)), convolution_by_loops(x, weight, g, *how), strict=True
        ):
            np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_nan_reaches_only_the_windows_over_it(finely_cut, stride):
    x, weight = np.ones((64, 8, 9, 9)), np.ones((16, 8, 3, 3))
    x[5, 2, 4, 4] = np.nan
    out = F.conv2d(x, weight, np.ones(16), stride, 1).numpy()
    expected = convolution_by_loops(x, weight, np.ones_like(out), (stride,) * 2, (1, 1), (1, 1), 1)[0] + 1
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding"),
    [
        ((7, 9, 12, 12), 2, 2, 0),
        ((7, 9, 13, 11), 2, 2, 0),
        ((40, 9, 6, 8), 2, 2, 0),
        ((40, 9, 7, 9), 2, 2, 0),
        ((7, 9, 13, 12), 3, 2, 1),
        ((1, 3, 9, 300), 3, 1, 0),  # its taps lie more than 255 pixels apart
        ((0, 3, 4, 4), 2, 2, 0),
    ],
)
def test_max_pool_gives_each_gradient_to_the_first_maximum(finely_cut, shape, kernel, stride, padding):
    random = np.random.default_rng(0)
    x = random.choice([0, 1, 2, np.nan], shape, p=[0.4, 0.3, 0.29, 0.01])
    out, pullback = ag.vjp(lambda x: F.max_pool2d(x, kernel, stride, padding), x)
    g = random.normal(size=out.shape)
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2, constant_values=-np.inf)
    places = [under for _, under in tap_slices([kernel] * 2, [stride] * 2, [1, 1], out.shape[2:])]
    taps, expected = np.stack([padded[..., *under] for under in places]), np.zeros_like(padded)
    for tap, under in enumerate(places):
        expected[..., *under] += g * (taps.argmax(axis=0) == tap)
    np.testing.assert_array_equal(out, taps.max(axis=0))
    inside = [slice(padding, padding + n) for n in shape[2:]]
    np.testing.assert_allclose(pullback(g)[0], expected[..., *inside], atol=1e-12)
