"""A released path; `compat.moved` says where its names are now."""

from pymc_discpost.compat.moved import forward

__getattr__ = forward(__name__)
