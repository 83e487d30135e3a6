"""Validation data, scoring, and the epoch that is kept."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from models import classifier, regressor, task, weights
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, labels, target = task()
X_val, labels_val, target_val = task(40, seed=1)
SETTINGS = {"learning_rate_init": 0.1, "max_iter": 8}


def largest_error(model, X, y, sample_weight=1):
    return -np.abs((model.predict(X) - y) * sample_weight).max()


@pytest.mark.parametrize("val_weights", [None, np.linspace(0, 2, 40)])
@pytest.mark.parametrize(
    ("make", "scoring", "scorer"),
    [
        (classifier, None, "accuracy"),
        (classifier, "loss", "neg_log_loss"),
        (classifier, "f1_macro", "f1_macro"),
        (regressor, None, "r2"),
        (regressor, largest_error, largest_error),
    ],
)
def test_each_epoch_is_scored_and_the_best_is_kept(make, scoring, scorer, val_weights):
    y, y_val = (labels, labels_val) if make is classifier else (target, target_val)
    model = make(early_stopping=True, scoring=scoring, **SETTINGS)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=val_weights)
    epochs = [make(**SETTINGS | {"max_iter": count}).fit(X, y) for count in range(1, 9)]

    def curve(scorer):
        extra = {} if val_weights is None else {"sample_weight": val_weights}
        return np.array([metrics.get_scorer(scorer)(m, X_val, y_val, **extra) for m in epochs])

    losses = -curve("neg_log_loss") if make is classifier else -curve("neg_mean_squared_error") / 2
    np.testing.assert_allclose(model.validation_loss_curve_, losses)
    np.testing.assert_allclose(model.validation_scores_, curve(scorer))
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert model.best_iteration_ == np.argmax(model.validation_scores_) + 1
    np.testing.assert_array_equal(weights(model), weights(epochs[model.best_iteration_ - 1]))


def test_the_validation_loss_of_many_rows():
    many, _, y = task(30_000, seed=2)
    model = regressor(early_stopping=True, hidden_layer_sizes=(200, 200), max_iter=1)
    model.fit(X, target, X_val=many, y_val=y)
    expected = np.mean((model.predict(many) - y) ** 2) / 2
    assert model.validation_loss_curve_ == [pytest.approx(expected, rel=1e-12)]


def test_it_stops_when_the_score_stalls():
    scores = iter([1, 3, 2, 2, 2, 9])
    model = regressor(early_stopping=True, n_iter_no_change=2, max_iter=9)
    model.set_params(scoring=lambda *_: next(scores)).fit(X, target)
    assert (model.n_iter_, model.best_iteration_, model.stop_reason_) == (5, 2, "no_improvement")


@pytest.mark.filterwarnings("error::UserWarning:sklearn")
def test_scorers_see_feature_names_and_the_users_labels():
    frame, names = pd.DataFrame(X, columns=list("abcd")), np.array(["x", "y", "z"])[labels]
    named, plain = (classifier(early_stopping=True, scoring=name) for name in ("accuracy", None))
    assert named.fit(frame, names).validation_scores_ == plain.fit(X, labels).validation_scores_


def test_a_pipeline_transforms_the_validation_rows():
    with sklearn.config_context(enable_metadata_routing=True):
        model = regressor(early_stopping=True).set_fit_request(X_val=True, y_val=True)
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        pipeline.fit(100 * X + 50, target, X_val=100 * X_val + 50, y_val=target_val)
        score = pipeline.score(100 * X_val + 50, target_val)
    assert model.best_validation_score_ == pytest.approx(score)


@pytest.mark.parametrize(
    ("settings", "validation", "cause"),
    [
        ({"early_stopping": False}, {}, "early_stopping"),
        ({"solver": "lbfgs"}, {}, "X_val"),
        ({}, {"y_val": None}, "y_val"),
        ({}, {"X_val": X_val[:, :2]}, "features"),
        ({}, {"y_val": labels}, "rows"),
        ({}, {"y_val": labels_val + 1}, "label 3"),
        ({}, {"sample_weight_val": np.zeros(40)}, "zero"),
    ],
)
def test_bad_validation_data(settings, validation, cause):
    model = classifier(**{"early_stopping": True} | settings)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, labels, **{"X_val": X_val, "y_val": labels_val} | validation)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_losses_that_do_not_aim_at_the_mean_are_judged_by_the_loss(loss):
    model = regressor(loss=loss, early_stopping=True, **SETTINGS).fit(X, target)
    assert model.validation_scores_ == [-value for value in model.validation_loss_curve_]


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_cosine_schedule_runs_to_its_end(early_stopping):
    model = regressor(learning_rate="cosine", early_stopping=early_stopping, max_iter=30, tol=9)
    assert (model.fit(X, target).n_iter_, model.stop_reason_) == (30, "max_iter")


def test_a_scorer_must_give_a_number_at_least_once():
    scores = iter([np.nan, 1, np.nan])
    model = regressor(early_stopping=True, scoring=lambda *_: next(scores, np.nan))
    assert model.fit(X, target).best_iteration_ == 2
    before = weights(model)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, -target)
    np.testing.assert_array_equal(weights(model), before)


def test_a_quantile_is_validated_on_every_tenth_of_the_targets():
    def scoring(model, X, y):
        assert np.bincount(y.astype(int) // 20).tolist() == [2] * 10
        return 0

    model = regressor(loss="quantile", quantile=0.9, early_stopping=True, scoring=scoring)
    assert model.fit(task(200)[0], np.arange(200)).validation_scores_ == [0] * 3
