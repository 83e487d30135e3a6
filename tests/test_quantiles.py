"""One network gives a list of quantiles."""

import numpy as np
import pytest
from models import assert_identical, regressor, task
from oracle import assert_close, make_data, twins
from scipy.stats import norm
from sklearn.metrics import d2_pinball_score, mean_pinball_loss

import fastmlp
from fastmlp import MLPRegressor, Network

X, _, target = task()
QUANTILES = [0.9, 0.1, 0.5]


def test_the_columns_are_the_quantiles_of_the_noise():
    random = np.random.default_rng(0)
    size = random.uniform(0, 1, (6000, 1))
    y = size[:, 0] + (0.2 + size[:, 0]) * random.normal(size=6000)
    settings = {"learning_rate": "cosine", "learning_rate_init": 0.01, "max_iter": 30}
    model = MLPRegressor("quantile", 16, quantile=QUANTILES, random_state=0, **settings)
    expected = size + (0.2 + size) * norm.ppf(QUANTILES)
    assert np.abs(model.fit(size, y).predict(size) - expected).mean() < 0.04


@pytest.mark.parametrize("form", [list, tuple, np.array])
def test_they_never_cross_even_untrained_and_far_from_the_data(form, tmp_path):
    model = regressor(loss="quantile", quantile=form(QUANTILES)).fit(X, target)
    predicted = model.predict(X * 100)
    assert predicted.shape == (60, 3)
    assert (np.diff(predicted[:, [1, 2, 0]]) >= 0).all()
    model.set_params(quantile=0.5).save(tmp_path / "model.npz")  # counts only from the next fit
    np.testing.assert_array_equal(fastmlp.load(tmp_path / "model.npz").predict(X * 100), predicted)
    assert model.fit(X, target).predict(X).shape == (60,)


def test_a_list_of_one_is_that_quantile_in_a_column():
    listed, single = (regressor(loss="quantile", quantile=q).fit(X, target) for q in ([0.8], 0.8))
    assert_identical(listed, single)
    np.testing.assert_array_equal(listed.predict(X), single.predict(X)[:, None], strict=True)


def test_the_network_agrees_with_the_reference_and_with_differences(isa):
    network, twin = twins([4, 6, 3], activation="tanh", loss="quantile", quantile=QUANTILES)
    rows = make_data(60, [4, 6, 3])[0]
    loss, gradients = network.loss_and_gradients(rows, target)
    assert_close([network.predict(rows)], [twin.predict(rows)], "float64")
    assert_close(gradients.coefs, twin.loss_and_gradients(rows, target)[1][0], "float64")

    def pinball():
        pairs = zip(network.forward(rows).T, QUANTILES, strict=True)
        return sum(mean_pinball_loss(target, column, alpha=q) for column, q in pairs)

    assert loss == pytest.approx(pinball())
    for place in np.ndindex(6, 3):
        network.coefs[1][place] += 1e-7
        assert (pinball() - loss) / 1e-7 == pytest.approx(gradients.coefs[1][place], abs=1e-6)
        network.coefs[1][place] -= 1e-7


@pytest.mark.parametrize("column", range(3))
def test_input_gradient_follows_the_sorted_columns(column):
    model = regressor(loss="quantile", quantile=QUANTILES, activation="tanh").fit(X, target)
    changes = [model.predict(X + step) - model.predict(X - step) for step in 1e-6 * np.eye(4)]
    expected = np.array(changes)[:, :, column].T / 2e-6
    np.testing.assert_allclose(model.input_gradient(X, column), expected, atol=1e-7)


def test_the_score_is_the_mean_pinball_d2():
    model = regressor(loss="quantile", quantile=QUANTILES, early_stopping=True).fit(X, target)
    pairs = zip(model.predict(X).T, QUANTILES, strict=True)
    expected = np.mean([d2_pinball_score(target, column, alpha=q) for column, q in pairs])
    assert model.score(X, target) == pytest.approx(expected)


@pytest.mark.parametrize("quantile", [[], [0.5, 0.5], [0.1, 1], [[0.1, 0.9]], ["0.5"], {0.5}])
def test_bad_lists(quantile):
    with pytest.raises(ValueError, match="quantile"):
        regressor(loss="quantile", quantile=quantile).fit(X, target)


def test_what_does_not_suit_a_list():
    model = regressor(loss="quantile", quantile=QUANTILES, warm_start=True).fit(X, target)
    network = Network([4, 2], loss="quantile", quantile=QUANTILES)
    for call in (
        model.to_sklearn,
        lambda: model.fit(X, X[:, :3]),
        lambda: model.set_params(quantile=[0.1, 0.9]).fit(X, target),
        lambda: regressor(quantile=QUANTILES).fit(X, target),
        lambda: network.predict(X),
        lambda: network.loss_and_gradients(X, target),
    ):
        with pytest.raises(ValueError, match="quantile"):
            call()
    assert model.quantiles_.tolist() == QUANTILES
