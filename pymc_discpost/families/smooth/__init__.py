"""The family `smooth_mixtures`, whole.

`basis` turns each column into terms, `prior` says how large their effects may be, and `model` is
the PyMC model. `density` and `scoring` give that model's posterior and its L in NumPy, which is
quicker. `completions` is a second model, of the cells that a new row lacks.
"""
