"""Distributions of several variables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.stats

from ..arrays import Array
from ..core import Op
from ..ops import special
from ..ops.fused import fused
from ..ops.triangles import halved, lower_inverse, mirrored
from .distributions import Distribution, density, doubles, method

LOG_TAU = math.log(math.tau)
CUTOFF = 1e6 * 2.0**-52  # SciPy takes a variance below this share of the largest for 0


def normal_parameters(mean: Array, cov: Array) -> tuple[Array, Array]:
    """A vector and a matrix. SciPy takes a number or a vector for `cov` to mean its diagonal."""
    cov = cov.covariance if isinstance(cov, scipy.stats.Covariance) else 1 if cov is None else cov
    centre, cov = doubles(0 if mean is None else mean, cov)
    size = centre.size if mean is not None else len(cov) if cov.ndim == 2 else 1
    if cov.shape not in ((), (size,), (size, size)) or (mean is not None and size > 1 and centre.ndim != 1):
        raise ValueError(
            "mean must be a vector, and cov a number, a vector or a square matrix of the same length, "
            f"but their shapes are {centre.shape} and {cov.shape}"
        )
    return centre.reshape(-1), cov if cov.ndim == 2 else cov * np.eye(size)


def whitened(rows: Array, cov: Array) -> tuple[Array, Array, Array]:
    """The log density of each row, the whitened rows, and the matrix that whitens them."""
    factor = np.linalg.cholesky(cov)
    whitening = lower_inverse(factor)
    standard = rows @ whitening.T
    constant = np.log(factor.diagonal()).sum() + len(cov) * LOG_TAU / 2
    return np.vecdot(standard, standard) / -2 - constant, standard, whitening


def log_density(rows: Array, cov: Array) -> Array:
    """`rows` receives `-g` times z, where z is `rows @ inv(cov)`. `cov` receives `g * (outer(z, z) -
    inv(cov)) / 2` from each row, folded onto its lower triangle, where z is `rows @ inv(cov)`.
    """
    return whitened(rows, cov)[0]


def regular_backward(g: Array, out: Any, wanted: Sequence[Any], rows: Array, cov: Array) -> Any:
    """Straight from the inverse of `cov`: a third of the work of going back through the factor."""
    _, standard, whitening = out
    solved = standard @ whitening
    of_rows = solved * -g[:, None]
    return of_rows, -halved(np.dot(of_rows.T, solved) + g.sum() * (whitening.T @ whitening)) if wanted[
        1
    ] else None


regular_logpdf = fused(
    "multivariate_normal",
    log_density,
    lambda rows, cov, save: whitened(rows, cov),
    regular_backward,
    when=lambda rows, cov: True,
)


def spectrum(cov: Array) -> tuple[Array, Array]:
    """The log determinant of `2 pi cov` over its range, and its rank."""
    values = np.linalg.eigvalsh(cov)
    kept = abs(values) > CUTOFF * abs(values).max()
    return np.log(np.where(kept, values * math.tau, 1)).sum(), kept.sum()


def singular_logpdf(rows: Array, cov: Array) -> Array:
    """The density within the range of `cov`, and -inf off it."""
    log_det, _ = spectrum(cov)
    cov = mirrored(cov)
    solved = rows @ np.linalg.pinv(cov, CUTOFF)
    reach = np.linalg.norm(cov, 2) * (1e3 * CUTOFF)
    off = np.linalg.norm(rows - solved @ cov, axis=-1) > reach
    return np.where(off, -np.inf, ((solved * rows).sum(-1) + log_det) / -2)


class MultivariateNormal(Distribution):
    """As in SciPy, only the lower triangle of `cov` is read."""

    @method
    def logpdf(self, x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
        mean, cov = normal_parameters(mean, cov)
        (x,) = doubles(x)
        deviations = (x[..., None] if x.ndim < 2 and len(cov) == 1 else x) - mean
        if deviations.shape[-1] != len(cov):
            raise ValueError(f"the last axis of x must have length {len(cov)}, but its shape is {x.shape}")
        out = (singular_logpdf if allow_singular else regular_logpdf)(deviations.reshape(-1, len(cov)), cov)
        return out.reshape([length for length in deviations.shape[:-1] if length != 1])

    @method
    def pdf(self, x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
        return np.exp(self.logpdf(x, mean, cov, allow_singular))

    @method
    def entropy(self, mean: Array = None, cov: Array = 1, allow_singular: bool = True) -> Array:
        log_det, rank = spectrum(normal_parameters(mean, cov)[1])
        return (log_det + rank) / 2


def simplex_forward(x: Array, alpha: Array) -> Array:
    if not (alpha > 0).all():
        raise ValueError("every entry of alpha must be greater than 0")
    slack = max(1e-9, len(x) * np.finfo(x.dtype).eps)
    if (x < 0).any() or (abs(x.sum(0) - 1) > slack).any():
        raise ValueError("x must lie on the simplex: its first axis holds shares of at least 0 that sum to 1")
    if ((x == 0) & (alpha < 1)).any():
        raise ValueError("an entry of x must be greater than 0 where its alpha is less than 1")
    return x


# `x`, once it has passed SciPy's checks.
on_simplex = Op(
    "on_simplex", simplex_forward, lambda g, out, x, alpha: g, lambda g, out, x, alpha: np.zeros_like(alpha)
)


class Dirichlet(Distribution):
    """The shares run along the first axis of `x`, and the last may be left out."""

    @method
    def logpdf(self, x: Array, alpha: Array) -> Array:
        x, alpha = special.promoted(x, alpha)
        if alpha.ndim != 1 or x.ndim not in (1, 2) or len(alpha) - len(x) not in (0, 1):
            raise ValueError(
                "alpha must be a vector, and the first axis of x as long or one shorter, "
                f"but their shapes are {alpha.shape} and {x.shape}"
            )
        if len(x) < len(alpha):
            x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
        column: Any = alpha if x.ndim == 1 else alpha[:, None]
        log_beta = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
        return np.squeeze(special.xlogy(column - 1, on_simplex(x, column)).sum(0) - log_beta)

    @method
    def pdf(self, x: Array, alpha: Array) -> Array:
        return density(self.logpdf(x, alpha))
