"""Imports point down, and never in a circle."""

import ast
import graphlib
from pathlib import Path

import pytest
from models import classifier
from sklearn.callback import ProgressBar

import fastmlp
from fastmlp._estimators.callbacks import callbacks_of

ROOT = Path(fastmlp.__file__).parent
# From the top. The package's own __init__ is "".
LAYERS = [
    "", "plot", "dask", "_export", "tabular", "_estimators", "_training", "_network", "_config",
    "_storage", "_engine", "reference", "_typing", "_version",
]  # fmt: skip


def module_of(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_of(path): path for path in ROOT.rglob("*") if path.suffix in (".py", ".pyi")}


def imports_of(module):
    """Yields every dotted name, also from inside functions and TYPE_CHECKING blocks."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports_of(module):
    names = (name for name in imports_of(module) if name.split(".")[0] == "fastmlp")
    return {name if name in FILES else name.rpartition(".")[0] for name in names} - {module}


def layer_of(module):
    return [*module.split("."), ""][1]


@pytest.mark.parametrize("module", FILES)
def test_imports_point_down(module):
    layer = layer_of(module)
    for imported in own_imports_of(module):
        assert LAYERS.index(layer_of(imported)) >= LAYERS.index(layer), imported
        if layer_of(imported) == "_engine":
            assert layer in ("_network", "_config", "_engine"), imported


def test_there_is_no_circle():
    graph = {module: own_imports_of(module) for module in FILES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= FILES.keys()


@pytest.mark.parametrize("module", FILES)
def test_scikit_learn_is_used_only_above_training_and_by_public_names(module):
    for name in imports_of(module):
        if name.split(".")[0] == "sklearn":
            assert LAYERS.index(layer_of(module)) < LAYERS.index("_training"), name
            assert "._" not in name


def test_the_one_private_name_of_scikit_learn_still_holds_the_callbacks():
    assert not callbacks_of(classifier())
    assert callbacks_of(classifier().set_callbacks(ProgressBar()))
    assert not callbacks_of(classifier().set_callbacks(ProgressBar()).set_callbacks())
