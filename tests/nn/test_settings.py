"""Constructors: bad settings, PyTorch's habits, and resetting."""

import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F

from ..layer_specs import SPECS, build

NAN = float("nan")
BAD = {
    "eps layer_norm_eps": [-1, NAN, "1e-5"],
    "momentum dropout label_smoothing": [-0.1, 1.5, NAN],
    "in_features out_features num_embeddings embedding_dim num_layers": [-1, 2.5, None],
    "in_channels num_features num_channels num_groups groups nhead num_heads hidden_size": [0, 2.5],
    "kernel_size dilation normalized_shape output_size upscale_factor": [-1, (2, -1), ()],
    "stride padding output_padding": [-1, (1, 1, 1, 1)],
    "negative_slope alpha delta beta min_val": [NAN, True],
    "bias affine inplace batch_first ceil_mode": [0.2, "False"],
    "reduction mode padding_mode approximate activation nonlinearity": ["avg"],
    "dtype": [int, "nothing"],
}


@pytest.mark.parametrize("layer", sorted(SPECS.keys() - {"Identity"}))
@settings(max_examples=1)
@given(data=st.data())
def test_constructor(layer, data):
    spec = data.draw(SPECS[layer])
    taken = inspect.signature(getattr(nn, layer).__init__).parameters
    for names, values in BAD.items():
        for name, value in [(name, value) for name in names.split() if name in taken for value in values]:
            with pytest.raises(ValueError, match=name):
                build(spec._replace(settings=spec.settings | {name: value}), nn)

    ag.manual_seed(0)
    model = build(spec, nn)
    fresh = pickle.loads(pickle.dumps(model)).state_dict()
    if fresh and "Loss" not in layer and "Transformer" not in layer:
        model.load_state_dict({name: value + 1 for name, value in fresh.items()})
        ag.manual_seed(0)
        model.reset_parameters()
        np.testing.assert_equal(model.state_dict(), fresh)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Dropout(1.5), "Dropout's p must be a number between 0 and 1"),
        (lambda: nn.Dropout2d(True), "between 0 and 1, not True"),
        (lambda: nn.Embedding(3, 2, padding_idx=3), "padding_idx=3"),
        (lambda: nn.Softplus(beta=0), "other than 0"),
        (lambda: nn.Hardtanh(1, -1), "at most max_val"),
        (lambda: nn.AvgPool1d(2, padding=2), "half"),
        (lambda: nn.ConvTranspose1d(1, 1, 3, output_padding=1), "less than the stride"),
        (lambda: nn.Upsample(), "either size or scale_factor"),
        (lambda: nn.Upsample(scale_factor=-2), "positive"),
        (lambda: nn.Unflatten(1, (-1, -1)), "one may be -1"),
        (lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer, 2), "a module"),
        (lambda: nn.Linear(1, 1).train("eval"), "True or False"),
        (lambda: F.interpolate(np.ones((1, 4, 4)), 2, mode="bilinear"), r"2 axes.*\(1, 4, 4\)"),
        (lambda: F.interpolate(np.ones((1, 1, 4)), scale_factor=0.1), "at least 1"),
        (lambda: F.pad(np.ones((1, 3)), (3, 0), "reflect"), "too much"),
        (lambda: F.pad(np.ones((2, 3)), ((1, 1), (1, 1))), "np.pad"),
        (lambda: F.unfold(np.ones((1, 1, 2, 2)), 3), "larger"),
        (lambda: F.glu(np.ones(3)), "even"),
        (lambda: F.prelu(np.ones((2, 3)), np.ones(2)), "each channel"),
        (lambda: F.normalize(np.ones(3)), "axis=-1"),
        (lambda: F.dropout2d(np.ones((2, 3))), "use dropout"),
        (lambda: F.gaussian_nll_loss([1.0], [1.0], [-1.0]), "variance"),
        (lambda: F.poisson_nll_loss(np.ones((3, 1)), np.ones(3)), r"\(3, 1\).*\(3,\)"),
        (lambda: nn.ConvTranspose1d(1, 1, 3, 2)(np.ones((1, 2)), output_size=[7]), r"from \[5\] to \[6\]"),
    ],
)
def test_refusal(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Softmax(dim=1), "type axis="),
        (lambda: nn.Unflatten(dim=1, unflattened_size=(1, 2)), "type axis="),
        (lambda: nn.Flatten(start_dim=1), "type start_axis="),
        (lambda: nn.Linear(1, 1, device="cpu"), "leave it out"),
        (lambda: ag.optim.AdamW(nn.Linear(1, 1).parameters(), fused=True), "leave it out"),
        (lambda: nn.MSELoss(size_average=False), "type reduction="),
        (lambda: F.normalize([[1.0]], dim=1), "type axis="),
        (lambda: F.cosine_similarity([1.0], [1.0], dim=0), "type axis="),
        (lambda: F.softmax([1.0], dim=0), "type axis="),
        (lambda: F.log_softmax([1.0], dim=0), "type axis="),
        (lambda: F.logsumexp([1.0], 0, keepdim=True), "type keepdims="),
        (lambda: F.flatten([1.0], end_dim=0), "type end_axis="),
        (lambda: nn.Linear(1, 1).to("cpu"), "astype"),
        (lambda: nn.Linear(1, 1).double(), r"astype\(np.float64\)"),
        (lambda: nn.Sigmoid(1), "argument"),
    ],
)
def test_a_habit_from_pytorch_is_told_what_to_type(call, message):
    with pytest.raises((TypeError, AttributeError), match=message):
        call()


def test_a_subclass_may_use_the_names_of_settings_and_habits_as_it_likes():
    class Mine(nn.Linear):
        def __init__(self, dim, eps):
            super().__init__(dim, dim)
            self.eps, self.double = eps, nn.ReLU()

    assert Mine(dim=2, eps=-1).double([-1.0]).item() == 0


@pytest.mark.parametrize(
    ("layer", "shape", "channels"),
    [
        (nn.Dropout1d, (40, 50, 3), 2000),
        (nn.Dropout1d, (2000, 3), 2000),
        (nn.Dropout2d, (40, 50, 2, 3), 2000),
        (nn.Dropout3d, (2000, 1, 2, 3), 2000),
    ],
)
def test_channel_dropout_drops_whole_channels(layer, shape, channels):
    x = ag.Tensor(np.ones(shape, np.float32), requires_grad=True)
    out = layer(0.2)(x)
    out.sum().backward()
    rows = out.numpy().reshape(channels, -1)
    assert (rows == rows[:, :1]).all() and set(rows.ravel()) == {0, 1.25}
    assert (rows == 0).mean() == pytest.approx(0.2, abs=0.04)
    np.testing.assert_array_equal(x.grad, out.data)
    assert layer().eval()(x) is x
