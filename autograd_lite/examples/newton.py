"""Newton's method: a root from the Jacobian, and stationary points from the Hessian."""

from collections.abc import Callable
from typing import Any

import numpy as np

import autograd_lite as ag


def find_root(f: Callable[[Any], Any], x: Any, steps: int = 50) -> Any:
    for _ in range(steps):
        step = np.linalg.solve(ag.jacobian(f)(x), f(x))
        x = x - step
        if np.linalg.norm(step) <= 1e-12 * (1 + np.linalg.norm(x)):
            return x
    raise ArithmeticError(f"no root after {steps} steps: start nearer to one")


def stationary_point(f: Callable[[Any], Any], start: Any) -> tuple[Any, str]:
    """A root of the gradient, and what the signs of the Hessian's eigenvalues make it."""
    x = find_root(ag.grad(f), start)
    curvatures = np.linalg.eigvalsh(ag.hessian(f)(x))
    if curvatures[0] < 0 < curvatures[-1]:
        return x, "saddle"
    return x, "minimum" if curvatures[0] > 0 else "maximum" if curvatures[-1] < 0 else "degenerate"


def circle_meets_exponential(p: Any) -> Any:
    return np.stack([p[0] ** 2 + p[1] ** 2 - 4, np.exp(p[0]) - p[1]])


def himmelblau(p: Any) -> Any:
    return (p[0] ** 2 + p[1] - 11) ** 2 + (p[0] + p[1] ** 2 - 7) ** 2


def main() -> None:
    print("root:", find_root(circle_meets_exponential, np.array([1.0, 1.0])).round(6))
    for start in ([4.0, 3.0], [0.0, 3.0], [0.0, -1.0]):
        x, kind = stationary_point(himmelblau, np.array(start))
        print(f"{kind}:", x.round(6))


if __name__ == "__main__":
    main()
