"""The code in docstrings, docs and examples runs, and prints what it promises."""

import doctest
import importlib.util
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import fastmlp

ROOT = Path(__file__).parents[1]
HAS_ONNX = importlib.util.find_spec("skl2onnx") is not None
HAS_DASK = importlib.util.find_spec("distributed") is not None
MODULES = [
    found.name
    for found in pkgutil.walk_packages(fastmlp.__path__, "fastmlp.")
    if (HAS_ONNX or "onnx" not in found.name) and (HAS_DASK or "dask" not in found.name)
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_docstring_examples():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    # These name the package as their module, so doctest passes them over where they are defined.
    public = {name: getattr(fastmlp, name) for name in fastmlp.__all__}
    results.append(doctest.testmod(fastmlp, extraglobs={"np": np, "fastmlp": fastmlp, **public}))
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if PYTHON_BLOCK.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_code_in_page_runs(page):
    blocks = PYTHON_BLOCK.findall(page.read_text("utf-8"))
    exec("\n".join(b for b in blocks if HAS_ONNX or "onnx" not in b), {"__name__": page.stem})


def figures(example, pattern, capsys):
    runpy.run_path(str(ROOT / "examples" / example), run_name="__main__")
    return [float(figure) for figure in re.findall(pattern, capsys.readouterr().out)]


def test_digits_example_matches_scikit_learn(capsys):
    ours, theirs = figures("digits.py", r"accuracy ([\d.]+)%", capsys)
    assert ours == theirs > 95


@pytest.mark.parametrize("example", ["digits_full_batch.py", "own_loop.py"])
def test_example_reaches_95_percent(example, capsys):
    assert figures(example, r"accuracy ([\d.]+)%", capsys)[0] >= 95


@pytest.mark.slow
def test_cosine_example(capsys):
    assert figures("cosine.py", r"RMSE ([\d.]+)", capsys)[0] < 0.01
    assert Path("cosine.png").exists()


def test_lenet_head_matches_autograd(capsys):
    pytest.importorskip("torch")
    difference, accuracy = figures("lenet_head.py", r"(?:autograd|accuracy) ([\d.e-]+)", capsys)
    assert difference < 1e-5
    assert accuracy > 88


def test_api_reference_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "build_api.py"))["render"]
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == render(), "run docs/build_api.py"
