import numpy as np
from scipy import special

from autograd_lite.ops import logspace

from . import Example, case
from .expressions import NAMES, between, expressions, generator

for name in ["sum", "prod", "mean", "max", "min", "ptp", "var", "std", "median", "average"]:
    expressions(f"np.{name}(x)", x="*3")
    expressions(f"np.{name}(x, -2); np.{name}(x, (2, 0), keepdims=True)", x="m3n")

NAMES["gaps"] = np.float32([[0, np.nan, 0, 0], [0, 0, 0, 0], [np.nan, 0, 0, np.nan]])
for name in ["sum", "prod", "mean", "max", "min", "var", "std", "median", "cumsum", "cumprod"]:
    expressions(f"np.nan{name}(x + gaps, 1)", x="34")

expressions(
    """x.sum(1, None, None, True, 2, gaps == 0); x.prod(0, initial=2, where=gaps == 0); x.sum(())
    x.max(1, initial=0.25, where=gaps == 0); x.mean(1, where=gaps == 0); x.sum(dtype=np.float64)
    x.var(1, ddof=1); np.std(x, 1, correction=1, where=gaps == 0); np.var(x, 0, mean=x[:1])
    np.add.reduce(x); np.multiply.reduce(x, 1); np.maximum.reduce(x, None); np.logaddexp.reduce(x, 1)
    np.add.accumulate(x); np.multiply.accumulate(x, 1); np.minimum.accumulate(x, 1)
    np.logaddexp.accumulate(x); x.cumsum(); x.cumsum(-2); x.cumprod(); x.cumprod(0); np.sort(x)
    np.sort(x, 0); np.sort(x, None, "stable"); np.partition(x, 1)[:, 1]; np.diff(x); np.diff(x, 2, 0)
    np.diff(x, prepend=x[0, 0], append=x[:, :2]); np.trapezoid(x, dx=0.5)
    np.trapezoid(x, x[:, 0], axis=0); np.trapezoid(x, x * x); np.gradient(x)
    np.gradient(x, 0.5, axis=1, edge_order=2); np.quantile(x, 0.3); np.quantile(x, [0, 0.4, 1], 1)
    np.percentile(x, [[20], [70]], (0, 1), keepdims=True); np.quantile(x, 0.4, 1, method="nearest")
    np.quantile(x, 0.4, 0, method="hazen"); np.quantile(x, 0.5, 1, method="averaged_inverted_cdf")
    np.nanpercentile(x + gaps, [10, 60], 1); np.cov(x); np.cov(x[0])
    np.cov(x, x * x, rowvar=False, bias=True); np.cov(x, dtype=x.dtype, ddof=2)
    np.cov(x, fweights=[1, 2, 0, 3], aweights=np.exp(x[0])); np.corrcoef(x); np.corrcoef(x[0], x[1])
    np.corrcoef(x, rowvar=False)""",
    x="34",
)
expressions(
    """np.average(x, 1, w); np.average(x, -1, x * w, True, keepdims=True)
    np.gradient(x, w.cumsum(), axis=1, edge_order=2)""",
    between(0.5, 2),
    x="m4",
    w="4",
)
expressions("np.average(x, (2, 0), w)", between(0.5, 2), x="2m3", w="32")

for order in ["None", 0, 1, 3, 0.5, -1, "inf", "-inf"]:
    expressions(f"la.norm(x, {order}, -1)", x="*3")
for order in ["'fro'", "'nuc'", 1, -1, 2, -2, "inf", "-inf"]:
    expressions(f"la.norm(x, {order}, (2, 0), True)", x="2m3")
expressions("la.norm(x); la.vector_norm(x, axis=(0, 2), ord=3); la.matrix_norm(x, ord=1)", x="2mn")


def add_logspace(name):
    @case(f"logspace.{name}")
    def example(draw):
        rng = generator(draw)
        axis = [-1, 0, (0, 1), None][rng.integers(4)]
        ours, theirs = getattr(logspace, name), getattr(special, name)
        return Example(lambda x: ours(x, axis), (rng.normal(size=(2, 3)),), lambda x: theirs(x, axis))


for name in ["softmax", "log_softmax", "logsumexp"]:
    add_logspace(name)
