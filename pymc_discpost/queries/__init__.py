"""Where a fit is questioned.

A model, its draws and some rows go in. Out come labelled arrays: probabilities, latents, gaps and
the features' parts in them. Nothing here compiles.
"""
