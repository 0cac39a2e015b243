"""Fit the rates of a predator and prey model to noisy counts, through a plain Python loop under `jit`."""

from typing import Any

import numpy as np

import autograd_lite as ag

RATES, START = np.array([1.1, 0.4, 0.1, 0.4]), np.array([9.0, 1.0])
STEP, STEPS = 0.2, 60


def slope(y: Any, rates: Any) -> Any:
    prey, predators = y
    births, hunting, feeding, deaths = rates
    return np.array([prey * (births - hunting * predators), predators * (feeding * prey - deaths)])


def simulate(rates: Any) -> Any:
    """The classical Runge-Kutta method."""
    path = [y := START]
    for _ in range(STEPS):
        k1 = slope(y, rates)
        k2 = slope(y + STEP / 2 * k1, rates)
        k3 = slope(y + STEP / 2 * k2, rates)
        k4 = slope(y + STEP * k3, rates)
        path.append(y := y + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return np.stack(path)


def loss(log_rates: Any, counts: Any) -> Any:
    return np.mean(np.log(simulate(np.exp(log_rates)) / counts) ** 2)


def fit(counts: Any, steps: int = 1000) -> Any:
    """Descent with momentum. The loop in `simulate` runs once, and every later gradient replays it."""
    gradient = ag.jit(ag.grad(loss))
    log_rates, velocity = np.log([1.0, 0.5, 0.15, 0.5]), np.zeros(4)
    for _ in range(steps):
        velocity = 0.9 * velocity - 0.005 * gradient(log_rates, counts)
        log_rates = log_rates + velocity
    return np.exp(log_rates)


def main() -> None:
    counts = simulate(RATES) * np.random.default_rng(0).lognormal(0, 0.05, (STEPS + 1, 2))
    print("true rates:  ", RATES)
    print("fitted rates:", fit(counts).round(3))


if __name__ == "__main__":
    main()
