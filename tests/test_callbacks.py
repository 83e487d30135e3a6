"""scikit-learn's callbacks watch and stop a fit."""

import pickle

import numpy as np
import pytest
import sklearn
from models import (
    SPLITS_SCORES,
    assert_identical,
    classifier,
    monitor_of,
    regressor,
    scores_of,
    task,
)
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, labels, target = task()
solvers = pytest.mark.parametrize("solver", ["adam", "lbfgs"])


class StopAfter(FitCallback):
    def __init__(self, iterations):
        self.iterations, self.events, self.models = iterations, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        return context.task_name == "iteration" and context.task_id + 1 == self.iterations


@solvers
@pytest.mark.filterwarnings("error")
def test_a_callback_stops_the_fit(solver):
    callback = StopAfter(2)
    model = regressor(solver=solver, max_iter=9).set_callbacks(callback).fit(X, target)
    assert (model.n_iter_, model.stop_reason_) == (2, "callback")
    iterations = ["begin iteration", "end iteration"] * 2
    assert callback.events == ["setup", "begin fit", *iterations, "end fit", "teardown"]


@solvers
def test_each_iterations_model_is_a_snapshot(solver):
    callback = StopAfter(None)
    regressor(solver=solver, activation="prelu").set_callbacks(callback).fit(X, target)
    for count in (1, 2, 3):
        expected = regressor(solver=solver, activation="prelu", max_iter=count).fit(X, target)
        assert_identical(callback.models[count - 1], expected)


@solvers
@pytest.mark.parametrize("row_weights", [None, np.linspace(0, 2, 60)])
def test_scoring_monitor(solver, row_weights):
    monitor = monitor_of("r2")
    regressor(solver=solver).set_callbacks(monitor).fit(X, target, row_weights)
    expected = [
        regressor(solver=solver, max_iter=count)
        .fit(X, target, row_weights)
        .score(X, target, row_weights)
        for count in (3, 1, 2, 3)  # the whole fit comes first
    ]
    assert [row["r2"] for row in scores_of(monitor.get_logs())] == pytest.approx(expected)


def test_a_monitors_scorer_need_not_take_weights():
    monitor = monitor_of({"rows": lambda model, X, y: len(y)})
    classifier(early_stopping=True).set_callbacks(monitor).fit(X, labels)
    assert [row["rows"] for row in scores_of(monitor.get_logs())] == [54] * 4


def test_progress_bar(capsys):
    model = classifier().set_callbacks(ProgressBar()).fit(X, labels)
    shown = capsys.readouterr().out
    assert "MLPClassifier" in shown
    assert "100%" in shown
    assert_identical(model, classifier().fit(X, labels))


def test_partial_fit_and_pickle():
    model = regressor().set_callbacks(StopAfter(None)).partial_fit(X, target)
    model = pickle.loads(pickle.dumps(model)).partial_fit(X, target)
    assert_identical(model, regressor().partial_fit(X, target).partial_fit(X, target))


def test_inside_a_pipeline_and_a_search(capsys):
    monitor = monitor_of("accuracy")
    model = classifier(max_iter=9).set_callbacks(StopAfter(2), monitor)
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [0, 1]}, cv=2, error_score="raise")
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(X, labels)
    best = search.best_estimator_[-1]
    assert (best.n_iter_, best.stop_reason_) == (2, "callback")
    assert sum(row["task_name"] == "iteration" for row in scores_of(monitor.get_logs())) == 5 * 2
    assert "MLPClassifier" in capsys.readouterr().out


class FullDisk(FitCallback):
    def on_fit_task_end(self, estimator, context):
        raise OSError


@pytest.mark.parametrize("rows", [16, 60])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_callback_that_raises_undoes_the_call(method, rows):
    model, twin = (regressor(warm_start=True).fit(X, target) for _ in range(2))
    with pytest.raises(OSError):
        getattr(model.set_callbacks(FullDisk()), method)(X[:rows], target[:rows])
    assert_identical(model.set_callbacks().fit(X, target), twin.fit(X, target))


class HalveTheRate(FitCallback):
    def on_fit_task_end(self, estimator, context):
        estimator.learning_rate_init /= 2


def test_a_callback_may_set_the_rate():
    steered = regressor(shuffle=False).set_callbacks(HalveTheRate()).fit(X, target)
    expected = regressor(shuffle=False)
    for rate in (0.001, 0.0005, 0.00025):
        expected.set_params(learning_rate_init=rate).partial_fit(X, target)
    assert_identical(steered, expected)


@pytest.mark.parametrize("weighted", ["rows", "classes"])
def test_weights_and_callbacks_with_metadata_routing(weighted):
    row_weights = np.linspace(0, 2, 60) if weighted == "rows" else None
    model = classifier(class_weight={0: 2} if weighted == "classes" else None)
    expected = clone(model).fit(X, labels, row_weights)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_callbacks(ProgressBar(), StopAfter(None)).fit(X, labels, row_weights)
    assert_identical(model, expected)


@pytest.mark.skipif(not SPLITS_SCORES, reason="ScoringMonitor takes validation rows from 1.10")
@pytest.mark.parametrize("own_rows", [False, True])
def test_a_monitor_gets_the_validation_rows_and_their_weights(own_rows):
    row_weights = np.linspace(1, 2, 60)
    validation = {"X_val": X[:9], "y_val": target[:9], "sample_weight_val": row_weights[:9]}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("r2").set_score_request(sample_weight="sample_weight_val")
        monitor = ScoringMonitor(scoring_val=scorer)
        model = regressor(early_stopping=True).set_callbacks(monitor)
        model.fit(X, target, row_weights, **validation if own_rows else {})
    scores = [row["score"] for row in monitor.get_logs().val_scores[1:]]
    assert scores == pytest.approx(model.validation_scores_)
