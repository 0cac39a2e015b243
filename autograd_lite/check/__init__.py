"""A gradient checker that needs no tolerances and says where the fault is. Start at verdict.py."""

from .report import GradientError, Report
from .verdict import gradcheck

__all__ = ["GradientError", "Report", "gradcheck"]
