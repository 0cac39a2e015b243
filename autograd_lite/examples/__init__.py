"""Run one with `python -m autograd_lite.examples.NAME`."""
