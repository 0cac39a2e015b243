"""Functions to differentiate under `jit`, written once for every library.

Each takes a kit and gives `f` with its arguments. `kit.scan` is `lax.scan` in JAX, elsewhere a plain loop.
"""

from itertools import pairwise

import numpy as np


def normal(*shape, scale=1.0):
    return np.random.default_rng(shape).normal(0, scale, shape)


def rk4(slope, y, h):
    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + h / 2 * k2)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))


def ode_fit(kit, slope, start, rates, steps, h):
    def f(p, start, data):
        def step(state, seen):
            y = rk4(lambda y: slope(p, *y), state[0], h)
            return y, state[1] + ((y - seen) ** 2).sum()

        return kit.scan(step, (start, 0.0), data)[1]

    return f, np.array(rates), np.array(start), normal(steps, len(start))


def predator_and_prey(kit):
    def slope(p, x, y):
        return kit.vector([p[0] * x - p[1] * x * y, p[2] * x * y - p[3] * y])

    return ode_fit(kit, slope, [1.0, 0.5], [1.1, 0.4, 0.1, 0.4], 50, 0.1)


def lorenz(kit):
    def slope(p, x, y, z):
        return kit.vector([p[0] * (y - x), x * (p[1] - z) - y, x * y - p[2] * z])

    return ode_fit(kit, slope, [1.0, 1.0, 1.0], [10.0, 28.0, 2.7], 200, 0.005)


def pendulum(kit):
    def f(p):
        def step(state, _):
            x, v = state
            v = v - 0.01 * (p[2] * kit.xp.sin(x) + p[3] * v)
            return x + 0.01 * v, v

        return kit.scan(step, (p[0], p[1]), 300)[0] ** 2

    return f, np.array([1.0, 0.0, 9.8, 0.1])


def kalman_filter(kit):
    xp = kit.xp
    move, see, eye, eye2 = map(
        kit.array, (np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4), np.eye(4), np.eye(2))
    )

    def f(logs, data):
        drift, noise = xp.exp(logs[0]) * eye, xp.exp(logs[1]) * eye2

        def step(state, seen):
            x, cov = move @ state[0], move @ state[1] @ move.T + drift
            error, spread = seen - see @ x, see @ cov @ see.T + noise
            gain = cov @ see.T @ xp.linalg.inv(spread)
            cost = error @ xp.linalg.solve(spread, error) + xp.log(xp.linalg.det(spread))
            return x + gain @ error, (eye - gain @ see) @ cov, state[2] + cost

        return kit.scan(step, (0 * eye[0], eye, 0.0), data)[2]

    return f, np.array([-1.0, 0.5]), normal(100, 2)


def rnn(kit):
    def f(p, xs):
        def step(state, x):
            h = kit.xp.tanh(p["hidden"] @ state[0] + p["input"] @ x + p["bias"])
            return h, state[1] + (p["output"] @ h - x[0]) ** 2

        return kit.scan(step, (kit.array(np.zeros(32)), 0.0), xs)[1]

    shapes = {"hidden": (32, 32), "input": (32, 8), "bias": (32,), "output": (32,)}
    return f, {name: normal(*shape, scale=0.1) for name, shape in shapes.items()}, normal(50, 8)


def logistic_regression(kit):
    def f(w, x, y):
        p = 1 / (1 + kit.xp.exp(-(x @ w)))
        return -(y * kit.xp.log(p) + (1 - y) * kit.xp.log(1 - p)).mean() + 0.01 * (w @ w)

    return f, normal(20, scale=0.1), normal(1000, 20), 1.0 * (normal(1000) > 0)


def pair_potential(kit):
    eye = kit.array(np.eye(64))

    def f(x):
        squares = ((x[:, None] - x[None]) ** 2).sum(-1) + eye
        return ((squares**-6 - squares**-3) * (1 - eye)).sum()

    return f, normal(64, 3, scale=4)


def rosenbrock(kit, n):
    return lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(), normal(n)


def dense_layers(*sizes):
    return [(normal(a, b, scale=a**-0.5), normal(b, scale=0.1)) for a, b in pairwise(sizes)]


def network(xp, layers, x):
    for w, b in layers[:-1]:
        x = xp.tanh(x @ w + b)
    return x @ layers[-1][0] + layers[-1][1]


def physics_informed(kit):
    def f(layers, x):
        slope = kit.inner_grad(lambda x: network(kit.xp, layers, x).sum())
        curvature = kit.inner_grad(lambda x: slope(x).sum())(x)
        return ((curvature + kit.xp.sin(x)) ** 2).mean() + (network(kit.xp, layers, x[:1]) ** 2).sum()

    return f, dense_layers(1, 32, 32, 1), np.linspace(0, 3, 100)[:, None]


def tanh_chain(kit):
    return lambda x: kit.scan(lambda y, _: kit.xp.tanh(1.01 * y + 0.1), x[0], 1000), np.array([0.3])


def heat_equation(kit):
    def f(rate, u):
        def step(u, _):
            inner = u[1:-1] + rate[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
            return kit.xp.concatenate([u[:1], inner, u[-1:]])

        return (kit.scan(step, u, 200) ** 2).sum()

    return f, np.full(100, 0.2), normal(100)


def oscillators(kit):
    def f(speeds, angles):
        def step(a, _):
            return a + 0.05 * (speeds + kit.xp.sin(a[None] - a[:, None]).mean(1))

        return kit.xp.cos(kit.scan(step, angles, 100)).sum()

    return f, normal(20), 3 * normal(20)[::-1].copy()


def volatility(kit):
    def f(p, returns):
        def step(state, r):
            variance, cost = state
            return p[0] + p[1] * r * r + p[2] * variance, cost + kit.xp.log(variance) + r * r / variance

        return kit.scan(step, (p[0], 0.0), returns)[1]

    return f, np.array([0.1, 0.1, 0.8]), normal(1000)


def hidden_markov(kit):
    def f(p, data):
        moves = p["moves"] - kit.logsumexp(p["moves"], 1)[:, None]

        def step(logs, seen):
            return kit.logsumexp(logs[:, None] + moves, 0) - (seen - p["means"]) ** 2

        return kit.logsumexp(kit.scan(step, 0 * p["means"], data), 0)

    return f, {"moves": normal(5, 5), "means": normal(5)}, normal(200)


def softmax_regression(kit):
    rows = kit.array(np.arange(256))

    def f(p, x, labels):
        logits = x @ p["weight"] + p["bias"]
        return (kit.logsumexp(logits, 1) - logits[rows, labels]).mean()

    return f, {"weight": normal(30, 10, scale=0.1), "bias": normal(10)}, normal(256, 30), np.arange(256) % 10


def filled_series(kit):
    def f(p, shocks):
        return (
            kit.fill(lambda last, shock: p[0] * last + p[1] * kit.xp.cos(last) + shock, p[2], shocks) ** 2
        ).sum()

    return f, np.array([0.5, 0.3, 0.1]), normal(300)


def springs(kit):
    first, second = kit.array(np.arange(200) % 50), kit.array((np.arange(200) * 7 + 1) % 50)

    def f(x):
        return ((kit.xp.linalg.norm(x[first] - x[second], axis=1) - 1) ** 2).sum()

    return f, normal(50, 2)


def gaussian_process(kit):
    xp, eye = kit.xp, kit.array(np.eye(12))

    def f(logs, x, y):
        cov = xp.exp(logs[0] - (x[:, None] - x) ** 2 * xp.exp(logs[1])) + xp.exp(logs[2]) * eye
        return y @ xp.linalg.solve(cov, y) / 2 + xp.log(xp.diag(xp.linalg.cholesky(cov))).sum()

    return f, np.array([0.0, 0.0, -2.0]), normal(12), np.sin(normal(12))


def neural_ode(kit):
    def f(layers, y):
        return (kit.scan(lambda y, _: rk4(lambda y: network(kit.xp, layers, y), y, 0.05), y, 20) ** 2).sum()

    return f, dense_layers(2, 32, 2), normal(16, 2)


def epidemic(kit):
    def f(p, cases):
        def step(state, seen):
            well, ill, cost = state
            new = p[0] * well * ill
            return well - 0.1 * new, ill + 0.1 * (new - p[1] * ill), cost + (ill - seen) ** 2

        return kit.scan(step, (1 - p[2], p[2], 0.0), cases)[2]

    return f, np.array([0.4, 0.1, 0.01]), normal(500, scale=0.1)


def van_der_pol(kit):
    def f(p):
        def step(state, _):
            x, v = state
            return x + 0.01 * v, v + 0.01 * (p[2] * (1 - x * x) * v - x)

        return kit.scan(step, (p[0], p[1]), 1000)[0] ** 2

    return f, np.array([1.0, 0.0, 1.5])


def local_level(kit):
    def f(p, data):
        def step(state, seen):
            level, variance, cost = state
            spread, error = variance + p[0] + p[1], seen - level
            gain = (variance + p[0]) / spread
            return level + gain * error, gain * p[1], cost + kit.xp.log(spread) + error**2 / spread

        return kit.scan(step, (0 * p[0], p[1], 0.0), data)[2]

    return f, np.array([0.1, 1.0]), normal(300)


def spring_chain(kit):
    def f(stiffness, x):
        def step(state, _):
            x, v = state
            v = v - 0.05 * (stiffness * x + 0.1 * x**3)
            return x + 0.05 * v, v

        return (kit.scan(step, (x, 0 * x), 300)[0] ** 2).sum()

    return f, 1 + normal(10) ** 2, normal(10)
