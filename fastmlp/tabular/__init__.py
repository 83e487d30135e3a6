"""Ensembles of MLPs that take raw tables and need no settings."""

from fastmlp.tabular._estimators import TabularClassifier, TabularRegressor

__all__ = ["TabularClassifier", "TabularRegressor"]
