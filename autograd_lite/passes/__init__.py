"""Clients of the core's backward pass: `.grad`, discarded values, and watching it."""

from .driver import Sweeps, backpropagate, start_of
from .watch import Client, Step, Watcher, watching

__all__ = ["Client", "Step", "Sweeps", "Watcher", "backpropagate", "start_of", "watching"]
