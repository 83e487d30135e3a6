"""Masked regression targets are missing. Every other missing value is refused."""

from collections import deque

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import assert_identical, classifier, regressor, task, weights
from oracle import assert_close, twins, weights_of
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import r2_score

from fastmlp import SGD, Adam, Network, reference

X, labels, target = task()
Y = np.abs(X[:, :3])
GAPS = np.random.default_rng(0).random(Y.shape) < 0.5
LOSSES = ["squared_error", "poisson", "absolute_error", "huber", "quantile"]


def hidden(values, mask, under=np.nan):
    return np.ma.array(np.where(mask, under, values), mask=mask)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_network_agrees_with_the_reference_and_with_differences(loss, isa):
    network, twin = twins([4, 6, 3], activation="tanh", loss=loss, alpha=0.1)
    y, row_weights = hidden(Y, GAPS), np.linspace(0, 2, 60)
    value, gradients = network.loss_and_gradients(X, y, row_weights)
    expected, by_reference = twin.loss_and_gradients(X, y, row_weights)
    assert value == pytest.approx(expected, rel=1e-12)
    assert_close(gradients.coefs, by_reference[0], "float64")
    for place in np.ndindex(6, 3):
        twin.coefs[1][place] += 1e-7
        change = twin.loss_and_gradients(X, y, row_weights)[0] - expected
        twin.coefs[1][place] -= 1e-7
        assert change / 1e-7 == pytest.approx(gradients.coefs[1][place], abs=1e-5)
    network.train_epoch(X, y, Adam(), 2)
    twin.train_epoch(X, y, reference.Adam(), 2)
    assert_close(weights_of(network), weights_of(twin), "float64")


@pytest.mark.parametrize("settings", [{}, {"solver": "lbfgs"}, {"early_stopping": True}], ids=str)
def test_what_lies_under_the_mask_is_never_read(settings):
    one, other = (
        regressor(loss="poisson", **settings).fit(X, y)
        for y in (hidden(Y, GAPS), list(hidden(Y, GAPS, -1e9)))
    )
    assert_identical(one, other)
    assert one.validation_scores_ == other.validation_scores_


@pytest.mark.parametrize("settings", [{}, {"loss": "quantile", "quantile": [0.2, 0.7]}], ids=str)
def test_a_row_without_targets_is_as_good_as_absent(settings):
    gaps = GAPS[:, 0]
    masked = regressor(solver="lbfgs", **settings).fit(X, hidden(target, gaps))
    dropped = regressor(solver="lbfgs", **settings).fit(X[~gaps], target[~gaps])
    np.testing.assert_allclose(weights(masked), weights(dropped))
    expected = dropped.score(X[~gaps], target[~gaps])
    assert masked.score(X, hidden(target, gaps)) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", [None, "loss", "r2", lambda model, X, y: model.score(X, y)])
def test_validation_leaves_out_missing_rows(scoring):
    gaps = GAPS[:, 0]
    masked, dropped = (
        regressor(early_stopping=True, scoring=scoring).fit(X, target, X_val=rows, y_val=y)
        for rows, y in ((X, hidden(target, gaps, 99)), (X[~gaps], target[~gaps]))
    )
    assert masked.validation_scores_ == pytest.approx(dropped.validation_scores_)


def test_each_output_is_scored_where_it_is_known():
    y = hidden(Y, GAPS, 99)
    model = regressor(early_stopping=True).fit(X, y, X_val=X, y_val=y)
    scores = [r2_score(Y[k, j], model.predict(X)[k, j]) for j, k in enumerate(~GAPS.T)]
    assert [model.score(X, y), model.best_validation_score_] == pytest.approx([np.mean(scores)] * 2)
    with pytest.raises(ValueError, match="only some of their targets"):
        model.set_params(scoring="r2").fit(X, y, X_val=X, y_val=y)


def test_nan_beside_a_mask_and_no_target_at_all_are_refused():
    y = hidden(Y, GAPS)
    y[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        regressor().fit(X, y)
    with pytest.raises(ValueError, match="no training row"):
        regressor().fit(X, np.ma.masked_all(60))


def with_nat(values):
    durations = (np.abs(values) * 9).astype("m8[s]")
    durations.flat[-1] = "NaT"
    return durations


def with_mask(values):
    return np.ma.array(values, mask=np.arange(values.size) == values.size - 1)


SPOILERS = {
    "durations": with_nat,
    "dates": lambda values: with_nat(values) + np.datetime64(0, "s"),
    "objects": lambda v: np.fromiter(with_nat(v).flat, object).reshape(v.shape),
    "lists": lambda v: np.fromiter(with_nat(v).flat, object).reshape(v.shape).tolist(),
    "pandas": lambda v: (pd.Series if v.ndim == 1 else pd.DataFrame)(with_nat(v)),
    "polars": lambda v: (pl.Series if v.ndim == 1 else pl.DataFrame)(with_nat(v).astype("m8[ms]")),
    "masked": with_mask,
    "list of masked": lambda values: list(with_mask(values)),
    "deque of masked": lambda values: deque(with_mask(values)),
}


@pytest.mark.parametrize("form", SPOILERS)
def test_missing_values_are_never_read_as_numbers(form):
    spoil, network = SPOILERS[form], Network([4, 1])
    rows, row_weights = spoil(X), spoil(np.ones(60))
    calls = [
        lambda: network.predict(rows),
        lambda: network.train_epoch(X, target, SGD(), sample_weight=row_weights),
        lambda: network.backward(X, spoil(X[:, :1])),
        lambda: classifier().fit(X, spoil(labels)),
        lambda: classifier().fit(X, labels).score(X, spoil(labels)),
    ]
    if "masked" not in form:
        calls += [lambda: regressor().fit(X, spoil(target))]
        calls += [lambda: network.loss_and_gradients(X, spoil(target))]
    for model in (classifier().fit(X, labels), regressor().fit(X, labels)):
        calls += [
            lambda model=model: model.predict(rows),
            lambda model=model: model.partial_fit(rows, labels),
            lambda model=model: model.fit(X, labels, row_weights),
            lambda model=model: model.score(X, labels, row_weights),
        ]
    for call in calls:
        with pytest.raises((ValueError, TypeError), match=r"NaT|NaN|missing|real number"):
            call()


def test_a_mask_that_hides_nothing_changes_nothing():
    for make in (classifier, regressor):
        held = map(np.ma.array, (X, labels, np.ones(60)))
        assert_identical(make().fit(*held), make().fit(X, labels, np.ones(60)))


@pytest.mark.parametrize("loss", ["softmax_cross_entropy", "binary_cross_entropy"])
def test_labels_cannot_be_missing(loss):
    with pytest.raises(ValueError, match="missing"):
        Network([4, 1], loss=loss).loss_and_gradients(X, with_mask(labels * 0))


@pytest.mark.parametrize(
    "y",
    [
        ["a", "b"] * 29 + ["a", np.nan],
        ("a", "b") * 29 + ("a", np.float32("nan")),
        [["a"], ["b"]] * 29 + [["a"], [np.nan]],
        pd.Series(["a", "b"] * 29 + ["a", None], dtype="string"),
        pl.Series(["a", "b"] * 29 + ["a", None]),
    ],
    ids=["list", "tuple", "column", "pandas", "polars"],
)
def test_a_gap_in_text_labels_is_neither_a_class_nor_a_mistake(y):
    model = classifier().fit(X, ["a", "b", "nan"] * 20)
    assert model.classes_.tolist() == ["a", "b", "nan"]
    for call in (model.fit, model.score):
        with pytest.raises(ValueError, match="missing"):
            call(X, y)


def test_a_deque_of_rows_keeps_their_masks():
    y, network = hidden(Y, GAPS, 99), Network([4, 3])
    assert_identical(regressor().fit(X, deque(y)), regressor().fit(X, y))
    assert network.loss_and_gradients(X, deque(y))[0] == network.loss_and_gradients(X, y)[0]


def test_a_masked_gradient_is_refused():
    network = Network([4, 1])
    gradients = network.loss_and_gradients(X, target)[1]
    gradients.coefs[0] = with_mask(gradients.coefs[0])
    with pytest.raises(ValueError, match="masked"):
        network.step(SGD(), gradients)


@pytest.mark.parametrize("rows", [1, 5])
def test_one_row_with_targets_has_no_r_squared(rows):
    y = np.ma.masked_all((rows, 3))
    y[0, :2] = 1
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(regressor().fit(X, Y).score(X[:rows], y))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_score_that_overflows_is_an_error_and_not_nan():
    with pytest.raises(ValueError, match="overflow"):
        regressor().fit(X, target).score(X, target * 1e200)


def test_nat_among_objects_is_found_wherever_sorting_leaves_it():
    for start in range(0, 200, 10):  # the place depends on the labels' hashes
        y = np.fromiter(with_nat(labels) + start, object)
        with pytest.raises(ValueError, match="missing"):
            classifier().fit(X, y)


def test_a_target_that_is_never_given_is_refused():
    y = np.ma.array(np.ones((9, 2)), mask=[[False, True]] * 9)
    with pytest.raises(ValueError, match="column 1 of y"):
        regressor().fit(np.eye(9), y)
