"""A gradient checker that needs no tolerances and says where the fault is. Start at verdict.py."""

from .verdict import gradcheck
from .report import GradientError, Report

__all__ = ["GradientError", "Report", "gradcheck"]
