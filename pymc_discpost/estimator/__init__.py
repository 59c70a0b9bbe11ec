"""The scikit-learn classifiers: raw tables and labels go in, probabilities and reasons come out.

`base` holds all that they share. `arguments` turns those of `fit` into a `Training`, whose
`Design` reads later tables and whose adapter calls the family. Every question put to a fit goes
through a `families.scorer.Scorer`: the queries on a rewritten PyMC model, or a closed form.
"""

from pymc_discpost.estimator.classifier import DiscriminativeClassifier
from pymc_discpost.estimator.table_classifier import TableClassifier

__all__ = ["DiscriminativeClassifier", "TableClassifier"]
