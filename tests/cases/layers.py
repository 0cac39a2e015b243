"""Every layer, as a function of its inputs and parameters."""

import numpy as np
from hypothesis import strategies as st

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.core import as_tensor
from autograd_lite.nn import functional as F
from autograd_lite.transforms.trees import leaves, rebuild

from ..layer_specs import SPECS, build
from . import Example, case


def as_example(f, args):
    """Layers give tensors even for arrays, and a case gives what it was given."""

    def matching(*args):
        out = f(*args)
        return out if any(isinstance(arg, ag.Tensor) for arg in args) else out.numpy()

    return Example(matching, args)


def layer_example(spec):
    settings = {**spec.settings, **({"padding_idx": None} if spec.layer == "Embedding" else {})}
    layer, random = build(spec._replace(settings=settings), nn), np.random.default_rng(0)
    weights = {name: random.normal(size=p.shape) * 0.7 for name, p in layer.named_parameters()}
    # A transformer has many weights, and those of its parts vary in their own cases.
    varied = list(weights)[:: 9 if "Transformer" in spec.layer else 1]

    def f(*args):
        given = {name: value.astype(args[0].dtype) for name, value in weights.items()} | dict(
            zip(varied, args)
        )
        inputs = rebuild(spec.inputs, map(as_tensor, args[len(varied) :]))
        outputs = leaves(nn.functional_call(layer, given, *inputs, **spec.extras))
        outputs = [out for out in outputs if out.dtype.kind == "f"]
        return outputs[0] if len(outputs) == 1 else np.concatenate([out.ravel() for out in outputs])

    return as_example(f, (*map(weights.get, varied), *leaves(spec.inputs)))


for name, specs in SPECS.items():
    if name != "Identity":
        case(f"nn.{name}")(lambda draw, specs=specs: layer_example(draw(specs)))


@case("nn.Dropout")
def _(draw):
    p, seed = draw(st.sampled_from([0.2, 0.5])), draw(st.integers(0, 99))

    def f(x):
        ag.manual_seed(seed)
        return F.dropout(x, p)

    return as_example(f, (np.random.default_rng(seed).normal(size=(3, draw(st.integers(2, 4)))),))


FUNCTIONS = {
    "dropout2d": lambda x: ag.manual_seed(1) or F.dropout2d(x),
    "interpolate with antialias": lambda x: F.interpolate(x, (2, 5), mode="bicubic", antialias=True),
    "pad": lambda x: F.pad(F.pad(x, (2, -1), "reflect"), (0, 1, -1, 1), value=2),
    "unfold": lambda x: F.unfold(x, 2, padding=(0, 1), stride=(1, 2)),
    "normalize": lambda x: F.normalize(x, p=3, axis=-1),
    "cosine_similarity": lambda x: F.cosine_similarity(x[0], x[1, :1], axis=-1),
}
for name, f in FUNCTIONS.items():
    case(f"nn.{name}")(
        lambda draw, f=f: as_example(
            f, (np.random.default_rng(draw(st.integers(0, 99))).normal(size=(2, 2, 3, 3)),)
        )
    )


@case("nn.attention")
def _(draw):
    random, causal = np.random.default_rng(draw(st.integers(0, 99))), draw(st.booleans())
    shapes = [(2, 3, 2), draw(st.sampled_from([(2, 4, 2), (4, 2)])), (1, 4, 3), (3, 4)]
    return as_example(
        lambda *args: F.scaled_dot_product_attention(*args, is_causal=causal),
        tuple(random.normal(size=shape) for shape in shapes),
    )


@case("nn.batch_norm of given statistics")
def _(draw):
    random = np.random.default_rng(draw(st.integers(0, 99)))
    return as_example(F.batch_norm, (random.normal(size=(2, 3, 2)), *random.uniform(0.5, 2, (4, 3))))


@case("nn.embedding at indices that came as floats")
def _(draw):
    table = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(3, 2))
    return as_example(lambda table: F.embedding([[2.0, 0.0], [2.0, 2.0]], table), (table,))
