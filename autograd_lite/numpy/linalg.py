"""`numpy.linalg`, whose functions also take lists of tensors."""

import numpy as np

from .wrapping import stand_in

__getattr__, __dir__, __all__ = stand_in(globals(), np.linalg)
