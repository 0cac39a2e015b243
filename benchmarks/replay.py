"""Gradients in float64 and a tiny MLP's training step, under `ag.jit`, beside `jax.jit` and PyTorch eager."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F
from autograd_lite.transforms.trees import leaves, tree_map

from . import simulations as s
from .harness import OURS


def plain_scan(step, state, items):
    for item in range(items) if isinstance(items, int) else items:
        state = step(state, item)
    return state


def plain_fill(zeros, step, first, items):
    out = zeros(len(items) + 1)
    out[0] = first
    for i, item in enumerate(items):
        out[i + 1] = step(out[i] * 1, item)  # PyTorch would refuse to keep a view of what is then written
    return out


def on_ours():
    import autograd_lite.numpy as anp

    return SimpleNamespace(
        xp=np,
        array=np.asarray,
        vector=np.array,
        scan=plain_scan,
        fill=partial(plain_fill, anp.zeros),
        logsumexp=F.logsumexp,
        inner_grad=ag.grad,
        grad=lambda f: ag.jit(ag.grad(f)),
    )


def on_jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def scan(step, state, items):
        items, length = (None, items) if isinstance(items, int) else (items, None)
        return jax.lax.scan(lambda state, item: (step(state, item), None), state, items, length)[0]

    def fill(step, first, items):
        return jnp.append(first, jax.lax.scan(lambda last, item: (step(last, item),) * 2, first, items)[1])

    return SimpleNamespace(
        xp=jnp,
        array=jnp.asarray,
        vector=jnp.array,
        scan=scan,
        fill=fill,
        logsumexp=jax.nn.logsumexp,
        inner_grad=jax.grad,
        grad=lambda f: ready(jax.jit(jax.grad(f))),
    )


def ready(f):
    """It waits for one result, as all come from one computation. `jax.block_until_ready` costs more."""

    def call(*args):
        out = first = f(*args)
        while isinstance(first, (dict, list, tuple)):
            first = next(iter(first.values() if isinstance(first, dict) else first))
        first.block_until_ready()
        return out

    return call


def on_torch():
    import torch

    def grad(f):
        def evaluate(p, *args):
            p = tree_map(lambda x: x.detach().requires_grad_(), p)
            return torch.autograd.grad(f(p, *args), leaves(p))

        return evaluate

    return SimpleNamespace(
        xp=torch,
        array=torch.tensor,
        vector=torch.stack,
        scan=plain_scan,
        fill=partial(plain_fill, partial(torch.zeros, dtype=torch.float64)),
        logsumexp=torch.logsumexp,
        inner_grad=lambda f: lambda x: torch.autograd.grad(f(x.requires_grad_()), x, create_graph=True)[0],
        grad=grad,
    )


KITS = {OURS: on_ours, "jax.jit": on_jax, "torch": on_torch}


@dataclass
class Gradient:
    name: str
    make: Callable

    def __str__(self):
        return self.name

    def build(self, library):
        if library not in KITS:
            return None
        f, *args = self.make(kit := KITS[library]())
        return partial(kit.grad(f), *tree_map(kit.array, args))


@dataclass
class TinyStep:
    """One step of SGD on a 64-32-10 MLP in float32, at batch 32: parameters in, new parameters out."""

    on_module: bool

    def __str__(self):
        return "tiny MLP's step" + ", by `functional_call`" * self.on_module

    def build(self, library):
        model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
        args = [{name: p.detach().numpy().copy() for name, p in model.named_parameters()}]
        args += [s.normal(32, 64).astype(np.float32), np.arange(32) % 10]

        def logits(xp, p, x):
            return xp.maximum(x @ p["0.weight"].T + p["0.bias"], 0) @ p["2.weight"].T + p["2.bias"]

        if library == OURS:
            forward = partial(nn.functional_call, model) if self.on_module else partial(logits, np)
            grad, jit = ag.grad(lambda p, x, y: F.cross_entropy(forward(p, x), y)), ag.jit
        elif library == "jax.jit":
            import jax

            xp = on_jax().xp
            grad = jax.grad(lambda p, x, y: -jax.nn.log_softmax(logits(xp, p, x))[xp.arange(32), y].mean())
            args, jit = tree_map(xp.asarray, args), lambda f: ready(jax.jit(f))
        else:
            return None
        step = jit(lambda p, x, y: {name: p[name] - 0.01 * g for name, g in grad(p, x, y).items()})
        return partial(step, *args)


ROWS = [
    Gradient("predator and prey, 50 RK4 steps", s.predator_and_prey),
    Gradient("pendulum, 300 steps", s.pendulum),
    Gradient("Kalman filter, 100 steps", s.kalman_filter),
    Gradient("RNN 8-32, 50 steps", s.rnn),
    Gradient("logistic regression, 1,000 × 20", s.logistic_regression),
    Gradient("pair potential, 64 atoms", s.pair_potential),
    Gradient("Rosenbrock, 100", partial(s.rosenbrock, n=100)),
    Gradient("Rosenbrock, 10,000", partial(s.rosenbrock, n=10_000)),
    Gradient("physics-informed 1-32-32-1, 100 points", s.physics_informed),
    TinyStep(False),
    TinyStep(True),
    Gradient("Lorenz, 200 RK4 steps", s.lorenz),
    Gradient("tanh of a number, 1,000 steps", s.tanh_chain),
    Gradient("heat equation, 100 cells, 200 steps", s.heat_equation),
    Gradient("20 coupled oscillators, 100 steps", s.oscillators),
    Gradient("GARCH, 1,000 steps", s.volatility),
    Gradient("hidden Markov model, 200 steps", s.hidden_markov),
    Gradient("softmax regression, 256 × 30", s.softmax_regression),
    Gradient("filling an array, 300 steps", s.filled_series),
    Gradient("200 springs", s.springs),
    Gradient("Gaussian process, 12 points", s.gaussian_process),
    Gradient("neural ODE, 20 RK4 steps", s.neural_ode),
    Gradient("epidemic, 500 Euler steps", s.epidemic),
    Gradient("Van der Pol, 1,000 Euler steps", s.van_der_pol),
    Gradient("Kalman filter on a number, 300 steps", s.local_level),
    Gradient("10 stiffening springs, 300 steps", s.spring_chain),
]
