"""scikit-learn's installed MLP tests, with our classes in the place of its own."""

import runpy
from pathlib import Path
from unittest import mock

import pytest
from sklearn import neural_network

import fastmlp

# Each reads a private attribute. Our own tests cover the behaviour through public ones.
EXCLUDED = {
    "test_gradient": "calls _loss_grad_lbfgs",
    "test_learning_rate_warmstart": "reads _optimizer",
    "test_adaptive_learning_rate": "reads _optimizer",
    "test_n_iter_no_change": "reads _no_improvement_count",
    "test_n_iter_no_change_inf": "reads _no_improvement_count",
}
# These must raise the same type of error, but our message is our own.
REWORDED = {
    "test_nonfinite_params",
    "test_warm_start",
    "test_early_stopping_stratified",
    "test_mlp_partial_fit_after_fit",
    "test_minimum_input_sample_size",
}

with mock.patch.multiple(
    neural_network, MLPClassifier=fastmlp.MLPClassifier, MLPRegressor=fastmlp.MLPRegressor
):
    suite = runpy.run_path(str(Path(neural_network.__file__).parent / "tests" / "test_mlp.py"))
globals().update(
    {name: test for name, test in suite.items() if name[:5] == "test_" and name not in EXCLUDED}
)


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(autouse=True)
def ignore_wording(request, monkeypatch):
    if request.node.originalname in REWORDED:
        raises = pytest.raises
        monkeypatch.setattr(pytest, "raises", lambda error, match=None: raises(error))


def test_the_suite_runs_on_our_classes():
    assert suite["MLPClassifier"] is fastmlp.MLPClassifier
    assert suite["MLPRegressor"] is fastmlp.MLPRegressor
    assert EXCLUDED.keys() | REWORDED <= suite.keys()
