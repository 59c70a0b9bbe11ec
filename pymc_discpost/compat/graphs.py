"""The internals of PyMC's models and of PyTensor's graphs."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from operator import or_
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.data import MinibatchOp as MinibatchOp
from pymc.distributions.custom import CustomDistRV as CustomDistRV
from pymc.distributions.distribution import PartialObservedRV as PartialObservedRV
from pymc.distributions.distribution import support_point as support_point
from pymc.distributions.mixture import MixtureRV, _HurdleRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob import transforms
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pymc.model.fgraph import deepcopy_shared_variable as deepcopy_shared_variable
from pymc.pytensorf import normalize_rng_param as normalize_rng_param
from pymc.variational.minibatch_rv import MinibatchRandomVariable as MinibatchRandomVariable
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors
from pytensor.link.vm import VMLinker
from pytensor.tensor import TensorLike, subtensor
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type_other import NoneTypeT, SliceType
from pytensor.tensor.variable import TensorVariable

default_transform = _default_transform
# A hurdle is no `pm.Mixture`, though its inputs are those of one.
AnyMixture = MixtureRV | _HurdleRV
_RANGES = {
    transforms.LogTransform: (0.0, np.inf),
    transforms.LogOddsTransform: (0.0, 1.0),
    transforms.CircularTransform: (-np.pi, np.pi),
    type(pm.distributions.transforms.log_exp_m1): (0.0, np.inf),
}
# What `freeze_model` returns is no `pm.Model`.
AnyModel: type[pm.Model] = getattr(pm.model.core, "BaseModel", pm.Model)
register_logp = _logprob.register
# PyTensor 2 cannot differentiate a lookup whose length is open, and turns out to be 1.
SHORTEST_LOOKUP = 2
_EIGH = pt.linalg.eigh(pt.dmatrix())[0].owner.op
Eigh: type[Op] = type(getattr(_EIGH, "core_op", _EIGH))


def _any_of(*names: str) -> Any:
    return reduce(or_, (getattr(subtensor, name) for name in names if hasattr(subtensor, name)))


IndexingOp = _any_of("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
ScatterOp = _any_of("AdvancedIncSubtensor", "AdvancedIncSubtensor1")


class HasPullback:
    """Gives an op's `pullback` the name under which PyTensor 2 looks for it."""

    pullback: Callable[..., list[Variable]]

    def L_op(self, *arguments: Sequence[Variable]) -> list[Variable]:
        return self.pullback(*arguments)


def input_shapes(arguments: Sequence[Sequence]) -> Sequence:
    """The shapes among the arguments of `infer_shape`, which start with a graph in PyTensor 2."""
    return arguments[-1]


def is_logsumexp(op: Op) -> bool:
    """Whether this is the op for log(sum(exp(x))), which only PyTensor 3 has."""
    return type(op).__name__ == "LogSumExp"


def transform_range(
    transform: Transform | None, inputs: Sequence[Variable]
) -> tuple[TensorLike, TensorLike] | None:
    """The bounds of a transform's values, given its variable's inputs; None if it has none."""
    if transform is None:
        return -np.inf, np.inf
    if isinstance(transform, transforms.IntervalTransform):
        lower, upper = transform.args_fn(*inputs)
        return -np.inf if lower is None else lower, np.inf if upper is None else upper
    return next((ends for kind, ends in _RANGES.items() if isinstance(transform, kind)), None)


def untruncated(rv: TensorVariable) -> TensorVariable:
    """The distribution inside a `pm.Truncated`."""
    return rv.owner.op.base_rv_op.make_node(*rv.owner.inputs[:-2]).default_output()


def advanced_index(base: TensorVariable, indices: Sequence[TensorVariable]) -> TensorVariable:
    """``base[*indices]``. PyTensor 3.4 rewrites two ranges as a diagonal on the wrong axis."""
    sizes = base.type.shape[: len(indices)]
    are_constant = None not in sizes and all(isinstance(index, Constant) for index in indices)
    if not (are_constant and 1 < len(indices) < base.ndim):
        return base[tuple(indices)]
    rest = [base.type.shape[a] or base.shape[a] for a in range(len(indices), base.ndim)]
    cells = np.ravel_multi_index([index.data for index in indices], sizes, "wrap")
    return base.reshape((prod(sizes), *rest))[pt.constant(cells, dtype="int64")]


def index_tuple(op: Op, index_inputs: list) -> tuple:
    """The tuple between the brackets of an indexing op."""
    if hasattr(op, "idx_list"):
        return tuple(subtensor.indices_from_subtensor(index_inputs, op.idx_list))

    def entry(index: Variable) -> Variable | slice | None:
        if isinstance(index.type, NoneTypeT):
            return None
        if not isinstance(index.type, SliceType):
            return index
        if isinstance(index, Constant):
            return index.data
        return slice(*map(entry, index.owner.inputs))

    return tuple(map(entry, index_inputs))


def working_axis(node: Apply) -> int:
    """The axis along which a Join or a sort works: a property of the op, or one of its inputs."""
    axis = getattr(node.op, "axis", None)
    if axis is None:
        axis = next(operand for operand in node.inputs if operand.type.ndim == 0).data
    return int(axis) % node.outputs[0].type.ndim


def observe(
    model: pm.Model, rv: Variable, data: Variable, dims: tuple | None, total_size: int | None
) -> None:
    """Add an observed variable. `register_rv` would refuse data computed from a minibatch."""
    model.make_obs_var(rv, data, dims, None, None, total_size)


def remove_variables(model: pm.Model, names: set[str]) -> None:
    """Take observed variables and Potentials that nothing reads out of a model, in place."""
    for name in names & set(model.named_vars):
        variable = model.named_vars.pop(name)
        model.named_vars_to_dims.pop(name, None)
        vars(model).pop(name, None)
        if variable in model.potentials:
            model.potentials.remove(variable)
            continue
        model.observed_RVs.remove(variable)
        model.values_to_rvs.pop(model.rvs_to_values.pop(variable), None)
        model.rvs_to_transforms.pop(variable, None)


def forward_sampler(
    inputs: Sequence[Variable], outputs: Sequence[Variable], seed: np.random.Generator
) -> Callable[..., list[np.ndarray]]:
    """PyMC's forward sampling, on PyTensor's Python linker, so that nothing is compiled.

    It works on copies of the generators, so those of the model do not advance.
    """
    generators = {
        leaf: deepcopy_shared_variable(leaf)
        for leaf in ancestors(outputs)
        if isinstance(leaf, SharedVariable) and isinstance(leaf.type, RandomType)
    }
    outputs = clone_replace(list(outputs), generators)
    rewrites = RewriteDatabaseQuery(include=["minimum_compile", "lower_xtensor"])
    mode = Mode(VMLinker(use_cloop=False, c_thunks=False), rewrites)
    # Inner graphs, such as a truncated variable's loop, take the default mode when they first run.
    on_python = pytensor.config.change_flags(mode=mode, cxx="")
    function = on_python(pm.pytensorf.compile)(
        inputs, outputs, random_seed=int(seed.integers(2**63)), mode=mode, on_unused_input="ignore"
    )

    def draw(*values: np.ndarray) -> list[np.ndarray]:
        with on_python, np.errstate(all="ignore"):
            return function(*values)

    return draw
