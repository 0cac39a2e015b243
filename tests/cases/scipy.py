"""The ops of autograd_lite.scipy. tests/scipy compares every name with SciPy's."""

from autograd_lite.scipy import linalg, signal, stats

from .expressions import NAMES, between, conditioned, expressions

NAMES.update(sl=linalg, signal=signal, stats=stats)
expressions(
    "sl.solve_triangular(a + 3 * np.eye(3), b); sl.solve_banded((1, 1), a + [[0], [5], [0]], b)",
    a="33",
    b="3n",
)
expressions("sl.expm(a); sl.sqrtm(a @ a.T); sl.polar(a)", conditioned, a="22")
expressions("signal.convolve(x, y, 'same')", x="3n", y="2m")
expressions(
    "stats.gamma.logpdf(x.real, y.real, 0.1, y.real) + stats.poisson.logpmf(2, y.real)",
    between(0.5, 3),
    x="2n",
    y="n",
)
expressions("stats.dirichlet.logpdf(x / 8, y)", between(0.5, 3), x="2", y="3")
