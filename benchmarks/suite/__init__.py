"""The asv suite, and the data and workloads that it shares with ``benchmarks.compare``.

asv imports every module here, as a top-level package: keep imports relative and free of the peers.
"""
