import numpy as np

from .expressions import expressions

for left, right in [("k", "k"), ("mk", "k"), ("k", "kn"), ("2mk", "kn"), ("k", "2kn"), ("*2k", "~k2")]:
    expressions("x @ y; np.dot(x, y)", x=left, y=right)
expressions("np.dot(x, y); np.inner(x, y); np.kron(x, y)", x="", y="mn")
expressions(
    """np.inner(x, y); np.outer(x, y); np.kron(x, y); np.vdot(x[0], y); np.vecdot(x, y)
    la.vecdot(x, y, axis=-2); np.tensordot(x, y); np.tensordot(x, y[0], 0)
    np.tensordot(x, y, ([2, 1], [1, 0])); np.tensordot(x, y.T, 1); np.einsum("bmk,nk", x, y)
    np.einsum("...k,...k->...", x, y); np.einsum("bmk,mk->kb", x, y); np.einsum("bmk,ij->", x, y)
    np.einsum("bmk,mk->bmk", x, y[:1]); np.einsum("Bak", x * y)
    np.einsum(x, [0, ..., 1], y, [..., 1], [..., 0])
    np.einsum("bmk,nk,nj,->jb", x, y, y, y[0, 0], optimize=True); la.multi_dot([y[0], y.T, x[0], x[1].T])
    la.multi_dot([y, y.T, x[0, :, 0]])""",
    x="2mk",
    y="mk",
)
expressions(
    "np.einsum('ii,i->', x, y); np.einsum('ii->i', x * y); np.einsum('iji,j', x[:, None] * y[:, None], y)",
    x="nn",
    y="n",
)
expressions("np.cross(x, y); la.cross(x, y); np.cross(x.T, y, 0, -1, 0)", x="m3", y="3")
for mode in ["full", "same", "valid"]:
    for left, right in [("4", "n"), ("2", "5"), ("3", "3")]:
        expressions(f"np.convolve(x, y, '{mode}'); np.correlate(x, y, '{mode}')", x=left, y=right)
expressions("np.polyval(p, x)", p="n", x="*")
expressions(
    """np.interp(x, [-1, 0, 0.5, 1], y); np.interp(x, np.sort(y), y * y, y[0], 3); np.interp(x, [0.5], y[:1])
    np.interp(x, y, y * y, period=2.5); np.interp(0.25, np.sort(y), x[:4])""",
    x="5",
    y="4",
)
if np.lib.NumpyVersion(np.__version__) >= "2.2.0":
    expressions(
        """np.matvec(a, x); np.vecmat(x, a.mT); np.unstack(a, axis=-1); np.cumulative_prod(x, axis=-1)
        np.cumulative_sum(a, axis=-2, include_initial=True)""",
        a="*mn",
        x="~n",
    )
