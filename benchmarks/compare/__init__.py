"""The comparison with peers and targets: ``python -m benchmarks.compare --help``."""
