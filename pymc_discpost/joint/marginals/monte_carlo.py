"""Monte Carlo integration, stopped by a jackknife estimate of its error.

This is the method of section 5.3 of Salojärvi et al. (2008). It has no gradient.
"""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable
from scipy.special import logsumexp

from pymc_discpost.errors import IntegrationWarning
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import constant, free_inputs
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.marginals.unknown import Choice, normal_scores

TOLERANCE = 0.05
_BLOCK = 64
_FEWEST_BLOCKS = 16
_MOST_BLOCKS = 1024
# A class with less than this share of a row is judged against this share, not its own.
_NEGLIGIBLE = 0.01
_HOW = f"integrated by Monte Carlo, approximately: to a jackknife error of {TOLERANCE:.0%}"


@dataclass(frozen=True)
class MonteCarlo:
    """Standard distributions as functions of uniform `noise`; see `Quadrature`."""

    noise: list[TensorVariable] = field(default_factory=list)
    is_differentiated: bool = False
    follows_posterior = False
    splits = False

    def uniform(self, name: str, shape: tuple[int, ...]) -> Choice:
        self.noise.append(pt.tensor(f"{name}_noise", dtype="float64", shape=shape))
        return Choice(self.noise[-1], constant(np.zeros(shape)), _HOW)

    def normal(self, name: str, shape: tuple[int, ...]) -> Choice:
        noise = self.uniform(name, shape)
        return Choice(normal_scores(noise.value), noise.log_weight, _HOW)

    def gamma(self, name: str, shape: tuple[int, ...], alpha: TensorVariable) -> Choice:
        noise = self.uniform(name, shape)
        return Choice(pt.gammaincinv(alpha, noise.value), noise.log_weight, _HOW)

    def beta(
        self, name: str, shape: tuple[int, ...], a: TensorVariable, b: TensorVariable
    ) -> Choice:
        noise = self.uniform(name, shape)
        return Choice(pt.betaincinv(a, b, noise.value), noise.log_weight, _HOW)

    def sticks(
        self, name: str, shape: tuple[int, ...], a: TensorVariable, b: TensorVariable
    ) -> list[Choice]:
        a = pt.moveaxis(a, -1, 0)
        b = pt.moveaxis(b, -1, 0)
        return [self.beta(name, shape, gather(a, j), gather(b, j)) for j in range(a.type.shape[0])]

    def average(self, log_integrand: TensorVariable) -> TensorVariable:
        """The log of the mean over the noise of a (rows, classes) integrand."""
        blocks = {u: pt.tensor(dtype="float64", shape=(_BLOCK, *u.type.shape)) for u in self.noise}
        inputs = [v for v in free_inputs([log_integrand]) if v not in blocks]
        op = MonteCarloAverage(batch(log_integrand, blocks), inputs, list(blocks.values()))
        return op(*inputs)


class MonteCarloAverage(Op):
    """Averages blocks of samples until the error is small. The same inputs give the same result."""

    def __init__(
        self, block: TensorVariable, inputs: list[Variable], noise: list[Variable]
    ) -> None:
        self.block = block
        self.inputs = inputs
        self.noise = noise

    def make_node(self, *inputs: Variable) -> Apply:
        output = pt.tensor(dtype="float64", shape=self.block.type.shape[1:])
        return Apply(self, list(inputs), [output])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        rng = np.random.default_rng(0)
        values = dict(zip(self.inputs, inputs, strict=True))
        log_means: list[np.ndarray] = []
        while len(log_means) < _MOST_BLOCKS:
            # Doubling the sample keeps the checks few.
            for _ in range(len(log_means) or _FEWEST_BLOCKS):
                noise = {u: rng.uniform(1e-16, 1, u.type.shape) for u in self.noise}
                block = Interpreter(values | noise)(self.block)
                log_means.append(logsumexp(block, axis=0) - np.log(len(block)))
            if _is_precise(np.array(log_means)):
                break
        else:
            warnings.warn(
                f"Monte Carlo integration stopped at {_BLOCK * _MOST_BLOCKS} samples with an error "
                f"above {TOLERANCE:.0%}. The data pin some latent down much more than its prior.",
                IntegrationWarning,
                stacklevel=2,
            )
        outputs[0][0] = logsumexp(log_means, axis=0) - np.log(len(log_means))


def _is_precise(log_means: np.ndarray) -> bool:
    top = log_means.max(axis=(0, 2), keepdims=True)
    means = np.exp(log_means - np.where(np.isfinite(top), top, 0))
    n = len(log_means)
    estimate = means.mean(axis=0)
    left_out = (means.sum(axis=0) - means) / (n - 1)
    error = np.sqrt((n - 1) * left_out.var(axis=0))
    floor = _NEGLIGIBLE * estimate.sum(axis=1, keepdims=True)
    return not np.any(error > TOLERANCE * np.maximum(estimate, floor))
