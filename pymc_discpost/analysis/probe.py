"""A random, valid point of a model, at which shapes are read and the analysis is tested.

It must be random: at the usual initial point all classes look alike, and faults go unseen.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import DimShuffle

from pymc_discpost.analysis.variables import ModelParts, ModelVariable
from pymc_discpost.compat.graphs import support_point
from pymc_discpost.graph.edit import before_casts
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.arrays import current_value, fill_gaps, gaps_in

_JITTER = 0.3
# Above this many cells, arrays are known by their shape alone.
LARGEST_PROBE = 20_000_000


def probe_point(parts: ModelParts, target: str) -> dict[Variable, np.ndarray]:
    """A value for each placeholder: the data, random labels, and random parameters."""
    rng = np.random.default_rng(0)
    values = {p: _without_gaps(current_value(c.live), p.dtype) for p, c in parts.containers.items()}
    evaluate = Interpreter(values)
    for variable in parts.variables:
        if variable.observed is None:
            value = _random_value(variable, evaluate, rng)
        else:
            value = observed_value(variable, evaluate)
            if variable.name == target and value.ndim:
                value = rng.permutation(_within_classes(variable, value, evaluate))
        value = np.asarray(value, variable.placeholder.dtype)
        values[variable.placeholder] = evaluate.values[variable.placeholder] = value
    return values


def _without_gaps(data: np.ndarray, dtype: str) -> np.ndarray:
    return fill_gaps(np.atleast_1d(data), dtype)[0].reshape(data.shape)


def observed_value(variable: ModelVariable, evaluate: Interpreter) -> np.ndarray:
    """The data of an observed variable, with some other value of it in each gap."""
    data = variable.observed
    assert data is not None
    if isinstance(data, scipy.sparse.spmatrix | scipy.sparse.sparray):
        if data.shape[0] * data.shape[1] <= LARGEST_PROBE:
            return data.toarray()
        return np.broadcast_to(np.zeros((), variable.placeholder.dtype), data.shape)
    if isinstance(data, Variable):
        data = np.asarray(evaluate(before_casts(data)))
    unusable = gaps_in(data)
    data = np.ma.getdata(data)
    unusable = unusable | np.isinf(data)
    if not unusable.any():
        return data
    return np.where(unusable, data[~unusable][0] if not unusable.all() else 0, data)


def _within_classes(target: ModelVariable, labels: np.ndarray, evaluate: Interpreter) -> np.ndarray:
    """Labels that are safe to index with. Those out of range are refused later, by name."""
    node = target.rv.owner
    if isinstance(node.op, pm.Categorical):
        return labels % np.shape(evaluate(node.inputs[-1]))[-1]
    if isinstance(node.op, pm.DiscreteUniform):
        return np.clip(labels, evaluate(node.inputs[-2]), evaluate(node.inputs[-1]))
    return labels % 2 if isinstance(node.op, pm.Bernoulli) else labels


def _random_value(
    variable: ModelVariable, evaluate: Interpreter, rng: np.random.Generator
) -> np.ndarray:
    rv = variable.rv
    transform = variable.transform
    is_discrete = not variable.placeholder.dtype.startswith("float")
    if is_discrete or transform is None:
        try:
            draw = evaluate(rv)
            if is_discrete or np.all(np.abs(draw) < 10):
                return draw
        except (NotImplementedError, ValueError, TypeError):
            pass  # Flat priors and some custom distributions cannot be drawn from.
    if isinstance(rv.owner.op, DimShuffle):
        centre = rv.owner.op(support_point(rv.owner.inputs[0]))
    else:
        centre = support_point(rv)
    if transform is None:
        centre = np.asarray(evaluate(centre))
        return centre if is_discrete else centre + _JITTER * rng.normal(size=centre.shape)
    free = np.nan_to_num(
        evaluate(transform.forward(centre, *rv.owner.inputs)), posinf=0.0, neginf=0.0
    )
    jittered = pt.as_tensor(free + _JITTER * rng.normal(size=np.shape(free)))
    return evaluate(transform.backward(jittered, *rv.owner.inputs))
