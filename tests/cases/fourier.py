"""The battery takes real results, so these mix the two parts. test_fft.py has the other arguments."""

import numpy as np
from scipy import sparse

import autograd_lite as ag

from .expressions import NAMES, expressions

NAMES["mixed"] = lambda z: z.real + 2 * z.imag
NAMES["S"] = sparse.csr_array(np.float32([[1, 0, 2], [0, 0, -3]]))
expressions("mixed(np.fft.fft2(x)); mixed(np.fft.rfft(x, 4)); np.fft.irfft(x, axis=0); S @ x", x="32")
NAMES["jacobian"] = ag.jacobian
expressions("mixed(jacobian(lambda z: z**3)(x + 1j))", x="2")
