"""Fit a Gaussian process: its marginal likelihood is plain NumPy, differentiated through `cholesky`."""

from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import optim


def kernel(logs: Any, a: Any, b: Any) -> Any:
    """`logs` holds the logarithms of the length scale, the amplitude and the noise."""
    length, amplitude, _ = np.exp(logs)
    return amplitude**2 * np.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def covariance(logs: Any, x: Any) -> Any:
    return kernel(logs, x, x) + np.exp(2 * logs[2]) * np.eye(len(x))


def negative_log_likelihood(logs: Any, x: Any, y: Any) -> Any:
    factor = np.linalg.cholesky(covariance(logs, x))
    whitened = np.linalg.solve(factor, y)
    return whitened @ whitened / 2 + np.log(np.diag(factor)).sum() + len(x) / 2 * np.log(2 * np.pi)


def fit(x: Any, y: Any, steps: int = 300) -> Any:
    logs = ag.Tensor(np.zeros(3), requires_grad=True)
    optimizer = optim.Adam([logs], lr=0.05)
    for _ in range(steps):
        optimizer.zero_grad()
        negative_log_likelihood(logs, x, y).backward()
        optimizer.step()
    return logs.numpy()


def predict(logs: Any, x: Any, y: Any, new: Any) -> Any:
    return kernel(logs, new, x) @ np.linalg.solve(covariance(logs, x), y)


def noisy_sine() -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, 60)
    return x, np.sin(2 * x) + random.normal(0, 0.1, 60)


def main() -> None:
    x, y = noisy_sine()
    logs, grid = fit(x, y), np.linspace(-3, 3, 100)
    print("length {:.2f}, amplitude {:.2f}, noise {:.2f}".format(*np.exp(logs)))
    print(f"mean error against sin(2x): {abs(predict(logs, x, y, grid) - np.sin(2 * grid)).mean():.3f}")


if __name__ == "__main__":
    main()
