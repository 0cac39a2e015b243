"""PCA through `eigh` and through `svd`. The gradient of either finds the sample that steers it most."""

from collections.abc import Callable
from typing import Any

import numpy as np

import autograd_lite as ag


def by_eigh(data: Any) -> tuple[Any, Any]:
    """The variances, largest first, and the principal axes as rows."""
    variances, axes = np.linalg.eigh(np.cov(data, rowvar=False))
    return variances[::-1], axes.T[::-1]


def by_svd(data: Any) -> tuple[Any, Any]:
    _, lengths, axes = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    return lengths**2 / (len(data) - 1), axes


def influence(pca: Callable[[Any], Any], data: Any) -> Any:
    """How quickly each sample, as it moves, turns the first principal axis."""
    turns = ag.jacobian(lambda data: pca(data)[1][0])(data)
    return np.linalg.norm(turns, axis=(0, 2))


def cloud_with_outlier() -> Any:
    data = np.random.default_rng(0).normal(size=(50, 3)) * [3, 1, 0.3]
    data[7] = [12, 6, 0]
    return data


def main() -> None:
    data = cloud_with_outlier()
    for pca in (by_eigh, by_svd):
        variances, steering = pca(data)[0], influence(pca, data).argmax()
        print(f"{pca.__name__}: variances {variances.round(3)}, most influential sample {steering}")


if __name__ == "__main__":
    main()
