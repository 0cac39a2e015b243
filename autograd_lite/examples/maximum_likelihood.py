"""Fit lifetimes by maximum likelihood, with standard errors from the Hessian. Some are censored."""

from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite.scipy import optimize, stats

NAMES = ["intercept", "dose", "log spread"]
TRUTH = np.array([2.0, -0.7, -0.5])
END_OF_STUDY = 10.0


def negative_log_likelihood(theta: Any, dose: Any, time: Any) -> Any:
    """Lifetimes are lognormal. Of one that outlasts the study, we know only that it did."""
    lifetime = stats.lognorm(np.exp(theta[2]), scale=np.exp(theta[0] + theta[1] * dose))
    return -np.where(time < END_OF_STUDY, lifetime.logpdf(time), lifetime.logsf(time)).sum()


def fit(dose: Any, time: Any) -> tuple[Any, Any]:
    """The estimates and their standard errors."""
    best = optimize.minimize(ag.value_and_grad(negative_log_likelihood), np.zeros(3), (dose, time), jac=True)
    information = ag.hessian(negative_log_likelihood)(best.x, dose, time)
    return best.x, np.sqrt(np.diag(np.linalg.inv(information)))


def study(size: int = 400) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    dose = random.uniform(0, 1, size)
    time = random.lognormal(TRUTH[0] + TRUTH[1] * dose, np.exp(TRUTH[2]))
    return dose, np.minimum(time, END_OF_STUDY)


def main() -> None:
    for name, estimate, error, truth in zip(NAMES, *fit(*study()), TRUTH):
        print(f"{name:10} {estimate:6.3f} +- {error:.3f}   (truly {truth})")


if __name__ == "__main__":
    main()
