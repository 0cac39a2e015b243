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


def build(spec, library, convert=dict):
    """The layer from this `nn`. A setting that is itself a Spec is a layer too."""
    settings = {
        name: build(item, library, convert) if isinstance(item, Spec) else item
        for name, item in spec.settings.items()
    }
    return getattr(library, spec.layer)(**convert(settings)).train(spec.training)


SPECS = {}


def spec(*layers):
    def register(function):
        for layer in layers:

            def strategy(draw, layer=layer):
                return function(Draw(draw), layer)

            SPECS[layer] = st.composite(strategy)()
        return function

    return register


def each_rank(*families):
    return [f"{family}{axes}d" for family in families for axes in (1, 2, 3)]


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


@spec(*each_rank("Conv", "ConvTranspose"))
def _(d, layer):
    axes, groups = int(layer[-2]), d.int(1, 2)
    most = 3 if axes < 3 else 2
    kernel, stride, dilation = d.ints(axes, 1, most), d.ints(axes, 1, most), d.ints(axes, 1, 2)
    settings = {"in_channels": groups * d.int(1, 2), "out_channels": groups * d.int(1, 3), "groups": groups}
    settings |= {"kernel_size": kernel, "stride": stride, "dilation": dilation, "bias": d.flag()}
    settings["padding"] = d.ints(axes, 0, most if axes < 3 else 1)
    size = [step * (k - 1) + 1 + d.int(0, most if axes < 3 else 1) for k, step in zip(kernel, dilation)]
    if "Transpose" in layer:
        settings |= {"output_padding": tuple(d.int(0, s - 1) for s in stride), "padding": d.ints(axes, 0, 1)}
        size = d.ints(axes, 3, most + 1)
    elif d.flag():
        settings |= {"padding": d.pick("same", "valid", 0), "stride": 1}
        settings["padding_mode"] = d.pick("zeros", "zeros", "reflect", "replicate", "circular")
    return Spec(layer, settings, (d.array(*d.batch(), settings["in_channels"], *size),))


@spec(*each_rank("MaxPool", "AvgPool"))
def _(d, layer):
    axes = int(layer[-2])
    kernel = d.ints(axes, 1, 3)
    settings = {"kernel_size": kernel, "stride": d.pick(None, d.ints(axes, 1, 3)), "ceil_mode": d.flag()}
    settings["padding"] = tuple(d.int(0, k // 2) for k in kernel)
    settings |= {"dilation": d.int(1, 2)} if "Max" in layer else {"count_include_pad": d.flag()}
    if "Max" in layer or axes > 1:
        settings |= {"return_indices": d.flag()} if "Max" in layer else {"divisor_override": d.pick(None, 5)}
    size = [settings.get("dilation", 1) * (k - 1) + 1 + d.int(0, 4 if axes < 3 else 1) for k in kernel]
    shape = (*d.batch(), d.int(1, 2), *size)
    return Spec(layer, settings, (d.random.permutation(np.prod(shape)).reshape(shape) / 10,))


@spec(*each_rank("AdaptiveAvgPool", "AdaptiveMaxPool"))
def _(d, layer):
    axes = int(layer[-2])
    size = d.pick(1, 2, d.ints(axes, 1, 6 - axes), (*[None] * (axes - 1), 2))
    settings = {"output_size": size} | ({"return_indices": d.flag()} if "Max" in layer else {})
    shape = (*d.batch(), 2, *d.ints(axes, 1, 7 - axes))
    return Spec(layer, settings, (d.random.permutation(np.prod(shape)).reshape(shape) / 10,))


@spec(*each_rank("BatchNorm", "InstanceNorm"))
def _(d, layer):
    channels, axes = d.int(1, 3), d.int(0, 1) if layer == "BatchNorm1d" else int(layer[-2])
    settings = {
        "num_features": channels,
        "affine": d.flag(),
        "track_running_stats": d.pick(True, True, False),
    }
    settings |= {"momentum": d.pick(0.1, 0.7, None), "eps": d.pick(1e-5, 0.1)}
    if "Batch" in layer:
        x = d.array(d.int(3, 4), channels, *d.ints(axes, 1, 3 if axes < 3 else 2)) + d.pick(0, 30)
    else:
        x = d.array(*d.batch(), channels, *d.ints(axes - 1, 1, 2), d.int(3, 4)) + d.pick(0, 30)
    return Spec(layer, settings, (x,), training=d.flag())


@spec("LayerNorm")
def _(d, layer):
    shape = (*d.ints(d.int(0, 1), 1, 2), d.int(3, 5))
    settings = {"normalized_shape": shape, "elementwise_affine": d.flag(), "bias": d.flag()}
    return Spec(layer, settings, (d.array(*d.ints(d.int(0, 2), 1, 3), *shape) + d.pick(0, 30),))


@spec("RMSNorm")
def _(d, layer):
    shape = (*d.ints(d.int(0, 1), 1, 2), d.int(3, 5))
    settings = {"normalized_shape": shape, "elementwise_affine": d.flag(), "eps": d.pick(None, 0.1)}
    return Spec(layer, settings, (d.array(*d.ints(d.int(0, 2), 1, 3), *shape),))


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
    "Hardtanh": {"min_val": (-1.0, -2.5), "max_val": (1.0, 0.0)},
    "Softmax": {"axis": (0, 1, -1)},
    "LogSoftmax": {"axis": (0, 1, -1)},
}


@spec("ReLU", "ReLU6", "Sigmoid", "Tanh", "SiLU", "SELU", "Mish", "Hardswish", "Hardsigmoid", *ACTIVATIONS)
@spec("Flatten", "Identity")
def _(d, layer):
    settings = {name: d.pick(*choices) for name, choices in ACTIVATIONS.get(layer, {}).items()}
    x = d.array(*d.ints(d.int(2, 3), 1, 3)) * 2
    return Spec(layer, settings, (x + 0.1 * np.sign(x),))


@spec("PReLU")
def _(d, layer):
    x = d.array(*d.ints(d.int(0, 3), 1, 3))
    slopes = x.shape[1] if x.ndim > 1 and d.flag() else 1
    return Spec(layer, {"num_parameters": slopes}, (np.array(x + 0.1 * np.sign(x)),))


@spec("GLU", "Unflatten")
def _(d, layer):
    shape = list(d.ints(d.int(1, 3), 1, 3))
    settings = {"axis": d.int(-len(shape), len(shape) - 1)}
    shape[settings["axis"]] = 6
    if layer == "Unflatten":
        settings["unflattened_size"] = d.pick((2, 3), (-1, 2), (1, -1, 3))
    return Spec(layer, settings, (d.array(*shape),))


@spec("PixelShuffle")
def _(d, layer):
    factor = d.int(1, 3)
    x = d.array(*d.batch(), d.int(1, 2) * factor**2, *d.ints(2, 1, 2))
    return Spec(layer, {"upscale_factor": factor}, (x,))


@spec("Upsample")
def _(d, layer):
    axes = d.int(1, 3)
    smooth = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][axes - 1]
    settings = {"mode": d.pick(*smooth, "nearest", "nearest-exact", "area")}
    if settings["mode"] in smooth:
        settings["align_corners"] = d.pick(None, True)
    if d.flag():
        settings["size"] = d.ints(axes, 1, 7 - axes)
    else:
        settings |= {"scale_factor": d.pick(2, 1.7, 0.6), "recompute_scale_factor": d.pick(None, True)}
    return Spec(layer, settings, (d.array(d.int(1, 2), d.int(1, 2), *d.ints(axes, 2, 6 - axes)),))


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


@spec("TransformerEncoderLayer", "TransformerDecoderLayer", "TransformerEncoder", "TransformerDecoder")
@spec("Transformer")
def _(d, layer):
    batch, lengths, boolean = d.pick((2,), ()), {"src": d.int(2, 3), "tgt": d.int(1, 2)}, d.flag()
    settings = {"d_model": 4, "nhead": d.int(1, 2), "dim_feedforward": 2, "dropout": 0.0, "bias": d.flag()}
    settings |= {"activation": d.pick("gelu", "relu"), "batch_first": d.flag(), "norm_first": d.flag()}
    settings["layer_norm_eps"] = d.pick(0.5, 0.1)
    src, tgt = (
        d.array(*((*batch, n) if settings["batch_first"] else (n, *batch)), 4) for n in lengths.values()
    )
    shapes = {"src": ("src", "src"), "tgt": ("tgt", "tgt"), "memory": ("tgt", "src")}
    kinds = ["src"] * ("Decoder" not in layer) + ["tgt", "memory"] * ("Encoder" not in layer)
    extras = {}
    for kind in kinds:
        queries, keys = (lengths[name] for name in shapes[kind])
        name = "mask" if layer == "TransformerEncoder" else f"{kind}_mask"
        for key, shape in {name: (queries, keys), f"{kind}_key_padding_mask": (*batch, keys)}.items():
            if d.flag():
                extras[key] = (d.array(*shape) > 0) & (np.arange(keys) > 0) if boolean else d.array(*shape)
    if layer == "Transformer":
        settings |= {"num_encoder_layers": 1, "num_decoder_layers": 1}
    elif "Layer" not in layer:
        inner = {f"{layer.removeprefix('Transformer').lower()}_layer": Spec(f"{layer}Layer", settings, ())}
        norm = d.pick(None, Spec("LayerNorm", {"normalized_shape": 4, "eps": 0.1}, ()))
        settings = inner | {"num_layers": d.int(1, 2), "norm": norm}
    inputs = (src,) if "Encoder" in layer else (tgt, src) if "Decoder" in layer else (src, tgt)
    return Spec(layer, settings, inputs, extras)


@spec("GaussianNLLLoss")
def _(d, layer):
    shape = d.ints(d.int(1, 3), 1, 3)
    var = d.fractions(*d.pick(shape, shape[:-1], (*shape[:-1], 1)))
    return Spec(layer, {"full": d.flag(), **d.reduction()}, (d.array(*shape), d.array(*shape), var))


@spec("PoissonNLLLoss")
def _(d, layer):
    shape, settings = d.ints(d.int(1, 2), 1, 3), {"log_input": d.flag(), "full": d.flag(), **d.reduction()}
    return Spec(
        layer, settings, (d.fractions(*shape), d.fractions(*shape) + d.random.integers(3, size=shape))
    )


@spec("MSELoss", "L1Loss", "SmoothL1Loss", "HuberLoss", "KLDivLoss", "BCELoss", "BCEWithLogitsLoss")
def _(d, layer):
    shape, settings = d.ints(d.int(1, 2), 1, 3), d.reduction()
    if "BCE" in layer and d.flag():
        settings["weight"] = d.fractions(shape[-1])
    if layer == "BCEWithLogitsLoss" and d.flag():
        settings["pos_weight"] = d.fractions(shape[-1]) * 3
    if layer == "HuberLoss":
        settings["delta"] = d.pick(1.0, 0.3)
    if layer == "SmoothL1Loss":
        settings["beta"] = d.pick(1.0, 0.3, 0.0)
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
