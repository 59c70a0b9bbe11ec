"""Pictures of fits and of their predictions.

Fits, or probabilities with their labels, go in. Out come Matplotlib's axes; it is imported when
one is drawn.
"""

from pymc_discpost.plots.decisions import calibration, net_benefit, value_of_information
from pymc_discpost.plots.fits import decision_boundary, learning_curves, posteriors

__all__ = [
    "calibration",
    "decision_boundary",
    "learning_curves",
    "net_benefit",
    "posteriors",
    "value_of_information",
]
