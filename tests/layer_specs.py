"""Random layers with fitting inputs, written so that PyTorch can build the same ones."""

from typing import NamedTuple

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st


class Spec(NamedTuple):
    layer: str
    settings: dict
    inputs: tuple  # float64 arrays, or tuples of them, which get gradients
    extras: dict = {}  # noqa: RUF012  keyword arguments of the call, which get none
    training: bool = True


SPECS = {}


def spec(*layers):
    def register(function):
        for layer in layers:

            def build(draw, layer=layer):
                return function(Draw(draw), layer)

            SPECS[layer] = st.composite(build)()

    return register


class Draw:
    def __init__(self, draw):
        self.draw = draw
        self.random = np.random.default_rng(draw(st.integers(0, 2**32)))

    def int(self, low, high):
        return self.draw(st.integers(low, high))

    def ints(self, count, low, high):
        return tuple(self.int(low, high) for _ in range(count))

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def flag(self):
        return self.draw(st.booleans())

    def batch(self):
        return self.pick((2,), (3,), (1,), ())

    def array(self, *shape):
        return self.random.normal(size=shape)

    def fractions(self, *shape):
        return self.random.uniform(0.1, 0.9, shape)

    def reduction(self):
        return {"reduction": self.pick("mean", "sum", "none")}


@spec("Linear")
def _(d, layer):
    inputs, outputs = d.ints(2, 1, 4)
    settings = {"in_features": inputs, "out_features": outputs, "bias": d.flag()}
    x = d.array(*d.ints(d.int(0, 2), 1, 3), inputs)
    return Spec(layer, settings, (np.asfortranarray(x) if d.flag() else x,))


@spec("Conv1d", "Conv2d", "ConvTranspose2d")
def _(d, layer):
    axes, groups = int(layer[-2]), d.int(1, 2)
    kernel, stride, dilation = d.ints(axes, 1, 3), d.ints(axes, 1, 3), d.ints(axes, 1, 2)
    settings = {"in_channels": groups * d.int(1, 2), "out_channels": groups * d.int(1, 3), "groups": groups}
    settings |= {"kernel_size": kernel, "stride": stride, "dilation": dilation, "bias": d.flag()}
    settings["padding"] = d.ints(axes, 0, 3)
    size = [step * (k - 1) + 1 + d.int(0, 3) for k, step in zip(kernel, dilation)]
    if layer == "ConvTranspose2d":
        settings |= {"output_padding": tuple(d.int(0, s - 1) for s in stride), "padding": d.ints(2, 0, 1)}
        size = d.ints(2, 3, 4)
    elif d.flag():
        settings |= {"padding": d.pick("same", "valid", 0), "stride": 1}
        settings["padding_mode"] = d.pick("zeros", "zeros", "reflect", "replicate", "circular")
    return Spec(layer, settings, (d.array(*d.batch(), settings["in_channels"], *size),))


@spec("MaxPool1d", "MaxPool2d", "AvgPool1d", "AvgPool2d")
def _(d, layer):
    axes = int(layer[-2])
    kernel = d.ints(axes, 1, 3)
    settings = {"kernel_size": kernel, "stride": d.pick(None, d.ints(axes, 1, 3)), "ceil_mode": d.flag()}
    settings["padding"] = tuple(d.int(0, k // 2) for k in kernel)
    settings |= {"dilation": d.int(1, 2)} if "Max" in layer else {"count_include_pad": d.flag()}
    size = [settings.get("dilation", 1) * (k - 1) + 1 + d.int(0, 4) for k in kernel]
    shape = (*d.batch(), d.int(1, 2), *size)
    return Spec(layer, settings, (d.random.permutation(np.prod(shape)).reshape(shape) / 10,))


@spec("AdaptiveAvgPool2d")
def _(d, layer):
    size = d.pick(1, 2, (None, 2), d.ints(2, 1, 5))
    return Spec(layer, {"output_size": size}, (d.array(*d.batch(), 2, *d.ints(2, 1, 6)),))


@spec("BatchNorm1d", "BatchNorm2d")
def _(d, layer):
    channels, axes = d.int(1, 3), 2 if layer == "BatchNorm2d" else d.int(0, 1)
    settings = {
        "num_features": channels,
        "affine": d.flag(),
        "track_running_stats": d.pick(True, True, False),
    }
    settings |= {"momentum": d.pick(0.1, 0.7, None), "eps": d.pick(1e-5, 0.1)}
    x = d.array(d.int(3, 4), channels, *d.ints(axes, 1, 3)) + d.pick(0, 30)
    return Spec(layer, settings, (x,), training=d.flag())


@spec("LayerNorm")
def _(d, layer):
    shape = (*d.ints(d.int(0, 1), 1, 2), d.int(3, 5))
    settings = {"normalized_shape": shape, "elementwise_affine": d.flag(), "bias": d.flag()}
    return Spec(layer, settings, (d.array(*d.ints(d.int(0, 2), 1, 3), *shape) + d.pick(0, 30),))


@spec("GroupNorm")
def _(d, layer):
    groups = d.int(1, 2)
    settings = {"num_groups": groups, "num_channels": groups * d.int(1, 2), "affine": d.flag()}
    return Spec(
        layer, settings, (d.array(d.int(1, 3), settings["num_channels"], *d.ints(d.int(1, 2), 3, 4)),)
    )


@spec("Embedding")
def _(d, layer):
    settings = {"num_embeddings": 5, "embedding_dim": d.int(1, 3), "padding_idx": d.pick(None, 0, -1)}
    return Spec(layer, settings, (), {"input": d.random.integers(5, size=d.ints(d.int(1, 2), 1, 4))})


ACTIVATIONS = {
    "LeakyReLU": {"negative_slope": (0.01, 0.3, 2.0)},
    "ELU": {"alpha": (1.0, 0.4)},
    "GELU": {"approximate": ("none", "tanh")},
    "Softplus": {"beta": (1.0, 2.5), "threshold": (20.0, 0.01)},
    "Softmax": {"axis": (0, 1, -1)},
    "LogSoftmax": {"axis": (0, 1, -1)},
}


@spec("ReLU", "Sigmoid", "Tanh", "SiLU", "Flatten", "Identity", *ACTIVATIONS)
def _(d, layer):
    settings = {name: d.pick(*choices) for name, choices in ACTIVATIONS.get(layer, {}).items()}
    x = d.array(*d.ints(d.int(2, 3), 1, 3)) * 2
    return Spec(layer, settings, (x + 0.1 * np.sign(x),))


@spec("RNN", "LSTM", "GRU", "RNNCell", "LSTMCell", "GRUCell")
def _(d, layer):
    inputs, hidden, batch = d.int(1, 3), d.int(1, 3), d.batch()
    settings = {"input_size": inputs, "hidden_size": hidden, "bias": d.flag()}
    if "RNN" in layer:
        settings["nonlinearity"] = d.pick("tanh", "relu")
    shape, state = (*batch, inputs), (*batch, hidden)
    if "Cell" not in layer:
        settings |= {"num_layers": d.int(1, 2), "batch_first": d.flag(), "bidirectional": d.flag()}
        shape = (*batch, d.int(1, 3), inputs) if settings["batch_first"] else (d.int(1, 3), *shape)
        state = (settings["num_layers"] * (1 + settings["bidirectional"]), *state)
    initial = (d.array(*state), d.array(*state)) if "LSTM" in layer else d.array(*state)
    given = d.flag() or settings.get("nonlinearity") == "relu"  # a state of zeros would sit on the kink
    assume(settings.get("nonlinearity") != "relu" or settings["bias"])
    return Spec(layer, settings, (d.array(*shape), initial) if given else (d.array(*shape),))


@spec("MultiheadAttention")
def _(d, layer):
    heads, batch, length, keys = d.int(1, 2), d.batch(), d.int(1, 3), d.int(2, 3)
    width = heads * d.int(1, 2)
    settings = {"embed_dim": width, "num_heads": heads, "bias": d.flag(), "batch_first": d.flag()}
    settings |= {"kdim": 3, "vdim": 1} if d.flag() else {}
    inputs = [
        d.array(*((*batch, count) if settings["batch_first"] else (count, *batch)), settings.get(name, width))
        for name, count in [("embed_dim", length), ("kdim", keys), ("vdim", keys)]
    ]
    boolean = d.flag()

    def mask(*shape):
        return (d.array(*shape) > 0) & (np.arange(keys) > 0) if boolean else d.array(*shape)

    extras = {"average_attn_weights": d.flag(), "need_weights": d.flag()}
    if d.flag():
        extras["attn_mask"] = mask(*d.pick((), (heads * np.prod(batch, dtype=int),)), length, keys)
    if d.flag():
        extras["key_padding_mask"] = mask(*batch, keys)
    return Spec(layer, settings, tuple(inputs), extras)


@spec("MSELoss", "L1Loss", "HuberLoss", "KLDivLoss", "BCELoss", "BCEWithLogitsLoss")
def _(d, layer):
    shape, settings = d.ints(d.int(1, 2), 1, 3), d.reduction()
    if "BCE" in layer and d.flag():
        settings["weight"] = d.fractions(shape[-1])
    if layer == "BCEWithLogitsLoss" and d.flag():
        settings["pos_weight"] = d.fractions(shape[-1]) * 3
    if layer == "HuberLoss":
        settings["delta"] = d.pick(1.0, 0.3)
    if layer == "KLDivLoss":
        settings |= {"log_target": d.flag(), "reduction": d.pick("batchmean", "sum", "none")}
    return Spec(
        layer, settings, ((d.fractions if layer == "BCELoss" else d.array)(*shape), d.fractions(*shape))
    )


@spec("NLLLoss", "CrossEntropyLoss")
def _(d, layer):
    classes, batch, settings = d.int(2, 4), d.batch(), d.reduction()
    rest = d.ints(d.int(0, 2), 1, 2) if batch else ()
    x = d.array(*batch, classes, *rest)
    if d.flag():
        settings["weight"] = d.fractions(classes)
    if layer == "CrossEntropyLoss":
        settings["label_smoothing"] = d.pick(0.0, 0.0, 0.2)
        if d.flag():
            return Spec(layer, settings, (x, d.fractions(*x.shape)))
    settings["ignore_index"] = d.pick(-100, 0)
    labels = np.array(d.random.choice([*range(classes), settings["ignore_index"]], (*batch, *rest)))
    labels.flat[0] = 1
    return Spec(layer, settings, (x,), {"target": labels})
