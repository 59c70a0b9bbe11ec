"""The kinds of thing that the public functions take."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import arviz as az


class HasPoint(Protocol):
    """A point estimate, as `conditional_ml` returns it."""

    @property
    def point(self) -> Mapping[str, np.ndarray]: ...


# What `pm.sample` returns: an InferenceData on PyMC 5, and a DataTree on PyMC 6.
Trace: TypeAlias = "az.InferenceData | xr.DataTree"
# One value for each parameter, by name.
Point: TypeAlias = Mapping[str, ArrayLike]
# Anything that holds values of the parameters.
Fit: TypeAlias = "Trace | xr.Dataset | Point | HasPoint"
# The values of one variable.
Values: TypeAlias = ArrayLike | pd.DataFrame | pd.Series | xr.DataArray | scipy.sparse.spmatrix
# Values for some rows, by the names of observed variables and of `pm.Data`.
RowData: TypeAlias = Mapping[str, Values] | pd.DataFrame | xr.Dataset
# For some observed variables, by name: which cells to treat as unknown.
Masks: TypeAlias = Mapping[str, Values]
# The classes' probabilities in a population, in order or by name.
Prevalence: TypeAlias = ArrayLike | Mapping[object, float] | pd.Series | Literal["estimate"]
Seed: TypeAlias = int | np.random.Generator | None
