"""The built-in ops, one file for each family. Importing a file registers its functions with NumPy."""

from . import elementwise, indexing, logspace, plain, products, reductions, shape, special

__all__ = ["elementwise", "indexing", "logspace", "plain", "products", "reductions", "shape", "special"]
