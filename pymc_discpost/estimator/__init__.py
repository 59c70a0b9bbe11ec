"""The scikit-learn classifier."""

from pymc_discpost.estimator.classifier import DiscriminativeClassifier

__all__ = ["DiscriminativeClassifier"]
