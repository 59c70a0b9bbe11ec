"""Fits in files, without pickle.

`file_format` writes and checks any file. `fits` keeps the fit of a user's own model, which comes
out again once their code has built the model anew; `classifiers` keeps a classifier whole.
"""

from pymc_discpost.saving.fits import load, save

__all__ = ["load", "save"]
