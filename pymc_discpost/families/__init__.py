"""Model families: functions from data to plain PyMC models.

Each takes ``(features, labels)``. But for `linear_gaussian`'s "t", the
target is named "c" and the class names are the coords of
the dim "class". Features are observed on their own scale, so new rows need no preparation.
"""

from pymc_discpost.families.gaussian_classes import gaussian_classes
from pymc_discpost.families.gaussian_mixtures import gaussian_mixtures
from pymc_discpost.families.hidden_markov import hidden_markov
from pymc_discpost.families.imputation import impute_per_chain
from pymc_discpost.families.linear_gaussian import linear_gaussian
from pymc_discpost.families.logistic_regression import logistic_regression
from pymc_discpost.families.mixture_of_ldas import mixture_of_ldas
from pymc_discpost.families.mixture_of_unigrams import mixture_of_unigrams
from pymc_discpost.families.naive_bayes import naive_bayes
from pymc_discpost.families.smooth.model import smooth_mixtures
from pymc_discpost.families.toy_gaussians import toy_gaussians
from pymc_discpost.tables import TableEncoding

__all__ = [
    "TableEncoding",
    "gaussian_classes",
    "gaussian_mixtures",
    "hidden_markov",
    "impute_per_chain",
    "linear_gaussian",
    "logistic_regression",
    "mixture_of_ldas",
    "mixture_of_unigrams",
    "naive_bayes",
    "smooth_mixtures",
    "toy_gaussians",
]
