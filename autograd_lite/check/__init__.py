"""A gradient checker that needs no tolerances and says where the fault is.

From the top down: verdict, search, probes, slope and kinks. What they work on is a point of a subject,
which is the engine's, hand-written or PyTorch's. What a failure says comes from findings, hints and blame.
"""

from .report import GradientError, Report
from .verdict import gradcheck

__all__ = ["GradientError", "Report", "gradcheck"]
