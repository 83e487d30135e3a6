import os

import pytest

import fastmlp
from fastmlp._engine.kernels import ISAS

os.environ["MPLBACKEND"] = "agg"


def supported(isa):
    with fastmlp.config_context(isa=isa):
        return fastmlp.get_config()["isa"] == isa


@pytest.fixture(params=[isa for isa in ISAS if supported(isa)])
def isa(request):
    """Runs the test on every instruction set that this CPU has."""
    with fastmlp.config_context(isa=request.param):
        yield request.param


@pytest.fixture(params=["auto", "blas", "dense", "sparse"])
def products(request):
    with fastmlp.config_context(products=request.param):
        yield request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
