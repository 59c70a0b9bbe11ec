"""Log densities as matrix products, for features whose parameters are the same in every row.

A kernel returns terms whose cells add up to the feature's log density, or None to leave the
feature to the general path. A term that reads no class or latent cancels from p(c | x).
"""

from collections.abc import Callable

import pymc as pm
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.joint.kernels.bernoulli import bernoulli
from pymc_discpost.joint.kernels.categorical import categorical
from pymc_discpost.joint.kernels.feature import Feature
from pymc_discpost.joint.kernels.multinomial import multinomial
from pymc_discpost.joint.kernels.mvnormal import mvnormal
from pymc_discpost.joint.kernels.normal import normal
from pymc_discpost.joint.kernels.poisson import poisson

Kernel = Callable[[Feature], list[TensorVariable] | None]

KERNELS: dict[type, Kernel] = {
    pm.Normal: normal,
    pm.MvNormal: mvnormal,
    pm.Bernoulli: bernoulli,
    pm.Categorical: categorical,
    pm.Poisson: poisson,
    pm.Multinomial: multinomial,
}


def kernel_for(op: object) -> Kernel | None:
    """The kernel for a distribution's op, if there is one."""
    return next((kernel for kind, kernel in KERNELS.items() if isinstance(op, kind)), None)
