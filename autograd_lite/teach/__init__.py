"""Looking inside a backward pass. Everything here observes the real pass, and costs nothing until used."""

from .anomaly import detect_anomaly
from .explanation import Explanation, explain
from .story import Step

__all__ = ["Explanation", "Step", "detect_anomaly", "explain"]
