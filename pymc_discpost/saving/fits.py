"""`save` and `load`; docs/decisions.md describes the file."""

import os
from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.compat.sampling import data_groups
from pymc_discpost.compat.traces import make_trace, trace_groups
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.bounds import Bounds
from pymc_discpost.rewriting.record import Rewrite, known_target, read_plain, rewrite_of
from pymc_discpost.rewriting.transforms import with_weights
from pymc_discpost.rows.draws import posterior_of
from pymc_discpost.saving.file_format import FileFormat
from pymc_discpost.saving.probes import (
    has_same_prior,
    predicts_example,
    probe_example,
    take_probes,
    what_changed,
)
from pymc_discpost.saving.traces import restored, storable
from pymc_discpost.types import Fit, RowData, Trace

_FORMAT = FileFormat("pymc-discpost fit", 2, "pymc_discpost.save")
_EXTRAS = "rewrite"
_DATA_GROUPS = ("observed_data", "constant_data", "predictions_constant_data")
_OPTIONS = ("weight", "tie", "as_potential")
_RULE = ("method", "order", "following", "refinement")


def save(
    path: str | os.PathLike,
    model: pm.Model,
    idata: Fit,
    *,
    target: str | None = None,
    example: RowData | None = None,
) -> None:
    """Write a fit to one NetCDF file, without pickle.

    The file holds the trace, the rewrite's options, weights, masks and bounds, and the predictions
    for 12 rows under 4 draws. It holds neither the model nor its data: the trace's groups of data
    are left out. Whatever else the trace has for each row, such as a Deterministic or a coord, is
    kept.

    Parameters
    ----------
    path : str or path
        A failure leaves any file that was there whole.
    model, idata, target
        As in :func:`predict_proba`. The model must hold the rows that it was fitted to.
    example : dict, optional
        A few made-up rows that show every feature, as `data` is given to :func:`predict_proba`;
        with the target's values too, if it has no classes. With them, :func:`load` needs no
        training row. The file holds only the predictions for them.

    Examples
    --------
    >>> import tempfile, pymc_discpost as dp
    >>> def build():
    ...     with pm.Model() as model:
    ...         mu = pm.Normal("mu", shape=2)
    ...         c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...         x = pm.Normal("x", mu[c], 1, observed=[-1.2, 0.1, 0.8])
    ...     return model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/fit.nc", dp.discriminative(build(), "c"), {"mu": [-1.0, 1.0]})
    ...     model, idata = load(f"{folder}/fit.nc", build())
    >>> dp.predict_proba(model, idata, {"x": [1.0]}).values.round(3)
    array([[0.119, 0.881]])
    """
    rewrite = rewrite_of(model, target)
    rewrite.require_training_rows("Saving")
    posterior = posterior_of(idata)
    row = rewrite.analysis.row
    table = rewrite.table()
    if table.is_stale:
        raise DataError(
            "The model's rows were replaced, but not their labels or weights, so load could not "
            "know it again. Set the training rows again before saving."
        )
    extras = take_probes(rewrite, posterior)
    if example is not None:
        extras["example"] = probe_example(rewrite, posterior, example)
    if table.weights is not None:
        extras["weights"] = ("training_row", table.weights)
    arrays, known_in_part = _masks_and_bounds(rewrite)
    extras = extras.assign(arrays)
    # Where PyMC imputes a variable, its draws repeat the cells that were seen.
    seen = [site.name for site in [row.target, *row.features]]
    trace = trace_groups(idata) | {"posterior": posterior.drop_vars(seen, errors="ignore")}
    groups = {name: storable(group) for name, group in trace.items() if name not in _DATA_GROUPS}
    settings = {name: getattr(rewrite, name) for name in (*_OPTIONS, "latents")} | {
        **known_in_part,
        "target": row.target.name,
        "classes": _class_names(rewrite),
        "integration": _rule(rewrite.integration),
        "data_groups": [name for name in trace if name in _DATA_GROUPS],
    }
    _FORMAT.write(path, settings, groups | {_EXTRAS: extras})


def load(
    path: str | os.PathLike, model: pm.Model, *, example: RowData | None = None
) -> tuple[pm.Model, Trace]:
    """Read a fit that :func:`save` wrote.

    Parameters
    ----------
    path : str or path
    model : pm.Model
        The plain model, built again by your code with the same rows. If you changed the model
        after its rewrite, as by ``pm.do``, do all that again and pass the result.
    example : dict, optional
        The rows that :func:`save` was given. The model may then be built on any rows, as long as
        it predicts these as it did. So a constant that your code takes from the data, such as a
        column's mean, must be given its training value. The result serves new rows; what needs
        the training rows, as do :func:`loo` and ``prevalence``, is refused.

    Returns
    -------
    model : pm.Model
        Rewritten as it was when saved. A plain model's fit comes back as :func:`generative`'s.
    idata : InferenceData or DataTree
        The trace, with the groups of data that it had filled in from the model.

    Raises
    ------
    ModelError
        If the model's predictions, likelihood or prior are no longer those that were saved.
    DataError
        If the file is damaged, or is not a saved fit.
    """
    settings, groups, _ = _FORMAT.read(path)
    extras = groups.pop(_EXTRAS)
    trace = {name: restored(group, model) for name, group in groups.items()}
    if example is not None and "example" not in extras:
        raise DataError(
            f"{path} was saved without example=, so only the training rows can show that this is "
            "its model. Load it with those, and save it again with an example."
        )
    try:
        if example is None:
            rewritten = model if known_target(model) else _rewritten(model, settings, extras)
            rewrite = rewrite_of(rewritten, settings["target"])
            change = what_changed(rewrite, trace["posterior"], extras)
        else:
            rewrite = _on_other_rows(model, settings, trace["posterior"], extras)
            rewritten = assemble(model, rewrite)
            is_same = predicts_example(rewrite_of(rewritten), trace["posterior"], example, extras)
            change = None if is_same else "it predicts the example differently"
    except (DataError, ModelError) as error:
        raise _not_the_model(path, str(error)) from error
    if change is None and _class_names(rewrite) != settings["classes"]:
        change = f"the classes were {settings['classes']}"
    if change is not None:
        raise _not_the_model(path, change)
    held = settings["data_groups"] if example is None else ()
    data = {name: x for name, x in data_groups(rewritten).items() if name in held}
    return rewritten, make_trace(trace | data)


def _masks_and_bounds(rewrite: Rewrite) -> tuple[dict[str, xr.DataArray], dict]:
    """The arrays of `hide` and `within`, and settings that name them."""
    arrays: dict[str, xr.DataArray] = {}

    def stored(values: np.ndarray) -> str:
        key = f"array_{len(arrays)}"
        arrays[key] = xr.DataArray(values, dims=[f"{key}_{axis}" for axis in range(values.ndim)])
        return key

    settings: dict = {"hide": [{n: stored(x) for n, x in way.items()} for way in rewrite.hide]}
    if (within := rewrite.within) is not None:
        settings["within"] = {
            "ends": [
                {"data": x} if isinstance(x, str) else {"array": stored(x)} for x in within.ends
            ],
            "possible": None if within.possible is None else stored(within.possible),
        }
    return arrays, settings


def _with_masks_and_bounds(rewrite: Rewrite, settings: dict, arrays: xr.Dataset) -> Rewrite:
    """The inverse of `_masks_and_bounds`. A file of version 1 has neither."""
    values = {key: array.to_numpy() for key, array in arrays.items()}
    hide = [{name: values[key] for name, key in way.items()} for way in settings.get("hide", ())]
    within = settings.get("within") and Bounds(
        [end.get("data") or values[end["array"]] for end in settings["within"]["ends"]],
        values.get(settings["within"]["possible"]),
    )
    return replace(rewrite, hide=tuple(hide), within=within)


def _rule(integration: Integration) -> dict:
    """`splits` is left out unless it is set, so that earlier releases can read the rest."""
    return {name: getattr(integration, name) for name in _RULE + ("splits",) * integration.splits}


def _class_names(rewrite: Rewrite) -> list[str]:
    return list(map(str, rewrite.analysis.target.class_names))


def _read(model: pm.Model, settings: dict) -> Rewrite:
    integration = Integration(**settings["integration"])
    rewrite = read_plain(model, settings["target"], settings["latents"], integration)
    return replace(rewrite, **{name: settings[name] for name in _OPTIONS})


def _on_other_rows(
    model: pm.Model, settings: dict, posterior: xr.Dataset, extras: xr.Dataset
) -> Rewrite:
    """Without the weights, masks and bounds, which are those of the training rows."""
    rewrite = _read(model, settings)
    is_same = has_same_prior(rewrite_of(assemble(model, rewrite)), posterior, extras)
    return replace(rewrite, has_training_rows=False, has_fitted_prior=is_same)


def _rewritten(model: pm.Model, settings: dict, extras: xr.Dataset) -> pm.Model:
    rewrite = _read(model, settings)
    if "weights" in extras:
        rewrite = with_weights(rewrite, extras["weights"].to_numpy())
    return assemble(model, _with_masks_and_bounds(rewrite, settings, extras))


def _not_the_model(path: str | os.PathLike, change: str) -> ModelError:
    return ModelError(
        f"This is not the model that {path} was saved from: {change.rstrip('.')}. Build it with "
        "the same code and the same rows, or fit it again. xarray.open_datatree reads the draws "
        "without a model."
    )
