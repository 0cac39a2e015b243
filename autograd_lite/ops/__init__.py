"""The built-in ops, one file for each family. Importing a file registers its functions with NumPy."""

from . import elementwise, indexing, plain, products, reductions, shape

__all__ = ["elementwise", "indexing", "plain", "products", "reductions", "shape"]
