"""A gradient checker that needs no tolerances and says where the fault is.

From the top down: verdict, search, probes, slope. What they work on is in subjects and point; what a
failure says comes from hints, blame and report.
"""

from .report import GradientError, Report
from .verdict import gradcheck

__all__ = ["GradientError", "Report", "gradcheck"]
