"""Cut a model down to the model of one row."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.axis_names import name_axes
from pymc_discpost.analysis.computed import Formula, mixing_nodes
from pymc_discpost.analysis.discover import KEEP_AS_PARAMETER, Discovery, coupled, rows_kept_apart
from pymc_discpost.analysis.long_data import ObservationSet
from pymc_discpost.analysis.probe import LARGEST_PROBE
from pymc_discpost.analysis.recheck import check_at_probe
from pymc_discpost.analysis.sites import SiteReader, event_ndim, is_narrowed
from pymc_discpost.analysis.slicer import RowsMixed
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.axes import rows_first
from pymc_discpost.graph.edit import before_casts, constant, fold, free_inputs, reads, substitute
from pymc_discpost.graph.guard import can_be_undefined, guard
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.named import named_in
from pymc_discpost.rows.alignment import axes_in
from pymc_discpost.rows.structure import (
    Axis,
    Cells,
    Computed,
    RowArray,
    RowModel,
    Segment,
    Site,
    Term,
)


def one_row_model(
    model: pm.Model,
    found: Discovery,
    latents: Collection[str] | None,
    formulas: dict[Variable, Formula],
) -> RowModel:
    """Slice every per-row density, and check the result against the model as written."""
    observations = [each.observations for each in found.observation_sets]
    terms = [term for name in found.pieces for term in _terms(found, name)]
    names = [name for name in found.variables if name in found.pieces]
    parameters = {name: value for name, value in found.values.items() if name not in names}
    sources = {name: _source(found, name) for name in names}
    checks = [
        *_assertions(found),
        *(x for each in found.observation_sets for x in each.agreements()),
    ]
    axes = _axes(model, found, names, parameters.values())
    wholes = [*(found.values[name] for name in names), *filter(found.place_of, found.containers)]
    arrays = {whole: _row_array(found, whole, axes[whole]) for whole in wholes}
    values = {name: arrays[found.values[name]].value for name in names}
    if latents is None:
        _refuse_ambiguous_latents(model, found, terms, values)

    numbers = [slicer.row_number for slicer in found.slicers]
    data = {*(array.value for array in arrays.values()), *found.containers, *numbers}
    known = data | set(parameters.values())
    for term in terms:
        if not known.issuperset(free_inputs([term.graph])):
            raise coupled(term.name, "it reads all the rows at once, or draws random numbers")
    can_probe = all(np.size(value) <= LARGEST_PROBE for value in found.probe.values())
    if can_probe:
        check_at_probe(found, terms, arrays)

    narrowed = {name for name in names if is_narrowed(found.variables[name], found)}
    for name in reversed(names):  # A latent that nothing reads or bounds sums to one.
        is_whole_latent = sources[name] is None and name not in narrowed
        if is_whole_latent and not _is_parent(name, values[name], terms):
            terms = [term for term in terms if term.name != name]
            del values[name]

    def guarded(term: Term, strays: bool = False) -> TensorVariable:
        value = values.get(term.name)
        is_fragile = strays or (can_probe and found.is_fragile(term.name))
        return guard(
            term.graph, value, {*parameters.values(), *values.values()} - {value}, always=is_fragile
        )

    def guarded_segment(name: str, segment: Segment) -> Segment:
        unknowns = {*parameters.values(), *values.values()}
        segment = replace(
            segment, log_weight=guard(segment.log_weight, None, unknowns, always=True)
        )
        if segment.log_density is None:
            return segment
        # Without bounds, as a CustomDist may be, some nodes can lie outside the support.
        strays = segment.is_unbounded and can_be_undefined(segment.log_density, values[name])
        return replace(segment, log_density=guarded(Term(name, segment.log_density), strays))

    sites = {}
    for name, value in values.items():
        [term] = [x for x in terms if x.name == name]
        array = arrays[found.values[name]]
        reader = SiteReader(found, found.variables[name], found.pieces[name][0].observations, known)
        is_parent = _is_parent(name, value, terms)
        is_real = value.dtype.startswith("float")
        ndim = event_ndim(found, name, term.graph, value)
        with rows_kept_apart(name):
            segments = reader.segments(narrowed=name in narrowed) if is_real else ()
            sites[name] = Site(
                **vars(array),
                logp=guarded(term),
                distribution=reader.distribution(),
                observed=sources[name],
                is_parent=is_parent,
                event_ndim=ndim,
                icdf=reader.icdf() if is_parent and is_real else None,
                segments=tuple(guarded_segment(name, x) for x in segments),
                is_narrowed=name in narrowed,
            )
    potentials = [replace(term, graph=guarded(term)) for term in terms if term.name not in sites]
    unknown = {*parameters.values(), *(x.value for x in sites.values() if x.observed is None)}
    unknown.add(sites[found.target].value)
    checks = [check for check in checks if known.issuperset(free_inputs([check.graph]))]
    # What an assertion says of a parameter or a latent rules its other values out.
    potentials += [
        Term("an assertion", pt.switch(check.graph, 0.0, -np.inf), check.observations)
        for check in checks
        if reads(check.graph, unknown) and check.name in found.normalise.users_messages
    ]
    row = RowModel(
        target=sites[found.target],
        sites=list(sites.values()),
        potentials=potentials,
        assertions=[check for check in checks if not reads(check.graph, unknown)],
        parameters=parameters,
        data_columns={whole: arrays[whole] for whole in found.containers if whole in arrays},
        containers={
            x: replace(container, axes=axes[x]) for x, container in found.containers.items()
        },
        observations=observations,
        row_number=found.slicer.row_number,
        n_rows=found.n,
        total_size=_total_size(found, list(sites.values())),
        facts=found.normalise.facts,
        derived=list(_derived(model, found, sites, set(free_inputs(x.graph for x in terms)))),
        inlined=frozenset(named_in(found.written[name] for name in found.pieces).values()),
        probe={value: found.normalise.evaluate(value) for value in parameters.values()},
    )
    row = _with_fixed_statistics(_with_formulas(row, found, formulas), found)
    kept = named_in(term.graph for term in row.terms).values()
    return replace(row, inlined=row.inlined - (set(kept) - found.inlined))


def _terms(found: Discovery, name: str) -> Iterator[Term]:
    """A term for the rows, and for each set of observations, that this density has cells for."""
    sets = list(dict.fromkeys(piece.observations for piece in found.pieces[name]))
    if name in found.values and sets != [_place(found, found.values[name])[0]]:
        raise coupled(name, "its values and its density are tied to the rows in different ways")
    for observations in sets:
        with rows_kept_apart(name):
            graphs = [
                found.one_row(x.graph, observations)
                for x in found.pieces[name]
                if x.observations is observations
            ]
        graph = graphs[0] if len(graphs) == 1 else pt.add(*(piece.sum() for piece in graphs))
        yield Term(name, graph, observations.observations if observations else None)


def _place(found: Discovery, whole: Variable) -> tuple[ObservationSet | None, int]:
    place = found.place_of(whole)
    assert place is not None
    return place


def _row_array(found: Discovery, whole: Variable, axes: tuple[Axis, ...]) -> RowArray:
    observations, axis = _place(found, whole)
    value = (found.slicer if observations is None else observations.slicer).one_row(whole, axis)
    name = found.containers[whole].name if whole in found.containers else whole.name
    return RowArray(
        name=name or "an unnamed array",
        value=value,
        axis=axis,
        axes=axes,
        observations=observations.observations if observations else None,
    )


def _is_parent(name: str, value: Variable, terms: list[Term]) -> bool:
    return any(reads(term.graph, [value]) for term in terms if term.name != name)


def _source(found: Discovery, name: str) -> Cells | TensorVariable | None:
    """A variable's observed data: an array, or a one-row graph of containers."""
    observed = found.variables[name].observed
    if not isinstance(observed, Variable):
        return observed
    if not free_inputs([observed]):
        return Interpreter()(before_casts(observed))
    with rows_kept_apart(name):
        return found.one_row(
            found.normalise(before_casts(observed)), *_place(found, found.values[name])
        )


def _assertions(found: Discovery) -> Iterator[Term]:
    for message, condition in list(found.normalise.assertions):
        of_observations = (
            x
            for x in found.innermost_first
            if x.is_read_by(condition) or reads(condition, x.slicer.inputs)
        )
        observations = next(of_observations, None)
        with suppress(RowsMixed):
            yield Term(
                message,
                found.one_row(condition, observations),
                observations.observations if observations else None,
            )


def _derived(
    model: pm.Model, found: Discovery, sites: dict[str, Site], read: set[Variable]
) -> Iterator[RowArray]:
    latents = [found.variables[name].placeholder for name, x in sites.items() if x.observed is None]
    for name, written in found.parts.deterministics.items():
        if not reads(written, latents):
            continue
        with suppress(RowsMixed, ModelError):
            graph = found.normalise(written)
            if (axis := found.slicer.trace(graph)) is None:
                continue
            value = found.slicer.one_row(graph, axis)
            leaves = free_inputs([value])
            if all(x in read and not (x in found.containers and found.place_of(x)) for x in leaves):
                axes = axes_in(model, name, value.ndim)
                yield RowArray(name=name, value=value, axis=axis, axes=axes)


def _axes(
    model: pm.Model, found: Discovery, names: list[str], parameters: Collection[Variable]
) -> dict[Variable, tuple[Axis, ...]]:
    observed = {found.values[name]: found.variables[name].observed for name in names}
    sources = {
        value: found.normalise(before_casts(data))
        for value, data in observed.items()
        if isinstance(data, Variable) and free_inputs([data])
    }
    graphs = [piece.graph for pieces in found.pieces.values() for piece in pieces]
    return name_axes(model, [*observed, *found.containers], parameters, graphs, sources)


def _with_formulas(row: RowModel, found: Discovery, formulas: dict[Variable, Formula]) -> RowModel:
    """The row model in which the containers that stood in for formulas are computed covariates."""
    by_whole = {found.normalise(x): formula for x, formula in formulas.items()}
    computed = []
    for whole, formula in by_whole.items():
        if whole not in row.data_columns:
            raise ModelError(
                f"The model reads a {whole.name} across the rows, so it could not follow new data. "
                "Compute it in NumPy, and wrap the result in pm.Data."
            )
        sources = {x: found.normalise(source) for x, source in formula.sources.items()}
        array = vars(row.data_columns[whole])
        computed.append(Computed(**array, **vars(replace(formula, sources=sources))))
    return replace(
        row,
        computed=computed,
        containers={x: each for x, each in row.containers.items() if x not in by_whole},
        data_columns={x: each for x, each in row.data_columns.items() if x not in by_whole},
    )


def _frozen(row: RowModel, found: Discovery) -> dict[RowArray, np.ndarray]:
    """The containers whose entries are mixed in a way that no formula could take over."""
    graphs = [piece.graph for pieces in found.pieces.values() for piece in pieces]
    graphs += [
        found.normalise(before_casts(variable.observed))
        for name, variable in found.variables.items()
        if name in found.pieces and isinstance(variable.observed, Variable)
    ]
    mixed = free_inputs(x for node in mixing_nodes(found, graphs) for x in node.inputs)
    return {
        column: rows_first(
            found.normalise.evaluate(whole), column.axis, column.value.type.shape[column.axis]
        )
        for whole, column in row.data_columns.items()
        if whole in mixed
    }


def _with_fixed_statistics(row: RowModel, found: Discovery) -> RowModel:
    """What is computed from all the rows of a container, such as its mean, stays as it is now."""
    wholes = {x: constant(found.normalise.evaluate(x), x.dtype) for x in row.data_columns}

    def fixed(graph: TensorVariable) -> TensorVariable:
        return fold(substitute(graph, wholes)) if reads(graph, wholes) else graph

    row = replace(row.edited(fixed), frozen=_frozen(row, found))
    sites = [
        replace(site, observed=fixed(site.observed))
        if isinstance(site.observed, Variable)
        else site
        for site in row.sites
    ]
    checks = [replace(check, graph=fixed(check.graph)) for check in row.assertions]
    return replace(row.with_sites(sites), assertions=[x for x in checks if free_inputs([x.graph])])


def _refuse_ambiguous_latents(
    model: pm.Model,
    found: Discovery,
    terms: list[Term],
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
        logp = next(term.graph for term in terms if term.name == name)
        is_per_row = row_dim in model.named_vars_to_dims.get(name, ()) or reads(logp, others)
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
