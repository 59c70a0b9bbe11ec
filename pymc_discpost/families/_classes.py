"""The target variable of a generative family."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable


def observe_classes(codes: np.ndarray, class_prior: float) -> TensorVariable:
    """Add the class probabilities "pi" and the target "c" to the current model, and return "c"."""
    classes = len(pm.modelcontext(None).coords["class"])
    pi = pm.Dirichlet("pi", np.full(classes, class_prior, dtype=float), dims="class")
    return pm.Categorical("c", pi, observed=codes, dims="row")
