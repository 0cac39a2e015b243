"""The same training step in JAX, HIPS autograd and MyGrad, for the plain stacks that they can express."""

import importlib

import numpy as np


def jax_layers():
    import jax

    def pool(x, layer):
        window, stride = (1, 1, *[layer.kernel_size] * 2), (1, 1, *[layer.stride] * 2)
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, stride, "VALID")

    def conv(x, layer, w):
        return jax.lax.conv_general_dilated(x, w, layer.stride, [(p, p) for p in layer.padding])

    return {"MaxPool2d": pool, "Conv2d": conv}


def mygrad_layers():
    from mygrad.nnet import conv_nd, max_pool

    return {
        "MaxPool2d": lambda x, layer: max_pool(x, (layer.kernel_size,) * 2, layer.stride),
        "Conv2d": lambda x, layer, w: conv_nd(x, w, stride=layer.stride, padding=layer.padding),
    }


def training_step(library, row):
    from autograd_lite import nn

    model, (x, y) = row.network(nn).astype(row.dtype), row.data()
    xp = importlib.import_module({"jax.jit": "jax.numpy", "autograd": "autograd.numpy"}.get(library, library))
    layers = {"jax.jit": jax_layers, "mygrad": mygrad_layers, "autograd": dict}[library]() | {
        "Linear": lambda x, layer, w: xp.matmul(x, w.T),
        "ReLU": lambda x, layer: xp.maximum(x, 0),
        "Tanh": lambda x, layer: xp.tanh(x),
        "Flatten": lambda x, layer: x.reshape(len(y), -1),
    }
    plain = isinstance(model, nn.Sequential) and all(type(layer).__name__ in layers for layer in model)
    if row.inference or row.target != "class" or not plain:
        return None

    def loss(params, x, targets):
        remaining = iter(params)
        for layer in model:
            if hasattr(layer, "weight"):
                x = layers[type(layer).__name__](x, layer, next(remaining))
                x = x + next(remaining).reshape(-1, *[1] * (x.ndim - 2))
            else:
                x = layers[type(layer).__name__](x, layer)
        x = x - xp.max(x, axis=1, keepdims=True)
        return xp.mean(xp.log(xp.sum(xp.exp(x), axis=1)) - xp.sum(x * targets, axis=1))

    def mygrad_gradient(params, *batch):
        tensors = [xp.tensor(p, copy=False) for p in params]
        loss(tensors, *batch).backward()
        return [t.grad for t in tensors]

    gradient = (
        mygrad_gradient if library == "mygrad" else importlib.import_module(library.split(".")[0]).grad(loss)
    )

    def update(w, m, v, g):
        if row.optimizer == "SGD with momentum":
            return w - 1e-4 * (m := 0.9 * m + g), m, v
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return w - 1e-4 * m / (v**0.5 + 1e-8), m, v

    def advance(state, *batch):
        return [update(*entry, g) for entry, g in zip(state, gradient([entry[0] for entry in state], *batch))]

    state, finish = [(p.numpy(), 0 * p.numpy(), 0 * p.numpy()) for p in model.parameters()], list
    if library == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", row.dtype == "float64")
        advance, finish = jax.jit(advance), jax.block_until_ready

    def step():
        state[:] = finish(advance(state, x, np.eye(10, dtype=row.dtype)[y]))

    try:
        step()
    except ValueError:  # MyGrad refuses windows that do not tile their input
        return None
    return step
