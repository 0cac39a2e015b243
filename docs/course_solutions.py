"""The engine that course.ipynb builds. Each section solves one of its exercises."""

import numpy as np


# %% 1. Scalars
class Value:
    """`data`, and for each operand that it came from, a pair (operand, rule)."""

    def __init__(self, data, *parents):
        self.data = np.asarray(data, float)
        self.parents = parents


def add(a, b):
    return Value(a.data + b.data, (a, lambda g: g), (b, lambda g: g))


def subtract(a, b):
    return Value(a.data - b.data, (a, lambda g: g), (b, lambda g: -g))


def multiply(a, b):
    return Value(a.data * b.data, (a, lambda g: g * b.data), (b, lambda g: g * a.data))


def exp(x):
    out = np.exp(x.data)
    return Value(out, (x, lambda g: g * out))


def log(x):
    return Value(np.log(x.data), (x, lambda g: g / x.data))


def tanh(x):
    out = np.tanh(x.data)
    return Value(out, (x, lambda g: g * (1 - out**2)))


Value.__add__, Value.__sub__, Value.__mul__ = add, subtract, multiply


# %% 2. Topological order
def topological_order(result):
    """Every value that `result` came from, once each, and each after its operands. `result` is last."""
    order, seen = [], set()

    def visit(value):
        if value not in seen:
            seen.add(value)
            for operand, _ in value.parents:
                visit(operand)
            order.append(value)

    visit(result)
    return order


def backward(result, g=1.0):
    """A dict from each value to its gradient, given the gradient `g` of `result`."""
    grads = {result: g}
    for value in reversed(topological_order(result)):
        for operand, rule in value.parents:
            grads[operand] = grads.get(operand, 0) + rule(grads[value])
    return grads


# %% 3. Broadcasting
def broadcast(x, shape):
    def rule(g):
        g = g.sum(axis=tuple(range(len(shape) - x.data.ndim)))
        return g.sum(axis=tuple(axis for axis, n in enumerate(x.data.shape) if n == 1), keepdims=True)

    return Value(np.broadcast_to(x.data, shape), (x, rule)) if x.data.shape != shape else x


def total(x, axis=None):
    """The sum along `axis`, or of everything. Each summed axis stays, with length 1."""
    return Value(x.data.sum(axis, keepdims=True), (x, lambda g: np.broadcast_to(g, x.data.shape)))


def broadcasting(op):
    def operator(a, b):
        shape = np.broadcast_shapes(a.data.shape, b.data.shape)
        return op(broadcast(a, shape), broadcast(b, shape))

    return operator


Value.__add__, Value.__sub__, Value.__mul__ = map(broadcasting, [add, subtract, multiply])

# %% 4a. The matrix product, by hand
gradient_of_a = [[3, 5, 1], [2, 2, 10]]
gradient_of_b = [[9, 7], [12, 8], [15, 9]]


# %% 4b. The matrix product, as a rule
def matmul(a, b):
    return Value(a.data @ b.data, (a, lambda g: g @ b.data.T), (b, lambda g: a.data.T @ g))


Value.__matmul__ = matmul


# %% 5. Dual numbers
class Dual:
    """data + tangent * ε, where ε² = 0."""

    def __init__(self, data, tangent):
        self.data, self.tangent = data, tangent

    def __add__(self, other):
        return Dual(self.data + other.data, self.tangent + other.tangent)

    def __mul__(self, other):
        return Dual(self.data * other.data, self.tangent * other.data + self.data * other.tangent)

    def tanh(self):
        out = np.tanh(self.data)
        return Dual(out, self.tangent * (1 - out**2))


def forward_gradient(f, *numbers):
    """The derivative of `f` for each of its arguments."""
    return tuple(f(*map(Dual, numbers, direction)).tangent for direction in np.eye(len(numbers)))


# %% 6. A small network
def network(x, w1, b1, w2, b2):
    return tanh(x @ w1 + b1) @ w2 + b2


def cross_entropy(scores, targets):
    """The mean over the rows. Each row of `targets` is 1 at the right class and 0 elsewhere."""
    scores = scores - Value(scores.data.max(axis=1, keepdims=True))
    log_probabilities = scores - log(total(exp(scores), axis=1))
    return total(targets * log_probabilities) * Value(-1 / len(scores.data))


def descend(parameters, loss, rate):
    """New parameters, one step downhill."""
    grads = backward(loss)
    return [Value(p.data - rate * grads[p]) for p in parameters]
