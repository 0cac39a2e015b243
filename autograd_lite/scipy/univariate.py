"""Distributions of one variable, in their standard forms."""

import math
from typing import Any

import numpy as np

from ..arrays import Array
from ..ops import special
from .distributions import Continuous, Discrete, doubles, lowest, mass, method

LOG_2, LOG_ROOT_TAU = math.log(2), math.log(math.tau) / 2


class Normal(Continuous):
    def standard_logpdf(self, z: Array) -> Array:
        return np.square(z) * -0.5 - LOG_ROOT_TAU

    def score(self, z: Array) -> Array:
        return -z

    def standard_cdf(self, z: Array) -> Array:
        return special.ndtr(z)

    def standard_logcdf(self, z: Array) -> Array:
        return special.log_ndtr(z)

    def standard_logsf(self, z: Array) -> Array:
        return special.log_ndtr(-z)

    @method
    def ppf(self, q: Array, loc: Any = 0, scale: Any = 1) -> Array:
        q, loc, scale = doubles(q, loc, scale)
        return loc + np.where(scale > 0, scale, np.nan) * special.ndtri(q)


class LogNormal(Continuous):
    bounds = (0, np.inf)

    def standard_logpdf(self, z: Array, s: Array) -> Array:
        log = np.log(z)
        return np.square(log / s) * -0.5 - log - (np.log(s) + LOG_ROOT_TAU)

    def score(self, z: Array, s: Array) -> Array:
        return (np.log(z) / -(s * s) - 1) / z

    def shape_score(self, position: int, z: Array, s: Array) -> Array:
        return (np.square(np.log(z) / s) - 1) / s

    def standard_cdf(self, z: Array, s: Array) -> Array:
        return special.ndtr(np.log(z) / s)

    def standard_sf(self, z: Array, s: Array) -> Array:
        return special.ndtr(np.log(z) / -s)

    def standard_logcdf(self, z: Array, s: Array) -> Array:
        return special.log_ndtr(np.log(z) / s)

    def standard_logsf(self, z: Array, s: Array) -> Array:
        return special.log_ndtr(np.log(z) / -s)


class StudentT(Continuous):
    def standard_logpdf(self, z: Array, df: Array) -> Array:
        return special.log_t_density(z, df)

    def score(self, z: Array, df: Array) -> Array:
        return z * -(1 + 1 / df) / (1 + z * z / df)

    def shape_score(self, position: int, z: Array, df: Array) -> Array:
        spread, constant = z * z / df, special.polygamma_rise(df / 2, 0.5, n=0) - 1 / df
        return (spread / (1 + spread) * (1 + 1 / df) - np.log1p(spread) + constant) / 2

    def standard_cdf(self, z: Array, df: Array) -> Array:
        return special.stdtr(df, z)


class Laplace(Continuous):
    """Each side has its own formula, since through `abs` the cdf would have no slope at 0."""

    def standard_logpdf(self, z: Array) -> Array:
        return -LOG_2 - abs(z)

    def score(self, z: Array) -> Array:
        return -np.sign(z)

    def standard_cdf(self, z: Array) -> Array:
        beyond = np.exp(np.where(z < 0, z, -z)) / 2
        return np.where(z < 0, beyond, 1 - beyond)

    def standard_logcdf(self, z: Array) -> Array:
        return np.where(z < 0, z - LOG_2, np.log1p(np.exp(np.where(z < 0, z, -z)) / -2))

    def standard_logsf(self, z: Array) -> Array:
        return self.standard_logcdf(-z)


class Exponential(Continuous):
    bounds = (0, np.inf)

    def standard_logpdf(self, z: Array) -> Array:
        return -z

    def score(self, z: Array) -> Array:
        return np.full_like(z, -1)

    def standard_cdf(self, z: Array) -> Array:
        return -np.expm1(-z)

    def standard_sf(self, z: Array) -> Array:
        return np.exp(-z)

    def standard_logsf(self, z: Array) -> Array:
        return -z


class Gamma(Continuous):
    bounds = (0, np.inf)

    def standard_logpdf(self, z: Array, a: Array) -> Array:
        return special.log_gamma_density(z, a)

    def score(self, z: Array, a: Array) -> Array:
        return special.ratio(a - 1, z) - 1

    def shape_score(self, position: int, z: Array, a: Array) -> Array:
        return np.log(z) - special.digamma(a)

    def standard_cdf(self, z: Array, a: Array) -> Array:
        return special.gammainc(a, z)

    def standard_sf(self, z: Array, a: Array) -> Array:
        return special.gammaincc(a, z)


class ChiSquared(Continuous):
    bounds = (0, np.inf)

    def standard_logpdf(self, z: Array, df: Array) -> Array:
        return special.log_gamma_density(z / 2, df / 2) - LOG_2

    def score(self, z: Array, df: Array) -> Array:
        return special.ratio(df / 2 - 1, z) - 0.5

    def shape_score(self, position: int, z: Array, df: Array) -> Array:
        return (np.log(z / 2) - special.digamma(df / 2)) / 2

    def standard_cdf(self, z: Array, df: Array) -> Array:
        return special.gammainc(df / 2, z / 2)

    def standard_sf(self, z: Array, df: Array) -> Array:
        return special.gammaincc(df / 2, z / 2)


class Beta(Continuous):
    bounds = (0, 1)

    def standard_logpdf(self, z: Array, a: Array, b: Array) -> Array:
        return special.log_beta_density(z, a, b)

    def score(self, z: Array, a: Array, b: Array) -> Array:
        return special.ratio(a - 1, z) - special.ratio(b - 1, 1 - z)

    def shape_score(self, position: int, z: Array, a: Array, b: Array) -> Array:
        if position == 0:
            return np.log(z) + special.polygamma_rise(a, b, n=0)
        return np.log1p(-z) + special.polygamma_rise(b, a, n=0)

    def standard_cdf(self, z: Array, a: Array, b: Array) -> Array:
        return special.betainc(a, b, z)

    def standard_sf(self, z: Array, a: Array, b: Array) -> Array:
        return special.betaincc(a, b, z)


def log_factorial(k: Array) -> Array:
    """Many counts are mostly the same few numbers, so each is computed once."""
    if k.size < 1000 or not (largest := k.max()) < k.size:
        return special.gammaln(k + 1)
    return special.gammaln(np.arange(1, largest + 2)).take(k.astype(np.intp))


def per(count: Array, rate: Array) -> Array:
    """`count / rate`, where no count gives 0 even at a rate of 0."""
    return count / (rate + (count == 0))


class Poisson(Discrete):
    def standard_logpmf(self, k: Array, mu: Array) -> Array:
        return k * np.log(mu) - log_factorial(k) - mu

    def score(self, k: Array, mu: Array) -> Array:
        return per(k, mu) - 1

    def flow(self, k: Array, mu: Array) -> Array:
        return mass(k, mu, dist=self, name="pmf")


class Binomial(Discrete):
    def standard_logpmf(self, k: Array, n: Array, p: Array) -> Array:
        if not (lowest(n - k) >= 0 and lowest(np.floor(n) - n) == 0):
            return np.nan
        log_choose = log_factorial(n) - log_factorial(k) - log_factorial(n - k)
        return log_choose + k * np.log(p) + (n - k) * np.log1p(-p)

    def score(self, k: Array, n: Array, p: Array) -> Array:
        return per(k, p) - per(n - k, 1 - p)

    def flow(self, k: Array, n: Array, p: Array) -> Array:
        return n * mass(k, np.maximum(n - 1, 0), p, dist=self, name="pmf")
