"""Gradients of a Gaussian process, likelihoods, spectra and sparse products, in each library's own words."""

import importlib
import operator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np

from .harness import OURS


def on_numpy(library):
    """HIPS autograd and autograd_lite share their names."""
    xp = np if library == OURS else importlib.import_module("autograd.numpy")
    stats, linalg = (importlib.import_module(f"{library}.scipy.{name}") for name in ("stats", "linalg"))
    return SimpleNamespace(
        xp=xp,
        array=np.asarray,
        value_and_grad=importlib.import_module(library).value_and_grad,
        whiten=lambda factor, y: linalg.solve_triangular(factor, y, lower=True),
        joint_normal=lambda y, cov: stats.multivariate_normal.logpdf(y, np.zeros(len(y)), cov),
        normal=stats.norm.logpdf,
        student=stats.t.logpdf,
        poisson=stats.poisson.logpmf,
    )


def on_torch():
    import torch
    from torch import distributions

    distributions.Distribution.set_default_validate_args(False)

    def value_and_grad(f):
        def evaluate(x):
            value = f(x := x.detach().requires_grad_())
            return value, torch.autograd.grad(value, x)[0]

        return evaluate

    return SimpleNamespace(
        xp=torch,
        array=torch.tensor,
        value_and_grad=value_and_grad,
        whiten=lambda factor, y: torch.linalg.solve_triangular(factor, y[:, None], upper=False)[:, 0],
        joint_normal=lambda y, cov: distributions.MultivariateNormal(torch.zeros_like(y), cov).log_prob(y),
        normal=lambda y, loc, scale: distributions.Normal(loc, scale).log_prob(y),
        student=lambda y, df, loc, scale: distributions.StudentT(df, loc, scale).log_prob(y),
        poisson=lambda k, mu: distributions.Poisson(mu).log_prob(k),
    )


def toolkit(library):
    return on_torch() if library == "torch" else on_numpy(library) if library in (OURS, "autograd") else None


@dataclass
class GaussianProcess:
    spelling: str
    points: int

    def __str__(self):
        return f"Gaussian process by {self.spelling}, {self.points:,} points"

    def build(self, library):
        if (kit := toolkit(library)) is None:
            return None
        random, xp = np.random.default_rng(0), kit.xp
        x = random.uniform(-3, 3, self.points)
        y = np.sin(2 * x) + random.normal(0, 0.1, self.points)
        y, squares, eye, start = map(kit.array, (y, (x[:, None] - x) ** 2, np.eye(len(x)), -np.ones(3)))

        def likelihood(logs):
            scales = xp.exp(logs)
            cov = scales[0] * xp.exp(squares * -scales[1]) + scales[2] * eye
            if self.spelling == "multivariate_normal":
                return kit.joint_normal(y, cov)
            factor = xp.linalg.cholesky(cov)
            return -(kit.whiten(factor, y) ** 2).sum() / 2 - xp.log(xp.diag(factor)).sum()

        evaluate = kit.value_and_grad(likelihood)
        return lambda: evaluate(start)


@dataclass
class Regression:
    noise: str
    rows: int

    def __str__(self):
        return f"likelihood of a {self.noise} regression, {self.rows:,} rows"

    def build(self, library):
        if (kit := toolkit(library)) is None:
            return None
        random, xp = np.random.default_rng(0), kit.xp
        x, y = random.normal(size=(self.rows, 5)), random.poisson(3, self.rows).astype(float)
        x, y, start = map(kit.array, (x, y, np.full(7, 0.1)))
        terms = {
            "normal": lambda p: kit.normal(y, x @ p[:5], xp.exp(p[5])),
            "Student": lambda p: kit.student(y, xp.exp(p[6]), x @ p[:5], xp.exp(p[5])),
            "Poisson": lambda p: kit.poisson(y, xp.exp(x @ p[:5])),
        }[self.noise]
        evaluate = kit.value_and_grad(lambda p: terms(p).sum())
        return lambda: evaluate(start)


@dataclass
class Spectrum:
    function: str
    shape: tuple
    dtype: str = "float64"

    def __str__(self):
        return f"{self.function} of {' x '.join(f'{n:,}' for n in self.shape)}, {self.dtype}"

    def build(self, library):
        if (kit := toolkit(library)) is None:
            return None
        transform = getattr(kit.xp.fft, self.function)
        start, truth = map(
            kit.array, np.random.default_rng(0).normal(size=(2, *self.shape)).astype(self.dtype)
        )
        sizes = abs(transform(truth))
        evaluate = kit.value_and_grad(lambda x: ((abs(transform(x)) - sizes) ** 2).sum())
        return lambda: evaluate(start)


@dataclass
class SparseProduct:
    rows: int
    columns: int

    def __str__(self):
        return f"sparse product, {self.rows:,} rows of 10 entries, {self.columns} on the right"

    def build(self, library):
        if (kit := toolkit(library)) is None:
            return None
        from scipy import sparse

        random = np.random.default_rng(0)
        matrix = sparse.random_array((self.rows, self.rows), density=10 / self.rows, format="csr", rng=random)
        start = kit.array(random.normal(size=(self.rows, self.columns)).squeeze())
        if library == OURS:
            times = partial(operator.matmul, matrix)
        elif library == "torch":
            times = kit.xp.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape).matmul
        else:  # HIPS autograd has no sparse product, so it is given one
            extend, turned = importlib.import_module("autograd.extend"), matrix.T
            extend.defvjp(times := extend.primitive(lambda x: matrix @ x), lambda out, x: turned.dot)
        evaluate = kit.value_and_grad(lambda x: (times(x) ** 2).sum())
        return lambda: evaluate(start)


ROWS = [
    *(
        GaussianProcess(spelling, n)
        for spelling in ("cholesky", "multivariate_normal")
        for n in (30, 200, 1000)
    ),
    *(Regression(noise, n) for noise in ("normal", "Student", "Poisson") for n in (100, 200_000)),
    *(Spectrum(name, (n,)) for name in ("fft", "rfft") for n in (256, 100_000, 2**20)),
    *(
        Spectrum("fft2", (n, n), dtype)
        for n, dtype in [(32, "complex128"), (512, "complex128"), (512, "complex64")]
    ),
    Spectrum("rfft2", (512, 512), "float32"),
    *(SparseProduct(rows, columns) for rows, columns in [(100, 1), (200_000, 1), (20_000, 32)]),
]
