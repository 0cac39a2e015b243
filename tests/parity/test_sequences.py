"""Padded and packed sequences against PyTorch's, in float64."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn.utils import rnn

torch = pytest.importorskip("torch")
LENGTHS = [3, 6, 1, 4, 2]


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        a = a.numpy() if isinstance(a, ag.Tensor) else a
        np.testing.assert_allclose(a, b.detach().numpy(), atol=1e-10, strict=True)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("dtype", "rest"), [(np.int64, ()), (np.float32, (2, 3))])
def test_pad_sequence(batch_first, side, dtype, rest):
    parts = [np.random.default_rng(n).integers(9, size=(n, *rest)).astype(dtype) for n in [*LENGTHS, 0]]
    expected = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, parts)), batch_first, -1, side)
    assert_same([rnn.pad_sequence(parts, batch_first, -1, side)], [expected])


def test_pack_sequence_and_back():
    parts = [np.random.default_rng(n).normal(size=(n, 2)) for n in LENGTHS]
    theirs = list(map(torch.tensor, parts))
    packed = rnn.pack_sequence(parts, enforce_sorted=False)
    assert_same(packed, torch.nn.utils.rnn.pack_sequence(theirs, enforce_sorted=False))
    assert_same(rnn.unpack_sequence(packed), theirs)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(("batch_first", "is_sorted"), [(False, True), (True, False)])
def test_packed_sequences_through_stacked_layers(kind, bidirectional, batch_first, is_sorted):
    random, lengths = np.random.default_rng(0), sorted(LENGTHS, reverse=True) if is_sorted else LENGTHS
    ours = getattr(nn, kind)(3, 4, 2, bidirectional=bidirectional, dtype=np.float64)
    theirs = getattr(torch.nn, kind)(3, 4, 2, bidirectional=bidirectional).double()
    theirs.load_state_dict({name: torch.tensor(value) for name, value in ours.state_dict().items()})
    x = random.normal(size=(5, 7, 3) if batch_first else (7, 5, 3))
    arrays = [x, *random.normal(size=(1 + (kind == "LSTM"), 2 + 2 * bidirectional, 5, 4))]

    def run(utils, layer, leaf):
        x, *state = inputs = [leaf(array, requires_grad=True) for array in arrays]
        packed = utils.pack_padded_sequence(x, lengths, batch_first, enforce_sorted=is_sorted)
        out, last = layer(packed, tuple(state) if kind == "LSTM" else state[0])
        padded, found_lengths = utils.pad_packed_sequence(out, batch_first, 0.5, total_length=8)
        results = [padded, *(last if kind == "LSTM" else [last])]
        sum(((result + 1) ** 3).sum() for result in results).backward()
        return [*results, found_lengths, *[item.grad for item in [*inputs, *layer.parameters()]]]

    assert_same(run(rnn, ours, ag.Tensor), run(torch.nn.utils.rnn, theirs, torch.tensor))
