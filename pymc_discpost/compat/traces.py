"""ArviZ's traces, cross-validation results and plots. It is slow to import, as it loads pyplot."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from pymc_discpost.types import Trace

if TYPE_CHECKING:
    import arviz as az
    from matplotlib.figure import Figure

# ArviZ's record of a cross-validation: a Series in 0.x, and a dataclass since.
Elpd: TypeAlias = "az.ELPDData"

ARVIZ_0 = version("arviz").startswith("0.")


def make_trace(groups: Mapping[str, xr.Dataset]) -> Trace:
    """The container that `pm.sample` returns, from one dataset for each group."""
    if ARVIZ_0:
        import arviz as az

        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def trace_group(trace: object, name: str) -> xr.Dataset | None:
    """One group of a trace as a dataset, if the trace has it."""
    group = getattr(trace, name, None)
    return group.to_dataset() if isinstance(group, xr.DataTree) else group


def trace_groups(trace: object) -> dict[str, xr.Dataset]:
    """All the groups of a trace; none of anything else."""
    if isinstance(trace, xr.DataTree):
        return {name: node.to_dataset() for name, node in trace.children.items()}
    import arviz as az

    return dict(trace.items()) if ARVIZ_0 and isinstance(trace, az.InferenceData) else {}


def psis(log_likelihood: np.ndarray, relative_ess: float) -> tuple[np.ndarray, float]:
    """Smoothed log weights that remove one row's likelihood from the draws, and Pareto's k."""
    if ARVIZ_0:
        import arviz as az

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
    **extras: object,
) -> Elpd:
    """ArviZ's own record of leave-one-out, or else of K-fold, with `extras` as attributes."""
    elpd = float(elpd_i.sum())
    # As the installed ArviZ computes it: with the sample variance since 1.0.
    se = float(np.sqrt(elpd_i.size * elpd_i.var(ddof=int(not ARVIZ_0 and elpd_i.size > 1))))
    warning = pareto_k is not None and bool((pareto_k > good_k).any())
    sizes = {"n_samples": n_samples, "n_data_points": elpd_i.size, "warning": warning}
    if ARVIZ_0:
        import arviz as az

        fields = {"elpd_loo": elpd, "se": se, "p_loo": p, **sizes, "loo_i": elpd_i}
        fields |= {} if pareto_k is None else {"pareto_k": pareto_k}
        fields |= {"scale": "log", "good_k": good_k, **extras}
        return az.ELPDData(data=list(fields.values()), index=list(fields))
    from arviz_stats import utils

    fields = {"elpd": elpd, "se": se, "p": p, **sizes, "scale": "log", "good_k": good_k}
    fields |= {"elpd_i": elpd_i, "pareto_k": pareto_k}
    if not hasattr(utils, "ELPDDataLOO"):  # Earlier 1.x releases have one class for every kind.
        result = utils.ELPDData(kind="loo_kfold" if n_folds else "loo", **fields)
    elif n_folds:
        result = utils.ELPDDataLOOKFold(n_folds=n_folds, **fields)
    else:
        result = utils.ELPDDataLOO(**fields)
    vars(result).update(extras)
    return result


def is_elpd(result: object) -> bool:
    """Whether this is the record of a cross-validation."""
    import arviz as az

    return isinstance(result, az.ELPDData)


def compare_unrounded(results: Mapping[str, Elpd], method: str) -> pd.DataFrame:
    """The table of `az.compare`, which ArviZ 1.x would round to the first digit of the error."""
    import arviz as az

    return az.compare(dict(results), method=method, **({} if ARVIZ_0 else {"round_to": "none"}))


def pointwise_elpd(result: Elpd) -> xr.DataArray:
    """Each row's score in the result of `elpd_data`."""
    return result["loo_i" if ARVIZ_0 else "elpd_i"]


def forest_figure(posteriors: Mapping[str, xr.Dataset]) -> "Figure":
    """ArviZ's forest plot of several fits, as a Matplotlib figure."""
    import arviz as az

    traces = {name: make_trace({"posterior": draws}) for name, draws in posteriors.items()}
    if ARVIZ_0:
        axes = az.plot_forest(list(traces.values()), model_names=list(traces), combined=True)
        return axes.flat[0].figure
    plots = az.plot_forest(traces, combined=True, backend="matplotlib")
    plots.add_legend("model")
    return plots.viz["figure"].item()
