"""What differs between PyMC 5 (PyTensor 2, ArviZ 0.x) and PyMC 6 (PyTensor 3, ArviZ 1.x)."""

from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Apply, Constant
from pytensor.tensor import subtensor
from pytensor.tensor.type_other import NoneTypeT, SliceType

ARVIZ_0 = az.__version__.startswith("0.")
_EIGH = pt.linalg.eigh(pt.dmatrix())[0].owner.op
Eigh: Any = type(getattr(_EIGH, "core_op", _EIGH))


def _subtensor_ops(*names: str) -> tuple[type, ...]:
    return tuple(getattr(subtensor, name) for name in names if hasattr(subtensor, name))


INDEXING_OPS = _subtensor_ops("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
SCATTER_OPS = _subtensor_ops("AdvancedIncSubtensor", "AdvancedIncSubtensor1")


def index_tuple(op: Any, index_inputs: list) -> tuple:
    """The tuple between the brackets of an indexing op."""
    if hasattr(op, "idx_list"):
        return tuple(subtensor.indices_from_subtensor(index_inputs, op.idx_list))

    def entry(index: Any) -> Any:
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


def make_trace(groups: Mapping[str, xr.Dataset]) -> Any:
    """The container that `pm.sample` returns, from one dataset for each group."""
    if ARVIZ_0:
        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def trace_group(trace: Any, name: str) -> xr.Dataset | None:
    """One group of a trace as a dataset, if the trace has it."""
    group = getattr(trace, name, None)
    return group.to_dataset() if isinstance(group, xr.DataTree) else group


def psis(log_likelihood: np.ndarray, relative_ess: float) -> tuple[np.ndarray, float]:
    """Smoothed log weights that remove one row's likelihood from the draws, and Pareto's k."""
    if ARVIZ_0:
        log_weights, k = az.psislw(-log_likelihood, relative_ess)
    else:
        from arviz_stats.base import array_stats

        log_weights, k = array_stats.psislw(log_likelihood, r_eff=relative_ess, axis=-1)
    return log_weights, float(k)


def elpd_data(
    elpd_i: xr.DataArray,
    p: float,
    n_samples: int,
    pareto_k: xr.DataArray | None,
    good_k: float | None,
    n_folds: int | None = None,
) -> Any:
    """ArviZ's own record of a cross-validation: leave-one-out, or else K-fold."""
    elpd, se = float(elpd_i.sum()), float(np.sqrt(elpd_i.size * elpd_i.var()))
    warning = pareto_k is not None and bool((pareto_k > good_k).any())
    sizes = {"n_samples": n_samples, "n_data_points": elpd_i.size, "warning": warning}
    if ARVIZ_0:
        fields = {"elpd_loo": elpd, "se": se, "p_loo": p, **sizes, "loo_i": elpd_i}
        fields |= {} if pareto_k is None else {"pareto_k": pareto_k}
        fields |= {"scale": "log", "good_k": good_k}
        return az.ELPDData(data=list(fields.values()), index=list(fields))
    from arviz_stats import utils

    fields = {"elpd": elpd, "se": se, "p": p, **sizes, "scale": "log", "good_k": good_k}
    fields |= {"elpd_i": elpd_i, "pareto_k": pareto_k}
    if not hasattr(utils, "ELPDDataLOO"):  # Earlier 1.x releases have one class for every kind.
        return utils.ELPDData(kind="loo_kfold" if n_folds else "loo", **fields)
    if n_folds:
        return utils.ELPDDataLOOKFold(n_folds=n_folds, **fields)
    return utils.ELPDDataLOO(**fields)


def compare_unrounded(results: Mapping[str, Any], method: str) -> Any:
    """The table of `az.compare`, which ArviZ 1.x would round to the first digit of the error."""
    return az.compare(dict(results), method=method, **({} if ARVIZ_0 else {"round_to": "none"}))


def pointwise_elpd(result: Any) -> xr.DataArray:
    """Each row's score in the result of `elpd_data`."""
    return result["loo_i" if ARVIZ_0 else "elpd_i"]


def forest_figure(posteriors: Mapping[str, xr.Dataset]) -> Any:
    """ArviZ's forest plot of several fits, as a Matplotlib figure."""
    traces = {name: make_trace({"posterior": draws}) for name, draws in posteriors.items()}
    if ARVIZ_0:
        axes = az.plot_forest(list(traces.values()), model_names=list(traces), combined=True)
        return axes.flat[0].figure
    plots = az.plot_forest(traces, combined=True, backend="matplotlib")
    plots.add_legend("model")
    return plots.viz["figure"].item()
