"""Where a model is read.

A `pm.Model` and the name of its target go in. Out comes an `Analysis`, which holds the density of
one row and the role of each variable, or else a refusal that names the cause. See `analyse`.
"""
