"""A sweep platform for AdaCBM, a concept bottleneck classifier of medical images."""

__version__ = "0.1.0"
