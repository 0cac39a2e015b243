import numpy as np
import pytest
from scipy import optimize, special, stats

import autograd_lite as ag
from autograd_lite.examples import gaussian_process, newton, ode_fit, pca, phase_retrieval, pinn


def test_newton_finds_a_root():
    x, y = newton.find_root(newton.circle_meets_exponential, np.array([1.0, 1.0]))
    assert x == pytest.approx(optimize.brentq(lambda x: x * x + np.exp(2 * x) - 4, 0, 2), abs=1e-11)
    assert y == pytest.approx(np.exp(x))


def test_newton_classifies_stationary_points(capsys):
    newton.main()
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines] == ["root", "minimum", "saddle", "maximum"]
    assert lines[1] == "minimum: [3. 2.]"


def test_newton_says_when_it_fails():
    with pytest.raises(ArithmeticError, match="no root"):
        newton.find_root(lambda x: x * x + 1, np.array([0.3]))


def test_phase_retrieval_finds_the_image(capsys):
    phase_retrieval.main()
    assert float(capsys.readouterr().out.split()[-1]) < 1e-8


def test_ode_fit_recovers_the_rates(capsys):
    ode_fit.main()
    fitted = capsys.readouterr().out.split("[")[-1].strip("]\n").split()
    np.testing.assert_allclose(np.array(fitted, float), ode_fit.RATES, rtol=0.03)


def test_pinn_solves_the_equation(capsys):
    pinn.main()
    assert float(capsys.readouterr().out.split()[-1]) < 0.01


def test_gaussian_process_reaches_the_maximum_likelihood():
    x, y = gaussian_process.noisy_sine()

    def objective(logs):
        return -stats.multivariate_normal(cov=gaussian_process.covariance(logs, x)).logpdf(y)

    best = optimize.minimize(objective, [0, 0, -2], method="Nelder-Mead")
    logs = gaussian_process.fit(x, y)
    assert gaussian_process.negative_log_likelihood(logs, x, y) == pytest.approx(best.fun, abs=1e-3)


def test_gaussian_process_recovers_the_curve(capsys):
    gaussian_process.main()
    assert float(capsys.readouterr().out.split()[-1]) < 0.05


def test_pca_is_the_same_through_eigh_and_svd(capsys):
    data = pca.cloud_with_outlier()
    np.testing.assert_allclose(pca.influence(pca.by_eigh, data), pca.influence(pca.by_svd, data))
    assert ag.gradcheck(lambda data: pca.by_svd(data)[1] ** 2, data[:8], order=2).checked
    pca.main()
    assert capsys.readouterr().out.count("most influential sample 7\n") == 2


@pytest.mark.parametrize("method", [pca.by_eigh, pca.by_svd])
def test_mahalanobis_distance(method):
    data, point = pca.cloud_with_outlier()[:8], np.array([1.0, 2, 3])

    def distance(point, data):
        variances, axes = method(data)
        return np.linalg.norm(axes @ (point - data.mean(axis=0)) / np.sqrt(variances))

    pull = np.linalg.solve(np.cov(data.T), point - data.mean(axis=0))
    np.testing.assert_allclose(ag.grad(distance)(point, data), pull / distance(point, data))
    assert ag.gradcheck(distance, point, data).checked


def kl(p, q):
    return np.sum(special.xlogy(p, p) - special.xlogy(p, q))


def jensen_shannon(p, q):
    return (kl(p, (p + q) / 2) + kl(q, (p + q) / 2)) / 2


def test_divergences():
    p, q = np.array([0.2, 0.8, 0, 0]), np.array([0.5, 0.25, 0.25, 0])
    np.testing.assert_allclose(ag.grad(kl, 1)(p, q), [-0.4, -3.2, 0, 0])
    np.testing.assert_allclose(ag.hessian(kl, 1)(p, q), np.diag([0.8, 12.8, 0, 0]))
    expected = np.log(2 * q[:3] / (p + q)[:3]) / 2
    np.testing.assert_allclose(ag.grad(jensen_shannon, 1)(p, q), [*expected, 0])
