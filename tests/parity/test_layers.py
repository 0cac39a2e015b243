"""Each layer's outputs, gradients and buffers against PyTorch's, in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.examples import resnet18
from autograd_lite.nn import functional as F
from autograd_lite.transforms.trees import leaves, tree_map

from ..layer_specs import SPECS, Spec, build

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:enable_nested_tensor")


def to_torch(item):
    return torch.tensor(item) if isinstance(item, np.ndarray) else item


def close(ours, theirs, tolerance=1e-9):
    ours, theirs = ours.numpy() if isinstance(ours, ag.Tensor) else ours, theirs.detach().numpy()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def torch_keywords(keywords):
    return {"dim" if key == "axis" else key: to_torch(item) for key, item in keywords.items()}


def compare(spec):
    ours, theirs = build(spec, nn).astype(np.float64), build(spec, torch.nn, torch_keywords).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    random = np.random.default_rng(0)
    for name, tensor in [*ours.named_parameters(), *ours.named_buffers()]:
        if tensor.ndim:
            tensor.data += (
                random.uniform(0, 0.5, tensor.shape)
                / np.sqrt(tensor.size)
                * (name != "weight" or "Loss" not in spec.layer)
            )
    theirs.load_state_dict(tree_map(to_torch, ours.state_dict()))

    our_inputs = tree_map(lambda x: ag.Tensor(x, requires_grad=True), spec.inputs)
    their_inputs = tree_map(lambda x: torch.tensor(x, requires_grad=True), spec.inputs)
    for _ in range(2):  # the second call sees the updated buffers
        our_outputs = leaves(ours(*our_inputs, **spec.extras))
        their_outputs = leaves(theirs(*their_inputs, **tree_map(to_torch, spec.extras)))
    for a, b in zip(our_outputs, their_outputs, strict=True):
        close(a, b)
    our_outputs, their_outputs = (
        [out for out in outputs if out.requires_grad] for outputs in (our_outputs, their_outputs)
    )
    seeds = [np.array(random.normal(size=out.shape)) for out in our_outputs]
    sum((out * seed).sum() for out, seed in zip(our_outputs, seeds)).backward()
    torch.autograd.backward(their_outputs, list(map(to_torch, seeds)))
    for a, b in zip(
        [*leaves(our_inputs), *ours.parameters()], [*leaves(their_inputs), *theirs.parameters()], strict=True
    ):
        close(a.grad, b.grad, 1e-7 if spec.layer == "Hardsigmoid" else 1e-9)  # PyTorch's 1 / 6 is a float32
    for name, value in ours.state_dict().items():
        close(value, theirs.state_dict()[name])


@pytest.mark.parametrize("layer", SPECS)
@given(data=st.data())
def test_random_layer(layer, data):
    compare(data.draw(SPECS[layer]))


def test_every_layer_has_a_spec():
    layers = {name for name in nn.__all__ if name[0].isupper()}
    others = ("Module", "Sequential", "Parameter", "Dropout")
    assert {name for name in layers if not name.startswith(others)} == set(SPECS)


def conv(inputs, outputs, kernel, **more):
    return {"in_channels": inputs, "out_channels": outputs, "kernel_size": kernel, **more}


@pytest.mark.parametrize(
    ("layer", "options", "shape"),
    [
        ("Conv2d", conv(8, 12, 3, padding=1), (33, 8, 21, 19)),
        ("Conv2d", conv(3, 20, 5, stride=2, padding=2), (70, 3, 33, 35)),
        ("Conv2d", conv(40, 8, 3), (90, 40, 5, 20)),
        ("Conv2d", conv(24, 24, 3, groups=24, stride=2, padding=1), (31, 24, 25, 25)),
        ("Conv2d", conv(24, 24, 3, groups=24, padding=1), (31, 24, 25, 25)),
        ("Conv2d", conv(64, 96, 3, padding=1), (1, 64, 30, 30)),
        ("Conv2d", conv(32, 48, 1), (20, 32, 17, 17)),
        ("Conv1d", conv(12, 40, 7, dilation=2, padding="same"), (25, 12, 500)),
        ("ConvTranspose2d", conv(16, 6, 4, stride=2, padding=1), (30, 16, 14, 14)),
        ("MaxPool2d", {"kernel_size": 2}, (30, 17, 28, 28)),
        ("MaxPool2d", {"kernel_size": 3, "stride": 2, "padding": 1}, (30, 17, 27, 28)),
        ("AvgPool2d", {"kernel_size": 3, "stride": 2, "ceil_mode": True}, (30, 17, 28, 28)),
        ("BatchNorm2d", {"num_features": 17}, (30, 17, 28, 28)),
        ("BatchNorm1d", {"num_features": 700}, (600, 700)),
        ("LayerNorm", {"normalized_shape": 96}, (50, 90, 96)),
        ("GroupNorm", {"num_groups": 3, "num_channels": 18}, (30, 18, 28, 28)),
        ("LSTM", {"input_size": 20, "hidden_size": 70, "bidirectional": True}, (40, 33, 20)),
        ("GRU", {"input_size": 20, "hidden_size": 70, "num_layers": 2}, (40, 33, 20)),
        ("Linear", {"in_features": 700, "out_features": 300}, (600, 700)),
        *[(name, {}, (900, 500)) for name in ("ReLU", "GELU", "SiLU", "LeakyReLU", "ELU", "Tanh", "Sigmoid")],
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_layer_large_enough_for_blocks_and_threads(layer, options, shape, order):
    compare(Spec(layer, options, (np.asarray(np.random.default_rng(0).normal(size=shape), order=order),)))


def test_max_pool_gives_ties_to_the_first():
    x = np.random.default_rng(0).integers(2, size=(3, 2, 8, 8)).astype(float)
    compare(Spec("MaxPool2d", {"kernel_size": 2}, (x,)))
    compare(Spec("MaxPool2d", {"kernel_size": 3, "stride": 1, "padding": 1}, (x,)))


@pytest.mark.parametrize(
    "options", [{}, {"is_causal": True}, {"scale": 0.3}, {"attn_mask": np.tri(4, 5, -1, bool)}]
)
def test_scaled_dot_product_attention(options):
    arrays = [np.random.default_rng(n).normal(size=(2, 3, n, 6)) for n in (4, 5, 5)]
    ours = [ag.Tensor(x, requires_grad=True) for x in arrays]
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    a = F.scaled_dot_product_attention(*ours, **options)
    b = torch.nn.functional.scaled_dot_product_attention(*theirs, **tree_map(to_torch, options))
    close(a, b)
    (a * a).sum().backward()
    (b * b).sum().backward()
    for x, y in zip(ours, theirs):
        close(x.grad, y.grad)


def torch_resnet18(weights, x):
    T = torch.nn.functional

    def unit(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        statistics = [weights[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")]
        return T.batch_norm(T.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2), *statistics)

    x = T.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in [f"layer{i}.{j}" for i in range(1, 5) for j in range(2)]:
        halves = f"{block}.downsample.0.weight" in weights
        y = unit(
            unit(x, f"{block}.conv1", f"{block}.bn1", 1 + halves).relu(), f"{block}.conv2", f"{block}.bn2"
        )
        x = (y + (unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x)).relu()
    return T.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def test_pretrained_resnet18_logits():
    weights, model = resnet18.pretrained_weights(), resnet18.ResNet18().eval()
    model.load_state_dict(weights)
    images = np.random.default_rng(0).normal(size=(2, 3, 224, 224)).astype(np.float32)
    expected = torch_resnet18(tree_map(to_torch, weights), torch.tensor(images)).numpy()
    assert np.abs(model(images).numpy() - expected).max() < 1e-4
