"""The values of a model's variables at each draw, as `pm.sample` records them."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from pymc_discpost.fitting.open_shapes import of_varying_shape, with_known_shapes, with_plain_inputs
from pymc_discpost.graph.batch import batch_all, stack_of
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.graph.interpret import Interpreter

# The bytes that intermediate results may take while draws are transformed.
_WORKING_MEMORY = 2**26


def is_random(graph: Variable) -> bool:
    """Whether the graph draws random numbers."""
    return any(isinstance(leaf.type, RandomType) for leaf in free_inputs([graph]))


def record(
    model: pm.Model,
    graphs: Mapping[str, Variable],
    point: Mapping[Variable, np.ndarray],
    positions: np.ndarray,
    rng: np.random.Generator | None = None,
) -> xr.Dataset:
    """Graphs of the variables in `point`, at positions of shape (chains, draws, size).

    One that cannot be computed is left out with a warning, so that the draws are not lost.
    """
    flat = positions.reshape(-1, positions.shape[2])
    arrays: dict[str, np.ndarray] = {}
    with suppress(Exception):  # Taken alone, the graph that is at fault will fail again.
        arrays = _all_at_once(graphs, point, flat)
    for name in (name for name in graphs if name not in arrays):
        try:
            arrays[name] = _alone(graphs[name], point, flat, np.random.default_rng(rng))
        except Exception as error:
            warnings.warn(
                f'"{name}" is left out of the trace, as it cannot be computed for every draw: '
                f"{error!r}",
                RuntimeWarning,
                stacklevel=2,
            )
    in_order = {name: arrays[name] for name in graphs if name in arrays}
    return _labelled(model, in_order, positions.shape[:2])


def _all_at_once(
    graphs: Mapping[str, Variable], point: Mapping[Variable, np.ndarray], positions: np.ndarray
) -> dict[str, np.ndarray]:
    """Those of the graphs that can take a stack of draws: not random, and of fixed shapes."""
    outputs, inputs = with_known_shapes(list(graphs.values()), point)
    varying = of_varying_shape(outputs, inputs)
    fixed = {
        name: output
        for name, output in zip(graphs, outputs, strict=True)
        if not is_random(output) and varying.isdisjoint(ancestors([output]))
    }
    stacks = {x: stack_of(x) for x in inputs}
    batched = batch_all(list(fixed.values()), stacks)
    results: list[np.ndarray] = []
    begin = 0
    step = 1
    while fixed and len(block := positions[begin : begin + step]):
        evaluate = Interpreter(dict(zip(stacks.values(), _split(block, point), strict=True)))
        values = [evaluate(graph) for graph in batched]
        if not begin:
            results = [np.empty((len(positions), *x.shape[1:]), x.dtype) for x in values]
            each = sum(getattr(x, "nbytes", 0) for x in evaluate.values.values())
            step = max(1, _WORKING_MEMORY // each)
        for result, x in zip(results, values, strict=True):
            result[begin : begin + len(block)] = x
        begin += len(block)
    return dict(zip(fixed, results, strict=True))


def _alone(
    graph: Variable,
    point: Mapping[Variable, np.ndarray],
    positions: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    with suppress(Exception):
        if found := _all_at_once({"": graph}, point, positions):
            return found[""]
    [graph], inputs = with_plain_inputs([graph], point)
    draws = (dict(zip(inputs, x, strict=True)) for x in zip(*_split(positions, point), strict=True))
    return np.stack([Interpreter(draw, rng)(graph) for draw in draws])


def _split(positions: np.ndarray, point: Mapping[Variable, np.ndarray]) -> list[np.ndarray]:
    """For each variable of the point, its values in a stack of flat positions."""
    pieces = np.split(positions, np.cumsum([x.size for x in point.values()])[:-1], axis=1)
    return [
        piece.reshape(len(piece), *x.shape).astype(variable.dtype)
        for piece, (variable, x) in zip(pieces, point.items(), strict=True)
    ]


def _labelled(
    model: pm.Model, arrays: Mapping[str, np.ndarray], leading: tuple[int, ...]
) -> xr.Dataset:
    variables = {}
    for name, values in arrays.items():
        named = dict(enumerate(model.named_vars_to_dims.get(name, ())))
        dims = [named.get(axis) or f"{name}_dim_{axis}" for axis in range(values.ndim - 1)]
        for axis, dim in enumerate(dims):
            # Labels of another length must not cost the draws.
            if len(model.coords.get(dim) or ()) not in (0, values.shape[axis + 1]):
                dims[axis] = f"{name}_dim_{axis}"
        variables[name] = (["chain", "draw", *dims], values.reshape(*leading, *values.shape[1:]))
    dataset = xr.Dataset(variables)
    coords = {dim: model.coords.get(dim) or range(n) for dim, n in dataset.sizes.items()}
    return dataset.assign_coords({dim: _labels(values) for dim, values in coords.items()})


def _labels(values: Sequence) -> Sequence:
    """A dim's labels in a form that xarray takes for one axis, even if each is a tuple."""
    is_nested = any(isinstance(label, tuple) for label in values)
    return pd.Index(values, tupleize_cols=False) if is_nested else list(values)
