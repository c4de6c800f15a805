"""Ours beside the usual way and the floor. `python -m benchmarks --help` lists the parts."""
