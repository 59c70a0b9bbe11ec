"""Every upstream internal, and every difference between the supported versions.

Those are PyMC 5, with PyTensor 2 and ArviZ 0.x, and PyMC 6, with PyTensor 3 and ArviZ 1.x. The rest
of the package imports from here whatever is not public, or not the same, in both.
"""
