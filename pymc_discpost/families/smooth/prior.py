"""The prior of `smooth_mixtures`, which its PyMC model and its closed form both read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from pymc_discpost.families._inputs import require_positive, require_whole
from pymc_discpost.families.smooth.basis import GAP, LINE, Basis, GapBasis
from pymc_discpost.tables.columns import Column

COMPONENTS = 4
# The mean and standard deviation of log "tau" for each kind of effect, in a table of ten columns.
_LOG_TAU = {
    "line": (-1.2, 1.0),
    "curve": (-2.7, 1.0),
    "value": (-2.5, 1.0),
    "component": (-0.7, 0.7),
    "interaction": (-2.0, 1.0),
    "gap": (-2.4, 1.5),
}
# The more columns there are, the less each is expected to say: tau falls as this power of them.
_CROWDING = 0.3
# Components differ mostly by straight lines, and by this much in their other terms.
_BENDS_IN_COMPONENTS = 0.4
# The mean and standard deviation of log "sparsity", the spread of the columns' log scales. From a
# narrow table to a wide one, it grows likelier that a few columns say everything.
_NARROW_COLUMNS = 30
_WIDE_COLUMNS = 1000
_LOG_SPARSITY = (-0.25, 0.2)
_WIDE_LOG_SPARSITY = (0.5, 0.4)
_WIDE_CROWDING = 0.4
_CURVINESS = 0.5
_CLASS_INTERCEPT = 1.5


class Parameter(NamedTuple):
    """A Normal variable, or if it `is_positive` one whose log is Normal."""

    dims: tuple[str, ...]
    mean: float | np.ndarray = 0.0
    sd: float | np.ndarray = 1.0
    is_positive: bool = False


@dataclass(frozen=True)
class SmoothPrior:
    """The parameters, and the constants that turn them into each component's weights.

    The classes' components are numbered together, class by class. Their weights are
    ``contrasts @ (effect * scale)``, where an effect's scale is ``fixed`` times the entry
    ``scale_index`` of the table ``tau[:, None] * exp(sparsity * relevance + bends * curviness)``.
    """

    basis: Basis
    classes: int
    components: int
    effect_scale: float

    def __post_init__(self) -> None:
        require_whole(1, components=self.components)
        require_positive(effect_scale=self.effect_scale)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """In the order of the flat vector."""
        mean, sd = np.array([_LOG_TAU[kind] for kind in self._effect_kinds]).T
        n_columns = sum(not isinstance(column, GapBasis) for column in self.basis.columns)
        mean += np.log(self.effect_scale) - _CROWDING * np.log(n_columns / 10)
        log_width = np.log(max(n_columns / _NARROW_COLUMNS, 1))
        mean -= _WIDE_CROWDING * log_width
        ends = [0, np.log(_WIDE_COLUMNS / _NARROW_COLUMNS)]
        pairs = zip(_LOG_SPARSITY, _WIDE_LOG_SPARSITY, strict=True)
        sparsity_mean, sparsity_sd = (float(np.interp(log_width, ends, pair)) for pair in pairs)
        return {
            "tau": Parameter(("effect_kind",), mean, sd, is_positive=True),
            "sparsity": Parameter((), sparsity_mean, sparsity_sd, is_positive=True),
            "relevance": Parameter(("column",)),
            "curviness": Parameter(("column",), sd=_CURVINESS),
            "intercept": Parameter(("contrast",), sd=np.where(self._rows, 1.0, _CLASS_INTERCEPT)),
            "effect": Parameter(("contrast", "term")),
        }

    def coords(self, columns: Sequence[Column]) -> dict[str, list[str]]:
        """The labels of the parameters' dims."""
        between = [f"class {k}" for k in range(1, self.classes)]
        within = [f"component {m}" for m in range(1, self.components)]
        return {
            "effect_kind": self._effect_kinds,
            "column": [str(column.name) for column in columns],
            "contrast": between + within + [f"{k} x {m}" for k in between for m in within],
            "term": self.basis.term_names(columns),
        }

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Helmert contrasts of the classes, of the components, and of both: (groups, groups - 1).

        They leave out only what all groups share, and favour no order of the classes.
        """
        between, within = (scipy.linalg.helmert(n).T for n in (self.classes, self.components))
        classes = np.ones((self.classes, 1))
        components = np.ones((self.components, 1))
        pairs = [(between, components), (classes, within), (between, within)]
        return np.hstack([np.kron(*pair) for pair in pairs])

    @cached_property
    def bends(self) -> np.ndarray:
        """1 for the kinds of effect that a column's "curviness" scales, as a column vector."""
        return np.isin(self._effect_kinds, ["curve", "value"])[:, None].astype(float)

    @cached_property
    def scale_index(self) -> np.ndarray:
        """For each effect, the flat position of its kind and its column."""
        kinds = np.where(self._rows[:, None], 2 + self._rows[:, None], self.basis.kinds)
        return kinds * len(self.basis.columns) + self.basis.owners

    @cached_property
    def fixed(self) -> np.ndarray:
        """The constant factor in each effect's scale."""
        is_bend = (self._rows[:, None] > 0) & (self.basis.kinds != LINE)
        return np.where(is_bend, _BENDS_IN_COMPONENTS, 1.0)

    @cached_property
    def _effect_kinds(self) -> list[str]:
        return [kind for kind in _LOG_TAU if kind != "gap" or GAP in self.basis.kinds]

    @cached_property
    def _rows(self) -> np.ndarray:
        """0 for a contrast of classes, 1 for one of components, and 2 for one of both."""
        between = self.classes - 1
        within = self.components - 1
        return np.repeat([0, 1, 2], [between, within, between * within])
