"""A new group's entry in each array: given as data, or drawn from its prior given the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.transforms import IntervalTransform, Transform
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.normalise import Normaliser
from pymc_discpost.compat.graphs import default_transform
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.graph.axes import carriers, links, origins
from pymc_discpost.graph.dims import like, lowered
from pymc_discpost.graph.edit import free_inputs, substitute
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import current_variable, values_of

_MOST_TRIES = 1000


def as_copies(codes: np.ndarray, size: int) -> np.ndarray:
    """The codes in rows of `size`, repeated to fill the last."""
    return np.resize(codes, (-(-len(codes) // size), size))


@dataclass
class GroupPriors:
    """Each entry is drawn once, for each of `times` repeats of each draw in `posterior`.

    `of_groups` holds the pm.Data that were given entries for the new groups too.
    """

    rewrite: Rewrite
    posterior: xr.Dataset
    stored_as: Callable[[str], str]
    of_groups: Mapping[str, np.ndarray]
    times: int
    _drawn: dict[tuple[str, int, int], np.ndarray] = field(default_factory=dict)
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def copies(self, name: str, axis: int, codes: np.ndarray) -> np.ndarray:
        """For each row of `codes`, the array with their entries: (draws or 1, copies, ...)."""
        if name in self.of_groups or self.rewrite.model.named_vars.get(name) in self._data:
            if name not in self.of_groups or self.of_groups[name].shape[axis] <= codes.max():
                raise DataError(
                    f'The effects of the groups depend on "{name}", which has no entry for the '
                    f"new code {codes.max()}. Pass it among the data, with entries for the new "
                    "groups too."
                )
            return np.stack([self.of_groups[name].take(row, axis) for row in codes])[None]
        if wanted := [code for code in np.unique(codes) if (name, axis, code) not in self._drawn]:
            self._draw(name, axis, np.array(wanted))
        entries = [[self._drawn[name, axis, code] for code in row] for row in codes]
        return np.stack([np.stack(row, axis + 1) for row in entries], axis=1)

    @property
    def _data(self) -> list[Variable]:
        return self.rewrite.model.data_vars

    def _fitted(self, variable: Variable) -> np.ndarray:
        values = values_of(self.rewrite.model, variable.name, self.posterior, None, self.stored_as)
        return values.repeat(self.times, axis=0)

    def _draw(self, name: str, axis: int, wanted: np.ndarray) -> None:
        prior = _read_prior(self.rewrite, name, axis, self._fitted)
        codes = as_copies(wanted, prior.value.type.shape[axis])
        values = {x: fitted[:, None] for x, fitted in prior.fitted.items()}
        for source, along in sources_along(prior.logp, prior.axis, f'The prior of "{name}"'):
            if source is not prior.value:
                values[source] = self.copies(source.name, along, codes)
        values |= self._with_new_parents(prior, values)

        shape = (len(prior.fitted[prior.value]), len(codes))
        values = {x: np.broadcast_to(v, shape + v.shape[2:]) for x, v in values.items()}
        try:
            drawn = [
                prior.draw({x: v[cell] for x, v in values.items()}, self._rng)
                for cell in np.ndindex(shape)
            ]
        except (IndexError, NotImplementedError, ValueError) as error:
            raise no_prior(f'"{name}"', f"cannot be drawn from its prior ({error})") from error
        copies = np.reshape(drawn, shape + prior.value.type.shape)
        for (copy, position), code in np.ndenumerate(codes):
            self._drawn.setdefault((name, axis, code), copies[:, copy].take(position, axis + 1))

    def _with_new_parents(
        self, prior: "_Prior", values: Mapping[Variable, np.ndarray]
    ) -> dict[Variable, np.ndarray]:
        """The arrays that the prior looks up, lengthened for any new groups that it names."""
        longer = {}
        for node in (x for x in toposort([prior.logp]) if isinstance(x.op, Gather)):
            base, *indices = node.inputs
            for axis, index in enumerate(indices):
                leaves = free_inputs([index])
                given = [leaf for leaf in leaves if leaf.name in self.of_groups]
                if not given or len(given) < len(leaves):
                    continue
                each = zip(*(values[leaf][0].astype(leaf.dtype) for leaf in given), strict=True)
                last = max(
                    np.max(Interpreter(dict(zip(given, x, strict=True)))(index)) for x in each
                )
                codes = np.arange(base.type.shape[axis], last + 1)[None]
                subject = f'The prior of "{prior.value.name}"'
                for source, along in sources_along(base, axis, subject) if codes.size else ():
                    old = prior.fitted[source][:, None]
                    new = self.copies(source.name, along, codes)
                    new = np.broadcast_to(new, old.shape[:1] + new.shape[1:])
                    longer[source] = np.concatenate([old, new], axis=along + 2)
        return longer


@dataclass(frozen=True)
class _Prior:
    """The prior of an array of effects, whose groups are independent along `axis` of `logp`.

    `logp` is a graph of `value` and of the other placeholders in `fitted`, which holds their draws.
    `random` and `is_allowed` are graphs of the matching `inputs`. The latter says for each cell
    whether it lies within the bounds of the variable's transform.
    """

    value: TensorVariable
    logp: TensorVariable
    axis: int
    fitted: dict[Variable, np.ndarray]
    inputs: dict[Variable, Variable]
    random: TensorVariable
    is_allowed: TensorVariable | None

    def draw(self, values: Mapping[Variable, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """One copy of the array. A group that falls outside the bounds is drawn again."""
        known = {self.inputs[x]: cells.astype(x.dtype) for x, cells in values.items()}
        drawn = Interpreter(known, rng)(self.random)
        if self.is_allowed is None:
            return drawn
        for _ in range(_MOST_TRIES):
            with np.errstate(all="ignore"):
                allowed = Interpreter({**values, self.value: drawn})(self.is_allowed)
            if allowed.all():
                return drawn
            drawn = np.where(allowed, drawn, Interpreter(known, rng)(self.random))
        raise NotImplementedError("its transform leaves it almost no mass")


def _read_prior(
    rewrite: Rewrite, name: str, axis: int, fitted: Callable[[Variable], np.ndarray]
) -> _Prior:
    model = rewrite.model
    subject = f'"{name}"'
    if (rv := current_variable(model, name)) not in model.free_RVs:
        raise no_prior(subject, "has been fixed, and so has no prior")
    named = {*model.basic_RVs, *model.data_vars}
    for potential in rewrite.prior_potentials:
        if rv in ancestors([model[potential]], named):
            raise no_prior(subject, f'has part of its prior in the Potential "{potential}"')
    parents = [x for x in ancestors(rv.owner.inputs, named) if x in named]
    known = {x: fitted(x) for x in [rv, *parents]}
    inputs = {x: pt.tensor(x.name, dtype=x.dtype, shape=v.shape[1:]) for x, v in known.items()}
    random = lowered(substitute(rv, {x: like(x, inputs[x]) for x in parents}))

    normalise = Normaliser(check_bounds=False, n_rows=known[rv].shape[axis + 1])
    declared = {x: normalise.declare(inputs[x], v[0], random=True) for x, v in known.items()}
    for length in free_inputs([random]):
        if length in model.dim_lengths.values():
            normalise.freeze(length, length.get_value())

    def along_groups(graph: TensorVariable, what: str) -> tuple[TensorVariable, int]:
        graph = normalise(graph)
        if (along := carriers([graph], declared[rv], axis).get(graph)) is None:
            raise no_prior(subject, f"has a {what} that ties the groups together")
        return graph, along

    logp, logp_axis = along_groups(pm.logp(random, inputs[rv], warn_rvs=False), "prior")
    is_allowed = None
    if (transform := model.rvs_to_transforms[rv]) and _is_chosen(transform, rv):
        free = transform.forward(like(rv, inputs[rv]), *rv.owner.inputs)
        free = lowered(substitute(free, {x: like(x, inputs[x]) for x in parents}))
        free, along = along_groups(free, "transform")
        by_group = ~pt.isnan(free).any(axis=[a for a in range(free.ndim) if a != along])
        is_allowed = by_group.dimshuffle([0 if a == axis else "x" for a in range(rv.type.ndim)])
    return _Prior(
        declared[rv],
        logp,
        logp_axis,
        {declared[x]: values for x, values in known.items()},
        {declared[x]: placeholder for x, placeholder in inputs.items()},
        random,
        is_allowed,
    )


def _is_chosen(transform: Transform, rv: Variable) -> bool:
    """Whether the transform may be the user's. An interval's bounds cannot be compared."""
    usual = default_transform(rv.owner.op, rv)
    return type(transform) is not type(usual) or isinstance(transform, IntervalTransform)


def sources_along(tensor: TensorVariable, axis: int, subject: str) -> list[tuple[Variable, int]]:
    """The inputs that have an entry for each group, if nothing else tells the groups apart."""
    found = []
    for source, along in origins(tensor, axis):
        if isinstance(source, Constant):
            if np.any(source.data != source.data.take([0], along)):
                raise no_prior(subject, "reads a plain array with an entry for each group")
        elif source.owner is None:
            found.append((source, along))
        elif links(source.owner, along, source.type.shape[along]) is None:
            raise no_prior(subject, "ties the groups together")
    return found


def no_prior(subject: str, cause: str) -> ModelError:
    return ModelError(
        f"{subject} {cause}, so nothing says what a new group's entry would be. Give the groups "
        "independent priors, and hold what is known of each in a pm.Data, which you can then pass "
        "with entries for the new groups. Or fit with a spare group that has no rows."
    )
