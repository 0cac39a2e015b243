"""A physics-informed net. It solves u'' = -π² sin(πx) with u(0) = u(1) = 0, and never sees the solution."""

from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import nn, optim


def loss_of(net: nn.Module, points: Any) -> Any:
    x = ag.Tensor(points, requires_grad=True)
    # Each output depends on its own point alone, so the gradient of their sum holds every derivative.
    (slope,) = ag.gradients(net(x).sum(), [x])
    (curvature,) = ag.gradients(slope.sum(), [x])
    residual = curvature / np.pi**2 + np.sin(np.pi * points)
    return np.mean(residual**2) + np.mean(net([[0.0], [1.0]]) ** 2)


def train(steps: int = 1000) -> nn.Module:
    net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
    optimizer = optim.Adam(net.parameters(), lr=1e-2)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    points = np.linspace(0, 1, 32, dtype=np.float32)[:, None]
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(net, points).backward()
        optimizer.step()
        schedule.step()
    return net


def main() -> None:
    ag.manual_seed(0)
    x = np.linspace(0, 1, 101)[:, None]
    error = abs(train()(x).numpy() - np.sin(np.pi * x)).max()
    print(f"largest error against sin(pi x): {error:.1e}")


if __name__ == "__main__":
    main()
