"""Ensembles of MLPs that take raw tables and need no settings."""

from fastmlp.tabular._classifier import TabularClassifier
from fastmlp.tabular._regressor import TabularRegressor

__all__ = ["TabularClassifier", "TabularRegressor"]
