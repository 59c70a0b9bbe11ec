"""The discriminative posterior for PyMC models."""

__version__ = "0.1.0"
