"""Where a fit is questioned.

A model, its draws and some rows go in, and `request` reads them once, with every option. Each query
is a short function of that `Request`, and gives labelled arrays: probabilities, latents, gaps and
the features' parts in them. Nothing here compiles.
"""
