"""Benchmarks of the tabular estimators."""
