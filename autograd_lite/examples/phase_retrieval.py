"""Phase retrieval: a complex image from the sizes of its Fourier transform, seen through random masks."""

from typing import Any

import numpy as np

import autograd_lite as ag


def measure(image: Any, masks: Any) -> Any:
    """A detector records how strong each frequency is, but not its phase."""
    return np.abs(np.fft.fft2(masks * image, norm="ortho"))


def retrieve(sizes: Any, masks: Any, start: Any, steps: int = 300) -> Any:
    gradient = ag.grad(lambda image: np.sum((measure(image, masks) - sizes) ** 2) / len(masks))
    image = start
    for _ in range(steps):
        image = image - 0.8 * gradient(image)  # a complex gradient points uphill, as a real one does
    return image


def error(found: Any, truth: Any) -> float:
    """The relative error, once the one phase that no measurement shows is taken out."""
    turn = np.exp(1j * np.angle(np.vdot(found, truth)))
    return float(np.linalg.norm(found * turn - truth) / np.linalg.norm(truth))


def main() -> None:
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1:1:24j, -1:1:24j]
    truth = (0.2 + (x**2 + y**2 < 0.5)) * np.exp(3j * x * y)
    masks = np.exp(2j * np.pi * rng.random((6, *truth.shape)))
    start = rng.normal(size=truth.shape) + 1j * rng.normal(size=truth.shape)
    found = retrieve(measure(truth, masks), masks, start)
    print(f"relative error {error(start, truth):.2f} at the start, and at the end {error(found, truth):.1e}")


if __name__ == "__main__":
    main()
