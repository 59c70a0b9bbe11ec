"""Fit many models of one kind with one compilation: folds, grids and estimators."""
