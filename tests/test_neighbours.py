"""Inside other tools, our estimators give what scikit-learn's give for the same seed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble, neural_network
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import HalvingGridSearchCV, HalvingRandomSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from tasks import TARGETS, X, estimator, outputs

import fastmlp

FRAME = pd.DataFrame(X, columns=list("abcde"))
TASKS = ["binary", "multiclass", "regression"]


def assert_agree(task, use, tolerance=1e-8):
    """Compare use(unfitted model, y) between the two libraries."""
    ours, theirs = (
        use(estimator(task, library, batch_size="auto", max_iter=10), TARGETS[task])
        for library in (fastmlp, neural_network)
    )
    assert np.ptp(theirs) > 0
    assert_allclose(ours, theirs, tolerance, tolerance)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_calibration(task, method):
    def use(model, y):
        calibrated = CalibratedClassifierCV(model, method=method, cv=2)
        return outputs(calibrated.fit(X, y, sample_weight=1 + X[:, 4] ** 2))

    assert_agree(task, use, 1e-6)


@pytest.mark.parametrize("task", TASKS)
def test_bagging(task):
    cls = ensemble.BaggingRegressor if task == "regression" else ensemble.BaggingClassifier
    assert_agree(task, lambda m, y: outputs(cls(m, 3, max_features=4, random_state=0).fit(X, y)))


@pytest.mark.parametrize("task", TASKS)
def test_stacking(task):
    cls = ensemble.StackingRegressor if task == "regression" else ensemble.StackingClassifier
    assert_agree(task, lambda m, y: outputs(cls([("mlp", m)], m, cv=2).fit(FRAME, y), FRAME))


@pytest.mark.parametrize("task", ["regression", "multioutput"])
def test_transformed_targets(task):
    def use(model, y):
        return TransformedTargetRegressor(model, transformer=StandardScaler()).fit(X, y).predict(X)

    assert_agree(task, use)


@pytest.mark.parametrize("cls", [HalvingGridSearchCV, HalvingRandomSearchCV])
@pytest.mark.parametrize("resource", ["n_samples", "max_iter"])
def test_halving_searches(cls, resource):
    def use(model, y):
        grid = {"learning_rate_init": np.logspace(-3, -1, 3), "hidden_layer_sizes": [3, (4, 4)]}
        low, high = (30, 120) if resource == "n_samples" else (2, 8)
        search = cls(
            model, grid, resource=resource, min_resources=low, max_resources=high, factor=2, cv=2,
            random_state=0, error_score="raise",
        )  # fmt: skip
        search.fit(X, y)  # from scikit-learn 1.10, cv_results_ holds only the last round
        return getattr(search, "all_cv_results_", search.cv_results_)["mean_test_score"]

    assert_agree("regression", use)


@pytest.mark.parametrize("task", TASKS)
def test_permutation_importance(task):
    def use(model, y):
        model.fit(FRAME, y)
        return permutation_importance(model, FRAME, y, n_repeats=2, random_state=0).importances

    assert_agree(task, use)


@pytest.mark.parametrize("task", [*TASKS, "multioutput"])
def test_partial_dependence(task):
    def use(model, y):
        return partial_dependence(model.fit(FRAME, y), FRAME, ["a", "b"], grid_resolution=3).average

    assert_agree(task, use)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_shap(task):
    shap = pytest.importorskip("shap")

    def use(model, y):
        model.fit(X, y)
        explainer = shap.KernelExplainer(getattr(model, "predict_proba", model.predict), X[:10])
        return explainer.shap_values(X[:3], silent=True)

    assert_agree(task, use)


def test_optuna():
    optuna = pytest.importorskip("optuna")

    def use(model, y):
        def objective(trial):
            model.set_params(
                learning_rate_init=trial.suggest_float("rate", 1e-3, 0.1, log=True),
                hidden_layer_sizes=(trial.suggest_int("width", 2, 9),),
                activation=trial.suggest_categorical("activation", ["relu", "tanh"]),
            )
            return cross_val_score(model, X, y, cv=2).mean()

        sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=3)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.optimize(objective, n_trials=6)
        return [trial.value for trial in study.trials]

    assert_agree("regression", use)


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_the_notebook_display(task):
    model = estimator(task, dropout=0.125)
    assert "Not fitted" in model._repr_html_()
    model.fit(FRAME.rename(columns={"a": "<script>a"}), TARGETS[task])
    html = model._repr_mimebundle_()["text/html"]
    assert "Not fitted" not in html
    assert all(text in html for text in (type(model).__name__, "dropout", "0.125", "coefs_"))
    assert "<script>a" not in html
    assert "dropout" in estimator_html_repr(make_pipeline(StandardScaler(), model))
