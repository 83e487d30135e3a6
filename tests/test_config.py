"""Reporting and choosing what fastmlp runs on."""

import os

import numpy as np
import pytest
from models import run_python

import fastmlp
from fastmlp._engine.kernels import ISAS


def test_show_config(capsys):
    fastmlp.show_config()
    shown = dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert shown == {name: str(value) for name, value in fastmlp.get_config().items()}
    assert {"isa", "blas", "threads"} <= shown.keys()


def test_the_environment_caps_the_instruction_set():
    code = "import fastmlp; print(fastmlp.get_config()['isa'])"
    assert run_python(code, os.environ | {"FASTMLP_ISA": "baseline"}).strip() == "baseline"


def test_an_unknown_instruction_set_is_refused():
    before = fastmlp.get_config()
    with pytest.raises(ValueError, match="sse9"), fastmlp.config_context(isa="sse9"):
        pass
    assert fastmlp.get_config() == before


@pytest.mark.parametrize("cap", ISAS)
def test_every_cap_works_on_every_cpu(cap):
    """One setting may serve a fleet of x86 and Arm machines."""
    with fastmlp.config_context(isa=cap):
        assert fastmlp.get_config()["isa"] in ISAS[: ISAS.index(cap) + 1]
        assert np.isfinite(fastmlp.Network([3, 4, 2]).forward(np.ones((5, 3)))).all()


def test_bfloat16_is_reported_only_where_it_runs(isa):
    assert fastmlp.get_config()["bfloat16"] in ((True, False) if isa == "avx512" else (False,))
