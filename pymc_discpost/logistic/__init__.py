"""Two-class logistic regression: fitted directly, or implied by Gaussian classes."""

from pymc_discpost.logistic.gaussians import weights_from_gaussians
from pymc_discpost.logistic.newton import LogisticFit, newton_raphson

__all__ = ["LogisticFit", "newton_raphson", "weights_from_gaussians"]
