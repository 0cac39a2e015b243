import numpy as np

from .expressions import NAMES, expressions

NAMES["windows"] = np.lib.stride_tricks.sliding_window_view

expressions(
    """x.reshape(-1, 2); x.reshape((2, -1), order="F"); x.ravel(); x.flatten(); x.T; x.mT
    x.transpose(1, -1, 0); x.swapaxes(0, -1); np.moveaxis(x, (0, 1), (-1, 0)); np.squeeze(x)
    np.rollaxis(x, 2, 1)
    np.expand_dims(x, (0, -1)); np.copy(x); np.flip(x); np.flip(x, (0, -1)); np.fliplr(x); np.flipud(x)
    np.rot90(x); np.rot90(x, 2); np.rot90(x, -1, (2, 0)); np.roll(x, 2); np.roll(x, (1, -1), (0, 2))
    np.tile(x, 2); np.tile(x, 1); np.tile(x, (2, 1, 1, 2)); x.repeat(2); x.repeat(2, -2); x.repeat(1, 0)
    x.repeat([0, 3], 0); np.resize(x, (3, 5)); np.delete(x, 0, 0); np.delete(np.tile(x, 2), [0, -1])
    np.insert(x, 1, x[0], 0); np.insert(x, [0, 1], 5.0); x.diagonal(); x.diagonal(1, 2, 0); x.trace()
    la.trace(x, offset=-1); np.tril(x); np.triu(x, 1); np.split(x, 2); np.array_split(x, 2, -1)
    np.split(x, [1, 5], 1); np.hsplit(x, [1]); np.vsplit(x, 2); x.take(1); x.take([[0, 1], [1, 1]], 0)
    x.take([-7, 9], -1, mode="wrap"); x.take(0, 1); np.take_along_axis(x, np.argsort(x, 1)[:1], 1)
    np.compress([False, True], x, 0); windows(x, 2, 0)
    np.apply_along_axis(lambda v: np.outer(v, v[:2]), 1, x)""",
    x="2mn",
)
expressions(
    """np.atleast_1d(x); np.atleast_2d(x); np.atleast_3d(x, 2 * x); np.broadcast_to(x, (2, *x.shape))
    np.tile(x, 2); np.zeros_like(x) + x; np.ones_like(x) * x; np.full_like(x, x.sum())
    np.diagflat(x, -1); np.append(x, x * x); np.hstack([x, x * x]); np.vstack([x, x * x])
    np.dstack([x, x * x]); np.column_stack([x, x * x]); np.stack([x, x * x], -1)
    np.concatenate([x, x * x], None); x[...]; x[None]; x[x > x.min() - 1]""",
    x="*",
)
expressions(
    """np.concatenate([x, np.ones_like(y), y], -1); np.append(x, y, 1); np.block([[x, y], [y, x]])
    np.broadcast_arrays(x[:, :1], y); np.meshgrid(x, y); np.meshgrid(x[0], y[0], indexing="ij", sparse=True)
    np.linspace(x[:, :1], y, 4); np.linspace(x[0, 0], y[0], 3, False, True, axis=-1)""",
    x="m2",
    y="mn",
)
expressions("np.diag(x); np.diag(x, -1); np.vander(x, 3); np.tril(x); np.bincount([2, 0, 2], x)", x="3")
expressions(
    """np.diag(x, 1); x[1]; x[-1, 2]; x[::-1, 1:]; x[[1, 1, 0]]; x[[0, 0], [2, 2]]; x[:, [True, False, True]]
    x[[[0], [1]], None, [2, 0]]; np.pad(x, 1); np.pad(x, ((1, 0), (2, 1)), constant_values=(3, 4))
    np.pad(x, (1, 2), constant_values=x[0, 0]); np.pad(x, (1, 2), "linear_ramp", end_values=(1, 2))
    np.pad(x, (1, 2), "mean", stat_length=(1, 2))""",
    x="23",
)
for mode in ["edge", "wrap", "reflect", "symmetric", "maximum", "minimum", "median", "linear_ramp"]:
    expressions(f"np.pad(x, ((1, 0), (4, 2)), '{mode}')", x="m3")
expressions(
    """written(x, 0, y); written(x, (slice(None), 1), y[0]); written(x, [1, 1], np.stack([y, y * y]))
    written(x, x > 0, y.sum()); written(x, [1, 1, 0], y, np.add.at)
    written(x, (0, [2, 2]), y[1:], np.subtract.at)
    written(x, np.array([[2], [0]]), y[:2, None], lambda *args: np.put_along_axis(*args, 1))
    written(x, None, y, lambda a, _, v: np.fill_diagonal(a, v))
    written(x, x > 0, y, lambda a, mask, v: np.copyto(a, v, where=mask))""",
    x="23",
    y="3",
)
