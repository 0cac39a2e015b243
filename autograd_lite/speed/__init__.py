"""Making plain NumPy quick. Nothing here knows about tensors or gradients."""

import numpy as np

# glibc returns freed memory to the system, and each training step then faults it in again, page by page.
# Freeing one large block that was never touched makes glibc keep blocks up to that size.
np.empty(31 << 20, np.uint8)
