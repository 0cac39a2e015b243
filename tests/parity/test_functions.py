"""Functions with no layer of their own, and arguments that the layer specs leave out, against PyTorch."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F

from ..layer_specs import Spec
from .test_layers import close, compare, torch, torch_keywords

IMAGES = (2, 3, 5, 6)
CALLS = [
    *[
        ("pad", [shape], {"pad": pad, "mode": mode})
        for mode in ("constant", "reflect", "replicate", "circular")
        for shape, pad in [(IMAGES, (-1, 2, 3, -2)), ((0, 3, 3), (1, 2)), ((1, 3, 3, 3), (1, 0, 2, 1, 0, 1))]
    ],
    ("pad", [(3, 2)], {"pad": (1, 0, 2, 2), "value": 1.5}),
    *[
        ("interpolate", [IMAGES], {"mode": mode, "antialias": True, **size})
        for mode in ("bilinear", "bicubic", "lanczos")
        for size in [{"size": (2, 9)}, {"scale_factor": (1.7, 0.6)}]
    ],
    *[("interpolate", [(0, 2, 3, 3)], {"size": 4, "mode": mode}) for mode in ("nearest", "bilinear", "area")],
    *[
        ("interpolate", [shape], {"scale_factor": factor, "mode": mode})
        for mode in ("nearest", "bilinear", "bicubic")
        for shape, factor in [((3, 17, 20, 23), 2), ((3, 17, 20, 23), 0.3), ((70, 1, 9, 30), 1.5)]
    ],
    *[
        ("unfold", [shape], {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (0, 1), "stride": (1, 2)})
        for shape in (IMAGES, (3, 5, 6), (0, 1, 5, 5))
    ],
    *[("normalize", [IMAGES], {"p": p, "axis": -1}) for p in (0.5, 1, 2, np.inf)],
    ("normalize", [IMAGES], {"eps": 1.5}),
    ("normalize", [()], {"axis": 0}),
    ("cosine_similarity", [(4, 3), (4, 3)], {}),
    ("cosine_similarity", [(1, 2, 3), (2, 1, 3)], {"axis": -2}),
    ("cosine_similarity", [(2, 3), (4, 1, 3)], {"axis": -1}),
    ("cosine_similarity", [(), ()], {"axis": 0}),
    ("pixel_shuffle", [(2, 1, 4, 2, 3)], {"upscale_factor": 2}),
    ("prelu", [(), ()], {}),
]


@pytest.mark.parametrize(("name", "shapes", "options"), CALLS)
def test_function(name, shapes, options):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape) for shape in shapes]
    ours = [ag.Tensor(x, requires_grad=True) for x in arrays]
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    a, b = (
        getattr(F, name)(*ours, **options),
        getattr(torch.nn.functional, name)(*theirs, **torch_keywords(options)),
    )
    close(a, b)
    a.backward(seed := random.normal(size=a.shape))
    b.backward(torch.tensor(seed))
    for x, y in zip(ours, theirs):
        close(x.grad, y.grad)


@pytest.mark.parametrize("layer", ["ReLU6", "Hardtanh", "Hardswish", "PReLU"])
def test_the_gradient_at_a_kink(layer):
    compare(Spec(layer, {}, (np.array([-3.0, -1, 0, 1, 3, 6]),)))


def test_a_variance_below_eps_keeps_its_gradient():
    compare(Spec("GaussianNLLLoss", {"eps": 0.1}, (np.zeros(2), np.ones(2), np.array([0.0, 0.05]))))


def test_a_transposed_convolution_to_a_given_size():
    settings = {"in_channels": 1, "out_channels": 2, "kernel_size": 3, "stride": (2, 3), "padding": 1}
    compare(Spec("ConvTranspose2d", settings, (np.ones((1, 1, 3, 3)),), {"output_size": (1, 2, 6, 8)}))


def test_a_causal_transformer_needs_no_mask():
    model, x = nn.Transformer(4, 2, 1, 1, 8).eval(), np.random.default_rng(0).normal(size=(3, 2, 4))
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    close(mask, torch.nn.Transformer.generate_square_subsequent_mask(3))
    np.testing.assert_allclose(
        model(x, x, tgt_is_causal=True).data, model(x, x, tgt_mask=mask).data, atol=1e-6
    )


def test_a_state_in_bfloat16_loads():
    ours, theirs = nn.Linear(3, 2), torch.nn.Linear(3, 2).bfloat16()
    ours.load_state_dict(theirs.state_dict())
    close(ours.weight, theirs.weight.float(), 0)
