"""Which instruction set, product path, BLAS and threads are in use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastmlp._engine import blas, fastmlp_threads, kernels
from fastmlp._version import __version__

kernels.select(
    os.environ.get("FASTMLP_ISA") or "avx512", os.environ.get("FASTMLP_PRODUCTS") or "auto"
)


def get_config() -> dict[str, Any]:
    """Describe what fastmlp runs on.

    Returns
    -------
    dict
        ``version``; ``isa``, the instruction set; ``products``, the path for matrix products;
        ``bfloat16``, whether ``precision="bfloat16"`` runs in bfloat16 here and not in float32;
        ``blas``, the loaded BLAS libraries; ``threads``, what ``n_threads=None`` stands for now.

    Examples
    --------
    >>> get_config()["isa"] in ("avx512", "avx2", "neon", "baseline")
    True
    """
    isa, products = kernels.selected()
    libraries = sorted(
        f"{found['internal_api']} {found['version']} {found.get('architecture') or ''}".strip()
        for found in blas.libraries().info()
    )
    if blas.is_accelerate():
        libraries.insert(0, "Accelerate")
    return {
        "version": __version__,
        "isa": isa,
        "products": products,
        "bfloat16": kernels.runs_bfloat16(),
        "blas": ", ".join(libraries) or "SciPy's, unknown to threadpoolctl",
        "threads": fastmlp_threads.default_threads(),
    }


def show_config() -> None:
    """Print :func:`get_config`, one line for each entry."""
    for name, value in get_config().items():
        print(f"{name:>8}: {value}")


@contextmanager
def config_context(*, isa: str | None = None, products: str | None = None) -> Iterator[None]:
    """Choose the kernels for calls that start inside the block, in every thread.

    Parameters
    ----------
    isa : {"avx512", "avx2", "neon", "baseline"}, optional
        The widest instruction set to use, like ``FASTMLP_ISA``. "baseline" is what every CPU of
        the architecture has: SSE2 on x86-64, and NEON on Arm.
    products : {"auto", "blas", "dense", "sparse"}, optional
        Send all dense matrix products to BLAS, to the dense tiles or to the tiles that skip
        zeros, like ``FASTMLP_PRODUCTS``. "auto" picks for each product.

    Examples
    --------
    >>> with config_context(products="blas"):
    ...     get_config()["products"]
    'blas'
    """
    before = kernels.selected()
    kernels.select(isa or before[0], products or before[1])
    try:
        yield
    finally:
        kernels.select(*before)
