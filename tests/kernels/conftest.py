import numpy as np
import pytest

GUARD = 80


@pytest.fixture
def guards(monkeypatch):
    """New arrays lie between guard values, which must be there at the end. Empty ones are full of them."""
    made, full, plain_empty_like = [], np.full, np.empty_like

    def guard(dtype):
        return dtype.type(np.nan if dtype.kind == "f" else 77)

    def empty(shape, dtype=float, order="C"):
        size, dtype = int(np.prod(shape)), np.dtype(dtype)
        made.append(full(size + 2 * GUARD, guard(dtype)))
        return made[-1][GUARD : GUARD + size].reshape(shape, order=order)

    def empty_like(*args, **options):
        like = plain_empty_like(*args, **options)
        return np.lib.stride_tricks.as_strided(empty(like.size, like.dtype), like.shape, like.strides)

    def zeros(*args, **options):
        array = empty(*args, **options)
        array[...] = 0
        return array

    for function in empty, empty_like, zeros:
        monkeypatch.setattr(np, function.__name__, function)
    yield
    monkeypatch.undo()
    for array in made:
        ends = np.concatenate([array[:GUARD], array[-GUARD:]])
        assert ends.tobytes() == full(2 * GUARD, guard(array.dtype)).tobytes()
