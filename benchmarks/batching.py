"""Per-sample gradients, Hessians, ensembles and MAML, beside `torch.func`."""

import importlib
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np

from .harness import OURS


def toolkit(library):
    if library not in (OURS, "torch"):
        return None
    package = importlib.import_module(library)
    ours = library == OURS
    func = package if ours else package.func
    return SimpleNamespace(
        nn=package.nn,
        xp=np if ours else package,
        array=np.asarray if ours else package.tensor,
        call=(package.nn if ours else func).functional_call,
        **{name: getattr(func, name) for name in ("vmap", "grad", "hessian")},
    )


def two_blocks(nn, width):
    return [
        *(nn.Conv2d(1, width, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(width, 2 * width, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(50 * width, 10)),
    ]


def lenet(nn):
    return [
        *(nn.Conv2d(1, 6, 5, padding=2), nn.Tanh(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.Tanh(), nn.Linear(120, 84), nn.Tanh(), nn.Linear(84, 10)),
    ]


def strided(nn):
    return [
        *(nn.Conv2d(1, 16, 8, 2, 3), nn.ReLU(), nn.MaxPool2d(2, 1)),
        *(nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.MaxPool2d(2, 1), nn.Flatten()),
        *(nn.Linear(512, 32), nn.ReLU(), nn.Linear(32, 10)),
    ]


def normalized(nn):
    return [
        *(nn.Conv2d(3, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.ReLU(), nn.AdaptiveAvgPool2d(1)),
        *(nn.Flatten(), nn.Linear(32, 10)),
    ]


MODELS = {
    "CNN 8-16": (partial(two_blocks, width=8), (1, 28, 28)),
    "CNN 16-32": (partial(two_blocks, width=16), (1, 28, 28)),
    "LeNet-5": (lenet, (1, 28, 28)),
    "strided CNN": (strided, (1, 28, 28)),
    "group norm CNN": (normalized, (3, 32, 32)),
    "MLP 784-128": (lambda nn: [nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)], (784,)),
    "MLP 20-40-40": (
        lambda nn: [nn.Linear(20, 40), nn.ReLU(), nn.Linear(40, 40), nn.ReLU(), nn.Linear(40, 10)],
        (20,),
    ),
}


@dataclass
class Mapped:
    job: str
    model: str
    count: int

    def __str__(self):
        return f"{self.job}: {self.model}, {self.count}"

    def build(self, library):
        if (kit := toolkit(library)) is None:
            return None
        (layers, shape), random = MODELS[self.model], np.random.default_rng(0)
        model = kit.nn.Sequential(*layers(kit.nn))
        params = model.state_dict()

        def data(*lead):
            x = random.standard_normal((*lead, *shape), np.float32)
            return kit.array(x), kit.array(random.integers(10, size=lead))

        def loss(params, x, y):
            return kit.nn.functional.cross_entropy(kit.call(model, params, x), y)

        def adapted(params, x, y):
            step = kit.grad(loss)(params, x[:10], y[:10])
            return loss({key: p - 0.1 * step[key] for key, p in params.items()}, x[10:], y[10:])

        if self.job == "per-sample gradients":
            one = kit.grad(lambda params, x, y: loss(params, x[None], y[None]))
            return partial(kit.vmap(one, (None, 0, 0)), params, *data(self.count))
        if self.job == "an ensemble's gradients":
            members = {key: kit.xp.stack([p] * self.count) for key, p in params.items()}
            return partial(kit.vmap(kit.grad(loss), (0, None, None)), members, *data(32))
        tasks = data(self.count, 20)
        return partial(
            kit.grad(lambda params: kit.vmap(adapted, (None, 0, 0))(params, *tasks).mean()), params
        )


def objectives(kit):
    random, xp = np.random.default_rng(0), kit.xp
    a, square, points = (kit.array(random.normal(size=s) / 8) for s in [(200, 100), (100, 100), (50, 9)])
    apart = kit.array(np.eye(50))

    def springs(x):
        gaps = x.reshape(50, 1, 2) - x.reshape(1, 50, 2)
        return (1 / xp.sqrt((gaps**2).sum(-1) + apart)).sum()

    def network(w):
        return ((xp.tanh(points @ w[:90].reshape(9, 10)) @ w[90:] - 1) ** 2).mean()

    return {
        "Rosenbrock": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
        "logistic regression": lambda w: xp.log1p(xp.exp(a @ w)).mean() + 0.1 * w @ w,
        "log-sum-exp": lambda x: xp.log(xp.exp(a @ x).sum()),
        "quadratic and sines": lambda x: x @ square @ x / 2 + xp.sin(x).sum(),
        "tanh network": network,
        "pair potential": springs,
    }


@dataclass
class Hessian:
    function: str

    def __str__(self):
        return f"100×100 Hessian: {self.function}"

    def build(self, library):
        if (kit := toolkit(library)) is None:
            return None
        x = kit.array(np.random.default_rng(1).normal(size=100))
        return partial(kit.hessian(objectives(kit)[self.function]), x)


ROWS = [
    *(Mapped("per-sample gradients", model, 64) for model in MODELS),
    Mapped("per-sample gradients", "CNN 8-16", 16),
    Mapped("per-sample gradients", "CNN 8-16", 256),
    *map(Hessian, objectives(SimpleNamespace(xp=np, array=np.asarray))),
    *(Mapped("an ensemble's gradients", model, 8) for model in ("CNN 8-16", "MLP 784-128")),
    *(Mapped("MAML's tasks", model, 8) for model in ("CNN 8-16", "MLP 20-40-40")),
]
