import copy
import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.examples import maximum_likelihood
from autograd_lite.scipy import stats

from .compare import check

SHAPES = {
    "norm": (),
    "laplace": (),
    "expon": (),
    "t": (3.5,),
    "lognorm": (0.7,),
    "gamma": (2.5,),
    "chi2": (3.0,),
    "beta": (2.5, 1.5),
}
COUNTS = {"poisson": ((), 2.5), "binom": ((7,), 0.3)}
TAILS = ["cdf", "sf", "logcdf", "logsf"]
X, LOC, SCALE = np.array([[0.6], [1.3], [2.1]]), np.array([0.1, -0.2]), 3.0
COV = np.array([[2, 0.3, 0.1], [0.3, 1, -0.4], [0.1, -0.4, 1.5]])


def variable(x):
    return ag.Tensor(x, requires_grad=True)


@pytest.mark.parametrize("method", ["logpdf", "pdf", *TAILS])
@pytest.mark.parametrize("name", SHAPES)
def test_continuous(name, method):
    fixed = SHAPES[name] if method in TAILS and name != "lognorm" else ()

    def call(sp, x, loc, scale, *shapes):
        return getattr(getattr(sp.stats, name), method)(x, *fixed, *shapes, loc, scale=scale)

    check(call, X, LOC, SCALE, *SHAPES[name][len(fixed) :])


@pytest.mark.parametrize("method", ["logpmf", "pmf", *TAILS])
@pytest.mark.parametrize("name", COUNTS)
def test_discrete(name, method):
    fixed, rate = COUNTS[name]
    k = np.uint8([[1], [3], [6]])
    check(lambda sp, p: getattr(getattr(sp.stats, name), method)(k, *fixed, p, loc=1), [rate, 2 * rate])


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
@pytest.mark.parametrize("name", [*SHAPES, *COUNTS])
def test_values_at_the_edges_and_for_invalid_parameters(name):
    x = np.array([-np.inf, -30, -1, 0, 1e-9, 0.5, 1, 2, 7, 8, 30, np.nan])[:, None]
    if name in SHAPES:
        methods = ["logpdf", "pdf", *TAILS]
        calls = [(*SHAPES[name], 0, [2, 1, 0, -1])]
        calls += [([1, 0.5, 0, -1], *SHAPES[name][1:])] if SHAPES[name] else []
    else:
        methods, calls = ["logpmf", "pmf", *TAILS], [(*COUNTS[name][0], [0, 0.3, 1, -1])]
    for method in methods:
        for args in calls:
            found = getattr(getattr(stats, name), method)(ag.Tensor(x), *args).numpy()
            expected = getattr(getattr(scipy.stats, name), method)(x, *args)
            # SciPy is not consistent about points off the support when the parameters are invalid.
            told = ~np.isnan(expected[5]) | np.isnan(expected)
            assert_allclose(found[told], expected[told], 1e-11, 1e-15, err_msg=f"{method} {args}")


@pytest.mark.parametrize("name", SHAPES)
def test_points_where_a_function_is_flat_add_nothing_to_its_derivatives(name):
    dist = getattr(stats, name)
    ends = [-np.inf, np.inf] + ([-1, 0] if dist.a == 0 else [])

    def total(scale, x):
        return dist.cdf(x, *SHAPES[name], scale=scale).sum()

    for transform in (ag.grad, ag.hessian):
        assert_allclose(transform(total)(2.0, np.array([*ends, 1])), transform(total)(2.0, np.array([1])))


def test_a_density_that_starts_at_zero():
    def total(p, x):
        return (stats.gamma.pdf(x, p[0], scale=p[1]) + stats.lognorm.pdf(x, p[0], scale=p[1])).sum()

    for transform in (ag.grad, ag.hessian):
        found, expected = (transform(total)(np.array([3.0, 2]), np.array(x)) for x in ([-1, 0, 1], [1]))
        assert_allclose(found, expected)


def test_slopes_where_a_formula_changes():
    assert ag.grad(stats.laplace.cdf)(0.0) == 0.5
    assert ag.grad(stats.laplace.logcdf)(0.0) == pytest.approx(1)
    assert ag.grad(stats.norm.logsf)(1e6) == pytest.approx(-1e6)
    assert ag.grad(lambda x: stats.t.logpdf(x, np.inf))(2.0) == pytest.approx(-2)
    assert_allclose(ag.jacobian(lambda mu: stats.poisson.pmf([0, 1, 2], mu))(0.0), [-1, 1, 0])
    assert_allclose(ag.jacobian(lambda p: stats.binom.pmf([0, 1, 2], 2, p))(1.0), [0, -2, 2])
    assert ag.grad(lambda mu: stats.poisson.logpmf(0, mu))(0.0) == -1


@pytest.mark.parametrize(
    "f",
    [
        lambda k: stats.poisson.logpmf(k, 2),
        lambda n: stats.binom.pmf(1, n, 0.5),
        lambda a: stats.gamma.cdf(1, a),
        lambda df: stats.t.sf(1, df),
    ],
)
def test_an_argument_with_no_derivative_raises(f):
    with pytest.raises(TypeError, match="no derivative"):
        ag.grad(f)(3.0)


POINTS = np.random.default_rng(0).normal(size=(2, 4, 3))
FLAT = np.array([[1.0, 0], [0.5, 1], [0, 2]])
CALLS = {
    "ppf": (lambda s, q, scale: s.norm.ppf(q, 1, scale), [0.2, 0.9], 2),
    "frozen": (lambda s, a, b: s.gamma(a, scale=b).logpdf(x=[1, 2]), 2, [3, 4]),
    "frozen on plain numbers": (lambda s, x: s.t(4, loc=1).cdf(x), [0.3, 2]),
    "frozen discrete": (lambda s, p: s.binom(n=5, p=p).logpmf([0, 5]), 0.4),
    "a list of tensors": (lambda s, a, b: s.norm.logpdf([a, b, 1], loc=[b, 0, a]), 0.3, 2),
    "normal": (lambda s, *a: s.multivariate_normal.logpdf(*a), POINTS, [1, 0, 2], COV),
    "normal, one point": (lambda s, x, c: s.multivariate_normal.pdf(x, cov=c), POINTS[0, :1], COV),
    "normal, diagonal": (lambda s, *a: s.multivariate_normal.logpdf(*a), POINTS[0], [1, 0, 2], [1, 2, 3]),
    "normal, round": (lambda s, m, c: s.multivariate_normal(m, c, seed=0).pdf(POINTS[0, 0]), [1, 0, 2], 2),
    "normal, one variable": (lambda s, *a: s.multivariate_normal.logpdf(*a), [1, 2, 3], 0.5, 2),
    "normal, all scalars": (lambda s, x: s.multivariate_normal.logpdf(x), 0.3),
    "normal, singular": (
        lambda s, a, z: s.multivariate_normal.logpdf(z @ a.T, None, a @ a.T, allow_singular=True),
        FLAT,
        POINTS[0, :, :2],
    ),
    "normal, Covariance": (
        lambda s, x: s.multivariate_normal.logpdf(x, cov=s.Covariance.from_diagonal([1, 2, 3])),
        POINTS[0],
    ),
    "entropy": (lambda s, c: s.multivariate_normal(cov=c).entropy(), COV),
    "entropy, repeated variances": (lambda s, c: s.multivariate_normal.entropy([0, 0], c), np.eye(2)),
    "dirichlet": (lambda s, x, a: s.dirichlet.logpdf(x / x.sum(0), a), [[1, 2], [3, 1], [2, 2]], [0.5, 2, 3]),
    "dirichlet, short": (lambda s, x, a: s.dirichlet(a).pdf(x), [0.2, 0.3], [1.5, 2, 3]),
}


@pytest.mark.parametrize("name", CALLS)
def test_call(name):
    call, *args = CALLS[name]
    check(lambda sp, *args: call(sp.stats, *args), *args)


def test_bad_input():
    with pytest.raises(ValueError, match="simplex"):
        stats.dirichlet.logpdf([0.5, 0.6], variable([1.0, 2]))
    with pytest.raises(ValueError, match="greater than 0"):
        stats.dirichlet.logpdf([0.5, 0.5], variable([-1.0, 2]))
    with pytest.raises(ValueError, match="same length"):
        stats.multivariate_normal.logpdf([0, 0], variable([1.0, 2]), COV)
    with pytest.raises(np.linalg.LinAlgError):
        stats.multivariate_normal.logpdf([0, 0, 0], cov=variable(-COV))
    with pytest.raises(TypeError, match="'a'"):
        stats.gamma.logpdf(variable(1.0))
    assert stats.multivariate_normal.logpdf([0, 0, 1], None, variable(FLAT @ FLAT.T), True) == -np.inf


def test_float32_parameters_lose_no_digits_to_large_counts():
    mu = variable(np.float32(1e6))
    found = stats.poisson.logpmf(1_001_000, mu)
    found.backward()
    assert_allclose([found.item(), mu.grad], [scipy.stats.poisson.logpmf(1_001_000, 1e6), 1e-3], rtol=1e-7)


def test_the_rest_of_a_distribution_is_scipys():
    data = stats.gamma(2, scale=3).rvs(50, random_state=0)
    assert_allclose(data, scipy.stats.gamma.rvs(2, scale=3, size=50, random_state=0))
    assert stats.norm.fit(data) == scipy.stats.norm.fit(data)
    assert stats.kstest(data, stats.expon(scale=6).cdf) == scipy.stats.kstest(data, "expon", (0, 6))
    assert stats.probplot(data, dist=stats.norm)[1] == scipy.stats.probplot(data)[1]
    assert_allclose(stats.multivariate_normal([1, 2]).mean, [1, 2])
    assert pickle.loads(pickle.dumps(stats.norm(1, 2))).std() == copy.deepcopy(stats.norm(1, 2)).std() == 2


def test_many_counts_and_a_large_covariance():
    """Factorials then come from a table, and the factor is inverted by halves."""
    rng = np.random.default_rng(0)
    k, root = rng.binomial(9, 0.4, 2000), rng.normal(size=(70, 70))
    check(lambda sp, p: sp.stats.binom.logpmf(k, 9, p).mean() + sp.stats.poisson.logpmf(k, p).mean(), 0.4)
    check(lambda sp, x, c: sp.stats.multivariate_normal.logpdf(x, cov=c), root[:2], np.cov(root) + np.eye(70))


def test_the_example_finds_the_estimates_and_their_errors(capsys):
    dose, time = maximum_likelihood.study()
    estimates, errors = maximum_likelihood.fit(dose, time)
    assert (abs(estimates - maximum_likelihood.TRUTH) < 3 * errors).all()

    def objective(thetas):
        return np.apply_along_axis(maximum_likelihood.negative_log_likelihood, 0, thetas, dose, time)

    step = 1e-4 * np.eye(3)
    corners = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
    points = [estimates[:, None, None] + a * step[:, :, None] + b * step[:, None] for a, b, _ in corners]
    information = sum(sign * objective(x) for (*_, sign), x in zip(corners, points)) / 4e-8
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-4)
    maximum_likelihood.main()
    assert capsys.readouterr().out.count("+-") == 3
