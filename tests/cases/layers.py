"""Every layer, as a function of its inputs and parameters."""

import numpy as np
from hypothesis import strategies as st

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.engine import as_tensor
from autograd_lite.nn import functional as F
from autograd_lite.transforms.trees import leaves, rebuild

from ..layer_specs import SPECS
from . import Example, case


def as_example(f, args):
    """Layers give tensors even for arrays, and a case gives what it was given."""

    def matching(*args):
        out = f(*args)
        return out if any(isinstance(arg, ag.Tensor) for arg in args) else out.numpy()

    return Example(matching, args)


def layer_example(spec):
    settings = {**spec.settings, **({"padding_idx": None} if spec.layer == "Embedding" else {})}
    layer = getattr(nn, spec.layer)(**settings).train(spec.training)
    slots = [(owner, name) for owner in layer.modules() for name, _ in owner.named_parameters(recurse=False)]
    random = np.random.default_rng(0)
    weights = [random.normal(size=getattr(owner, name).shape) * 0.7 for owner, name in slots]

    def f(*args):
        for (owner, name), value in zip(slots, args):
            vars(owner)[name] = as_tensor(value)
        outputs = leaves(layer(*rebuild(spec.inputs, map(as_tensor, args[len(slots) :])), **spec.extras))
        return outputs[0] if len(outputs) == 1 else np.concatenate([out.ravel() for out in outputs])

    return as_example(f, (*weights, *leaves(spec.inputs)))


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
