"""What padding and masks keep apart, and the sequences that are refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F
from autograd_lite.nn.utils import rnn


def test_a_packed_batch_gives_what_each_sequence_gives_alone():
    layer = nn.LSTM(2, 3, 2, bidirectional=True, dtype=np.float64)
    parts = [np.random.default_rng(i).normal(size=(n, 2)) for i, n in enumerate([2, 5, 2, 1])]
    padded = rnn.pad_sequence(parts, padding_value=np.nan)
    out, (h, c) = layer(rnn.pack_padded_sequence(padded, [2, 5, 2, 1], enforce_sorted=False))
    for i, found in enumerate(rnn.unpack_sequence(out)):
        alone, last = layer(parts[i])
        for a, b in zip([found, h[:, i], c[:, i]], [alone, *last]):
            assert_allclose(a.numpy(), b.numpy(), atol=1e-12)


def test_gradients_through_packing():
    layer = nn.GRU(2, 2, bidirectional=True, dtype=np.float64)

    def f(a, b):
        return rnn.pad_packed_sequence(layer(rnn.pack_sequence([a, b], enforce_sorted=False))[0])[0]

    random = np.random.default_rng(0)
    assert ag.gradcheck(f, random.normal(size=(1, 2)), random.normal(size=(3, 2)))


def test_lists_of_tokens_are_padded_as_integers():
    padded = rnn.pad_sequence([[4, 5], [], [6]], batch_first=True)
    assert_array_equal(padded.numpy(), np.array([[4, 5], [0, 0], [6, 0]]), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: rnn.pack_padded_sequence(x, [1, 3]), "enforce_sorted=False"),
        (lambda x: rnn.pack_padded_sequence(x, [4, 1]), "padded length 3"),
        (lambda x: rnn.pack_padded_sequence(x, [3, 0]), "from 1 to"),
        (lambda x: rnn.pack_padded_sequence(x, [2, 2, 1]), "batch_first"),
        (lambda x: rnn.pad_packed_sequence(rnn.pack_sequence(x), total_length=1), "longest length, 2"),
        (lambda x: rnn.pad_packed_sequence(x), "needs a PackedSequence"),
        (lambda x: rnn.pad_sequence([x, x[0]]), "only in their first axis"),
        (lambda x: rnn.pad_sequence([]), "at least one"),
        (lambda x: nn.GRU(4, 2)(rnn.PackedSequence(x[:, 0], [1, 2])), "never grow"),
        (lambda x: nn.GRU(4, 2)(rnn.PackedSequence(x[:, 0], [2, 2])), "3 rows"),
        (lambda x: nn.GRU(4, 2)(rnn.PackedSequence(x[:, 0], [2, 1], [0, 0])), "once"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((3, 2, 4)))


@pytest.mark.parametrize("length", [4, 70])
@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", [1, 2], ids=["key", "value"])
@pytest.mark.parametrize("mask", ["causal", "boolean", "additive"])
def test_junk_reaches_only_the_queries_that_attend_to_it(length, junk, where, mask):
    clean = np.random.default_rng(0).normal(size=(3, 2, length, 8))
    dirty, allowed = clean.copy(), np.tri(length, dtype=bool)
    dirty[where, :, -1] = junk
    masks = {"causal": None, "boolean": allowed, "additive": np.where(allowed, 0, -np.inf)}

    def run(arrays):
        q, k, v = (ag.Tensor(array, requires_grad=True) for array in arrays)
        out = F.scaled_dot_product_attention(q, k, v, masks[mask], is_causal=mask == "causal")
        whole = ag.gradients(out.sum(), [q])[0]
        out = F.scaled_dot_product_attention(q, k, v, masks[mask], is_causal=mask == "causal")
        earlier = ag.gradients((out[:, :-1] ** 2).sum(), [q, k, v])
        return out.numpy(), [item.numpy() for item in [out[:, :-1], whole[:, :-1], *earlier]]

    with np.errstate(invalid="ignore"):
        (out, found), (_, expected) = run(dirty), run(clean)
    assert not np.isfinite(out[:, -1]).any()
    for a, b in zip(found, expected):
        assert_allclose(a, b, atol=1e-12)
