import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse

import autograd_lite as ag
from autograd_lite import nn


class Squares:
    def __init__(self):
        self.read = []

    def __len__(self):
        return 10

    def __getitem__(self, row):
        self.read.append(row)
        return np.full(2, row), row * row


def test_a_data_set_is_read_when_each_batch_is_due_and_shuffles_as_arrays_do():
    epoch = ag.batches(squares := Squares(), batch_size=4, shuffle=True)
    stream = iter(epoch)
    assert (len(epoch), squares.read) == (3, [])
    first = next(stream)
    assert len(squares.read) == 4
    ag.manual_seed(0)
    rows = np.arange(10)
    assert_equal([first, *stream], list(ag.batches(np.c_[rows, rows], rows**2, batch_size=4, shuffle=True)))


def test_items_of_unequal_length_need_collate():
    words = [np.ones(length) for length in (1, 3, 2)]
    padded = ag.batches(words, batch_size=2, collate=nn.utils.rnn.pad_sequence)
    assert [batch.shape for batch in padded] == [(3, 2), (2, 1)]
    assert list(ag.batches(["a", "bc"], [1, 2], batch_size=2, collate=dict)) == [{"a": 1, "bc": 2}]
    for items in (words, [(word, 0) for word in words]):
        with pytest.raises(ValueError, match="pass collate="):
            list(ag.batches(items, batch_size=2))


@pytest.mark.parametrize("given", [iter([1, 2]), {"x": [1, 2]}, "data.csv", 32, np.float32(1)])
def test_what_has_no_rows(given):
    with pytest.raises(ValueError, match="arrays with rows, or a data set"):
        ag.batches(given, batch_size=2)


def test_a_sparse_matrix_is_told_what_to_pass():
    with pytest.raises(ValueError, match="row numbers"):
        ag.batches(sparse.eye_array(3), batch_size=2)


def test_rng_is_seeded_and_resumes(tmp_path):
    rng, model = ag.rng(), nn.Identity()
    ag.manual_seed(3)
    expected = np.random.default_rng(3)
    assert (rng.normal(), rng.spawn(1)[0].normal()) == (expected.normal(), expected.spawn(1)[0].normal())
    ag.save(tmp_path / "run", model=model)
    noise = rng.normal(size=3)
    ag.load(tmp_path / "run", model=model)
    assert_equal(ag.rng().normal(size=3), noise)
