"""Cut a model down to the model of one row."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.discover import KEEP_AS_PARAMETER, Discovery, coupled, rows_kept_apart
from pymc_discpost.analysis.probe import LARGEST_PROBE
from pymc_discpost.analysis.recheck import check_at_probe
from pymc_discpost.analysis.slicer import RowsMixed
from pymc_discpost.analysis.variables import before_casts
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.graph.guard import guard
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.structure import Distribution, RowArray, RowModel, Site


def one_row_model(model: pm.Model, found: Discovery, latents: Collection[str] | None) -> RowModel:
    """Slice every per-row density, and check the result against the model as written."""
    slicer, whole = found.slicer, found.values
    terms = {name: _one_row_term(found, name) for name in found.pieces}
    values = {
        name: slicer.one_row(whole[name], slicer.inputs[whole[name]])
        for name in found.variables
        if name in terms
    }
    parameters = {name: value for name, value in whole.items() if name not in values}
    if latents is None:
        _refuse_ambiguous_latents(model, found, terms, values)

    sources = {name: _source(found, name) for name in values}
    data_columns = {
        placeholder: RowArray(
            container.name or "an unnamed array",
            slicer.one_row(placeholder, slicer.inputs[placeholder]),
            slicer.inputs[placeholder],
            _headers(model, container.name, slicer.inputs[placeholder]),
        )
        for placeholder, container in found.containers.items()
        if placeholder in slicer.inputs
    }
    one_row = {whole[name]: value for name, value in values.items()}
    one_row |= {placeholder: column.value for placeholder, column in data_columns.items()}
    known = {*one_row.values(), *parameters.values(), *found.containers, slicer.row_number}
    can_probe = all(np.size(value) <= LARGEST_PROBE for value in found.probe.values())
    for name, term in terms.items():
        if not known.issuperset(free_inputs([term])):
            raise coupled(name, "it reads all the rows at once, or draws random numbers")
    if can_probe:
        check_at_probe(found, terms, one_row)

    for name in reversed(list(values)):  # A latent that nothing reads sums to one.
        if sources[name] is None and not _is_parent(name, values[name], terms):
            del terms[name], values[name]

    def guarded(name: str) -> TensorVariable:
        unknowns = {*parameters.values(), *values.values()} - {values.get(name)}
        return guard(terms[name], values.get(name), unknowns, can_probe and found.is_fragile(name))

    sites = {}
    for name, value in values.items():
        axis, is_parent = slicer.inputs[whole[name]], _is_parent(name, value, terms)
        sites[name] = Site(
            name=name,
            value=value,
            axis=axis,
            headers=_headers(model, name, axis),
            logp=guarded(name),
            distribution=_distribution(found, found.variables[name].rv, known),
            icdf=found.icdf(name) if is_parent and value.dtype.startswith("float") else None,
            observed=sources[name],
            is_parent=is_parent,
        )
    return RowModel(
        target=sites[found.target],
        sites=list(sites.values()),
        potentials={name: guarded(name) for name in terms if name not in sites},
        parameters=parameters,
        data_columns=data_columns,
        containers=found.containers,
        row_number=slicer.row_number,
        n_rows=found.n,
        total_size=_total_size(found, list(sites.values())),
        facts=found.normalise.facts,
        probe={value: found.normalise.evaluate(value) for value in parameters.values()},
    )


def _one_row_term(found: Discovery, name: str) -> TensorVariable:
    with rows_kept_apart(name):
        pieces = [found.slicer.one_row_of(piece) for piece in found.pieces[name]]
    return pieces[0] if len(pieces) == 1 else pt.add(*(piece.sum() for piece in pieces))


def _is_parent(name: str, value: Variable, terms: dict[str, TensorVariable]) -> bool:
    return any(reads(term, [value]) for other, term in terms.items() if other != name)


def _source(found: Discovery, name: str) -> Any:
    """A variable's observed data: an array, or a one-row graph of containers."""
    observed = found.variables[name].observed
    if not isinstance(observed, Variable):
        return observed
    if not free_inputs([observed]):
        return Interpreter()(before_casts(observed))
    source, axis = found.normalise(before_casts(observed)), found.slicer.inputs[found.values[name]]
    with rows_kept_apart(name):
        found.slicer.align(source, axis)
        return found.slicer.one_row(source, axis)


def _headers(model: pm.Model, name: str | None, axis: int) -> tuple | None:
    dims = model.named_vars_to_dims.get(name, ())
    return model.coords.get(dims[1 - axis]) if len(dims) == 2 else None


def _distribution(found: Discovery, rv: TensorVariable, known: set[Variable]) -> Distribution:
    node = rv.owner
    operands = [operand for operand in node.inputs if isinstance(operand.type, TensorType)]
    with suppress(AttributeError, NotImplementedError, TypeError, ValueError):
        operands = list(node.op.dist_params(node))
    inner = [x for x in operands if x.owner and isinstance(x.owner.op, MeasurableOp)]
    components = tuple(_distribution(found, x, known) for x in inner)
    try:
        parameters = tuple(
            found.slicer.one_row_of(found.normalise(x)) for x in operands if x not in inner
        )
    except (RowsMixed, ModelError):
        return Distribution(None)
    if not known.issuperset(free_inputs(parameters)):
        return Distribution(None)
    return Distribution(node.op, parameters, components)


def _refuse_ambiguous_latents(
    model: pm.Model,
    found: Discovery,
    terms: dict[str, TensorVariable],
    values: dict[str, TensorVariable],
) -> None:
    for tensor, _ in found.slicer.fixed:
        for source in ancestors([tensor]):
            is_parameter = source is found.values.get(source.name)
            if is_parameter and found.n > 2 and {found.n, found.n - 1} & set(source.type.shape):
                raise coupled(str(source.name), "each of its entries reaches several rows")
    if found.n > 1:
        return
    row_dim = model.named_vars_to_dims.get(found.target, (object(),))[0]
    for name, value in values.items():
        others = set(values.values()) - {value}
        is_per_row = row_dim in model.named_vars_to_dims.get(name, ()) or reads(terms[name], others)
        if found.variables[name].observed is None and not is_per_row:
            raise ModelError(
                f'With a single row, "{name}" could be a per-row latent or a global parameter. '
                f"Name the per-row latents in latents=[...]. {KEEP_AS_PARAMETER}"
            )


def _total_size(found: Discovery, sites: list[Site]) -> int | None:
    """The number of rows for which a minibatch stands."""
    sizes = {}
    for site in sites:
        if site.observed is not None:
            shape = found.values[site.name].type.shape
            given = dict(enumerate(found.variables[site.name].total_size or ()))
            scales = [1 if n is None else int(n) / shape[axis] for axis, n in given.items()]
            sizes[site.name] = round(found.n * np.prod(scales))
    if len(set(sizes.values())) > 1:
        raise ModelError(
            f"total_size makes the observed variables stand for different numbers of rows, {sizes}."
            " Give every observed variable the same total_size."
        )
    return sizes[found.target] if found.variables[found.target].total_size else None
