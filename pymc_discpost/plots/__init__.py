"""Pictures of fits and of their predictions.

Fits, or probabilities with their labels, go in. Out come Matplotlib's axes; it is imported when
one is drawn.
"""

from pymc_discpost.plots.curves import risk_over_visits, survival
from pymc_discpost.plots.decisions import net_benefit, roc, value_of_information
from pymc_discpost.plots.fits import decision_boundary, learning_curves, posteriors
from pymc_discpost.plots.reliability import calibration

__all__ = [
    "calibration",
    "decision_boundary",
    "learning_curves",
    "net_benefit",
    "posteriors",
    "risk_over_visits",
    "roc",
    "survival",
    "value_of_information",
]
