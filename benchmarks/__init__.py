"""Benchmarks: the asv suite (``bench_*.py``) and the comparison with peers (``compare/``).

asv imports every module and regular package below this one. ``compare/`` needs PyTorch, JAX and
ONNX Runtime, so it has no ``__init__.py``, which keeps it out of asv's discovery.
"""
