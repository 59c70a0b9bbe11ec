"""Copy parts of a model into a new one, which shares nothing mutable with it."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import Transform
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors

from pymc_discpost.compat.graphs import deepcopy_shared_variable, observe
from pymc_discpost.graph.dims import has_dims, like, lowered
from pymc_discpost.graph.edit import clone, rebuild, substitute
from pymc_discpost.graph.integers import must_be_whole
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rewriting.containers import gappy_copy


class _LoweredTransform(Transform):
    """A transform of `pymc.dims` in ordinary ops, which PyMC can differentiate in a Potential."""

    def __init__(self, transform: Transform) -> None:
        self._transform = transform
        self.name = transform.name

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return self._transform.forward(value, *inputs)

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        stand_in = value.type()
        result = self._transform.backward(stand_in, *inputs)
        return like(result, substitute(lowered(result), {stand_in: value}))

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return self._transform.log_jac_det(value, *inputs)


class Copier:
    """Copies a model but for the variables and Potentials that are `dropped`.

    Each variable is copied once. A dropped one that is observed becomes its data, and a container
    that is in `dtypes` becomes a `GappyData` of that type.
    """

    def __init__(
        self, source: pm.Model, dropped: Collection[str], dtypes: Mapping[Variable, str]
    ) -> None:
        self.source = source
        self._dropped = dropped
        self._dtypes = dtypes
        self._copies: dict[Variable, Variable] = {}
        free = set(source.free_RVs)
        # One that no parameter affects has a constant density, as a parameter has after pm.observe.
        self._observed = {
            rv: source.rvs_to_values[rv]
            for rv in source.observed_RVs
            if rv.name in dropped or free.isdisjoint(ancestors([rv]))
        }

    def __call__(self, variable: Variable) -> Variable:
        for leaf in list(ancestors([variable], blockers=[*self._copies, *self._observed])):
            if leaf in self._copies:
                continue
            if leaf in self._observed:
                self._copies[leaf] = self(self._observed[leaf])
            elif leaf in self._dtypes:
                self._copies[leaf] = gappy_copy(leaf, self._dtypes[leaf])
            elif isinstance(leaf, SharedVariable):
                self._copies[leaf] = deepcopy_shared_variable(leaf)
            elif leaf.owner is None and leaf in self.source.data_vars:
                self._copies[leaf] = leaf.clone()
        return rebuild([variable], self._copies, _clone)[0]

    def fill(self, model: pm.Model, hidden: Collection[str]) -> None:
        """Add what is kept to an empty model, with every Deterministic that needs nothing else.

        The containers that are `hidden` get no name there.
        """
        source = self.source
        dims = self.source.named_vars_to_dims

        def kept(variables: Iterable[Variable]) -> list[Variable]:
            return [x for x in variables if x.name not in self._dropped]

        def named(variable: Variable) -> Variable:
            result = self(variable)
            result.name = variable.name
            return result

        for dim, values in source.coords.items():
            model.add_coord(dim, values, length=self(source.dim_lengths[dim]))
        for container in source.data_vars:
            if container.name not in hidden:
                model.register_data_var(named(container), dims=dims.get(container.name))
        for rv in kept(source.observed_RVs):
            if rv not in self._observed:
                observe(model, named(rv), self(source.rvs_to_values[rv]), dims.get(rv.name), None)
            else:
                value = np.array(Interpreter()(lowered(self._observed[rv])))
                self._copies[rv] = like(rv, pytensor.shared(value, rv.name, shape=value.shape))
                model.register_data_var(named(rv), dims=dims.get(rv.name))
        for rv in kept(source.free_RVs):
            initval = source.rvs_to_initial_values.get(rv)
            transform = source.rvs_to_transforms[rv]
            model.register_rv(
                self(rv),
                rv.name,
                dims=dims.get(rv.name),
                default_transform=None,
                transform=_LoweredTransform(transform) if transform and has_dims(rv) else transform,
                initval=self(initval) if isinstance(initval, Variable) else initval,
            )
        removed = {rv for rv in source.free_RVs if rv.name in self._dropped}
        for variable in source.deterministics:
            if removed.isdisjoint(ancestors([variable], blockers=source.observed_RVs)):
                # The very variable that the priors read, and not a further view of it.
                model.deterministics.append(copy := named(variable))
                model.add_named_variable(copy, dims.get(variable.name))
                copy.owner.tag.deterministic = getattr(
                    variable.owner.tag, "deterministic", variable.name
                )
                # Copying a model can strip the view, and leave the name on what lies behind it.
                behind = copy.owner.inputs[0].owner if type(copy.owner.op) is ViewOp else None
                if behind is not None and not hasattr(behind.tag, "deterministic"):
                    behind.tag.deterministic = copy.owner.tag.deterministic
        for variable in kept(source.potentials):
            pm.Potential(variable.name, self(variable), model, dims.get(variable.name))


def _clone(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    for position in must_be_whole(node, inputs):
        inputs[position] = inputs[position].astype(node.inputs[position].dtype)
    return clone(node, inputs)
