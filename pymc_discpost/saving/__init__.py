"""Keep the fit of a user's own model in a file, without pickle and without its rows.

A model and its trace go in. They come out again once the user's code has built the model anew,
if it still gives the same numbers.
"""

from pymc_discpost.saving.fits import load, save

__all__ = ["load", "save"]
