"""The discriminative posterior for any generative PyMC model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pymc_discpost import families, logistic, plots
from pymc_discpost.checking.diagnostics import diagnose
from pymc_discpost.checking.explanation import explain
from pymc_discpost.checking.integration_error import integration_error
from pymc_discpost.checking.verification import verify
from pymc_discpost.compat.moved import MOVED as _MOVED
from pymc_discpost.errors import DataError, DataWarning, IntegrationWarning, ModelError
from pymc_discpost.fitting.point_estimates import conditional_ml
from pymc_discpost.fitting.sample import sample
from pymc_discpost.queries.gaps import impute
from pymc_discpost.queries.information import value_of_information
from pymc_discpost.queries.latents import infer
from pymc_discpost.queries.log_odds import contributions
from pymc_discpost.queries.probabilities import predict_proba
from pymc_discpost.queries.targets import log_predictive, predict
from pymc_discpost.rewriting.transforms import coupled, discriminative, generative
from pymc_discpost.saving import load, save
from pymc_discpost.validation.comparison import compare
from pymc_discpost.validation.leave_one_out import loo
from pymc_discpost.validation.refitting import kfold
from pymc_discpost.validation.scores import perplexity, report
from pymc_discpost.validation.thresholds import thresholds

if TYPE_CHECKING:
    from pymc_discpost.estimator import DiscriminativeClassifier as DiscriminativeClassifier
    from pymc_discpost.estimator import TableClassifier as TableClassifier

__version__ = "0.3.2"

# The classifiers are left out, so that `import *` works without scikit-learn.
__all__ = [
    "DataError",
    "DataWarning",
    "IntegrationWarning",
    "ModelError",
    "compare",
    "conditional_ml",
    "contributions",
    "coupled",
    "diagnose",
    "discriminative",
    "explain",
    "families",
    "generative",
    "impute",
    "infer",
    "integration_error",
    "kfold",
    "load",
    "log_predictive",
    "logistic",
    "loo",
    "perplexity",
    "plots",
    "predict",
    "predict_proba",
    "report",
    "sample",
    "save",
    "thresholds",
    "value_of_information",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name in _MOVED:
        return import_module(f"{__name__}.{name}")
    if name not in ("DiscriminativeClassifier", "TableClassifier"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        estimator = import_module("pymc_discpost.estimator")
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{name} needs {error.name}. Install scikit-learn, or this package "
            'with its "all" extra.'
        ) from error
    return getattr(estimator, name)
