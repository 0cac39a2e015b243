"""Convolution and pooling against plain loops."""

import math
import pickle
from functools import partial

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import kernels
from autograd_lite.nn import functional as F


@pytest.fixture(params=[False, True], ids=["definition", "kernel"], autouse=True)
def both_ways(request):
    with kernels.forced(request.param):
        yield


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


def choices(random, axes, *options):
    return [tuple(random.choice(some, axes).tolist()) for some in options]


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_convolution_and_its_transpose(axes):
    random = np.random.default_rng(axes)
    conv, transpose = (getattr(F, f"{name}{axes}d") for name in ("conv", "conv_transpose"))
    for _ in range(20):
        kernel, stride, dilation, padding = choices(random, axes, [1, 2, 3], [1, 2, 3], [1, 1, 2], [0, 1, 3])
        size = [d * (k - 1) + random.integers(1, 5) for k, d in zip(kernel, dilation)]
        batch, groups, inputs, outputs = random.choice([0, 1, 3]), *random.integers(1, 4, 3)
        x = random.normal(size=(batch, groups * inputs, *size))
        weight, bias = (
            random.normal(size=(groups * outputs, inputs, *kernel)),
            random.normal(size=groups * outputs),
        )
        how = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        out, pullback = ag.vjp(lambda *args, how=how: conv(*args, **how), x, weight, bias)
        g = random.normal(size=out.shape)
        unbiased, of_x, of_weight = convolution_by_loops(x, weight, g, **how)
        extra = [
            (n + 2 * p - d * (k - 1) - 1) % s
            for n, p, d, k, s in zip(size, padding, dilation, kernel, stride)
        ]
        found = (
            out - bias.reshape(-1, *[1] * axes),
            *pullback(g),
            transpose(g, weight, output_padding=extra, **how),
        )
        for a, b in zip(found, (unbiased, of_x, of_weight, g.sum((0, *range(2, g.ndim))), of_x), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-12)


def pool_by_loops(x, g, spans):
    """The maxima, their pixels and their gradient; the means and theirs. `spans` has slices for each axis."""
    maxima, chosen, means = np.zeros((3, *g.shape))
    of_maxima, of_means = np.zeros((2, *x.shape))
    pixels = np.arange(x[0, 0].size).reshape(x.shape[2:])
    for n, c, *at in np.ndindex(g.shape):
        under, at = tuple(axis[i] for axis, i in zip(spans, at)), (n, c, *at)
        seen = x[n, c][under]
        maxima[at], chosen[at], means[at] = seen.max(), pixels[under].flat[seen.argmax()], seen.mean()
        of_maxima[n, c].flat[int(chosen[at])] += g[at]
        of_means[n, c][under] += g[at] / seen.size
    return (maxima, chosen, of_maxima), (means, of_means)


def with_ties(random, shape):
    return random.choice([-np.inf, 1, 2, np.nan], shape, p=[0.6, 0.2, 0.18, 0.02])


def check_pools(x, spans, maximum, mean):
    g = np.random.default_rng(0).normal(size=(*x.shape[:2], *map(len, spans)))
    of_maximum, of_mean = pool_by_loops(x, g, spans)
    out, pullback = ag.vjp(maximum, x)
    for a, b in zip((out, maximum(x, return_indices=True)[1], *pullback(g)), of_maximum, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)
    if mean:
        out, pullback = ag.vjp(mean, x)
        for a, b in zip((out, *pullback(g)), of_mean, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-12)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_pools(axes):
    random = np.random.default_rng(axes)
    for _ in range(12):
        kernel, stride, padding = choices(random, axes, [2, 3], [1, 2, 3], [0, 1])
        dilation, ceil = int(random.choice([1, 1, 2])), bool(random.integers(2))
        x = with_ties(random, (2, 2, *random.integers(5, 8, axes)))
        how = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil}
        maximum = partial(getattr(F, f"max_pool{axes}d"), dilation=dilation, **how)
        mean = partial(getattr(F, f"avg_pool{axes}d"), count_include_pad=False, **how)
        spans = [
            [
                slice(i if i >= 0 else i % dilation, i + (k - 1) * dilation + 1, dilation)
                for i in np.arange(n) * s - p
            ]
            for k, s, p, n in zip(kernel, stride, padding, maximum(x).shape[2:])
        ]
        check_pools(x, spans, maximum, dilation == 1 and mean)


@pytest.mark.parametrize(
    ("size", "out"), [((7,), (3,)), ((2,), (5,)), ((6, 4), (3, 2)), ((5, 6), (1, 1)), ((5, 4, 3), (2, 4, 2))]
)
def test_adaptive_pools(size, out):
    spans = [[slice(i * n // m, math.ceil((i + 1) * n / m)) for i in range(m)] for n, m in zip(size, out)]
    pools = (
        partial(getattr(F, f"adaptive_{kind}_pool{len(out)}d"), output_size=out) for kind in ("max", "avg")
    )
    check_pools(with_ties(np.random.default_rng(0), (2, 3, *size)), spans, *pools)


def test_what_an_average_is_divided_by():
    x = np.ones((1, 4))
    np.testing.assert_allclose(F.avg_pool1d(x, 3, 2, 1, ceil_mode=True), [[2 / 3, 1, 1 / 2]])
    np.testing.assert_allclose(F.avg_pool1d(x, 3, 2, 1, divisor_override=4), [[1 / 2, 3 / 4]])
    assert F.adaptive_avg_pool1d(np.ones((1, 70_000), np.float16), 1).item() == 1


def test_a_window_that_sees_only_padding_is_refused():
    with pytest.raises(ValueError, match="only padding"):
        F.max_pool1d(np.ones((1, 2)), 2, padding=1, dilation=3)


def test_each_dimension_has_a_function_of_its_own_name():
    for function in (F.conv3d, F.conv_transpose1d, F.max_pool2d, F.adaptive_avg_pool3d):
        assert pickle.loads(pickle.dumps(function)) is function
