"""Every built-in op, by name."""

import gc

from autograd_lite import nn, transforms  # noqa: F401  (they define ops too)
from autograd_lite.arrays.indexing import IN_PLACE
from autograd_lite.arrays.methods import FOR_LARGE
from autograd_lite.core import Op

OPS = {
    op.name: op
    for op in gc.get_objects()
    if issubclass(type(op), Op)
    and op.built_in
    and op.rules
    and op.definition is None
    and op not in (*IN_PLACE.values(), *FOR_LARGE.values())  # twins, which have the names of the usual ops
}
