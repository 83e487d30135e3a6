"""Reporting and choosing what fastmlp runs on."""

import os

import pytest
from models import run_python

import fastmlp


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
