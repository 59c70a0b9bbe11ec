"""What the priors guarantee about a parameter, so that no check of it needs compiling."""

from dataclasses import dataclass, field

import numpy as np
from pymc.logprob.transforms import LogTransform, SimplexTransform
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.elemwise import DimShuffle

from pymc_discpost.graph.edit import is_filled_with, only_rearranges, scalar_op_name
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.graph.ops.named import Named


@dataclass(frozen=True)
class Facts:
    """The transform of each parameter, or else its definition, by its placeholder."""

    transforms: dict[Variable, object]
    definitions: dict[Variable, Variable] = field(default_factory=dict)

    def is_positive(self, x: Variable) -> bool:
        """Whether every cell is positive, wherever the priors are."""
        x = self.definitions.get(x, x)
        if isinstance(x, Constant):
            return bool(np.all(x.data > 0))
        if x.owner is None:
            return isinstance(self.transforms.get(x), LogTransform | SimplexTransform)
        name = scalar_op_name(x)
        if name in ("Add", "Mul", "Sqrt", "TrueDiv"):
            return all(map(self.is_positive, x.owner.inputs))
        is_rearranged = only_rearranges(x.owner.op) or isinstance(x.owner.op, Named)
        return name == "Exp" or (is_rearranged and self.is_positive(x.owner.inputs[0]))

    def guarantee(self, condition: Variable) -> bool:
        """Whether a check, such as ``sigma > 0``, is known to pass."""
        if scalar_op_name(condition) in ("GT", "GE"):
            x, bound = condition.owner.inputs
            return is_filled_with(bound, 0) and self.is_positive(x)
        return is_filled_with(condition, True)

    def is_simplex(self, x: Variable) -> bool:
        """Whether the last axis holds probabilities, wherever the priors are positive."""
        x = self.definitions.get(x, x)
        if x.owner is None:
            return isinstance(self.transforms.get(x), SimplexTransform)
        op = x.owner.op
        first, *indices = x.owner.inputs
        if isinstance(op, Named):
            return self.is_simplex(first)
        if isinstance(op, DimShuffle):
            return op.new_order[-1] == first.ndim - 1 and self.is_simplex(first)
        if isinstance(op, Gather):
            return len(indices) < first.ndim and self.is_simplex(first)
        return getattr(x.tag, "is_softmax", False)
