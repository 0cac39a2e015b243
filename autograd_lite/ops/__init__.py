"""The built-in ops, one file for each family. Importing a file registers its functions with NumPy."""

from ..arrays.methods import attach_operators
from . import (  # noqa: F401
    batched_indexing,
    bessel,
    complex,
    copies,
    creation,
    curves,
    determinant,
    diagonals,
    eig,
    einsum,
    elementwise,
    fft,
    indexing,
    joining,
    lengths,
    linalg,
    logspace,
    ordering,
    piecewise,
    plain,
    powers,
    products,
    qr,
    reductions,
    scans,
    shape,
    sparse,
    special,
    spectra,
    statistics,
    triangles,
)

attach_operators()
