import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

from fastmlp import MLPClassifier, TabularRegressor, plot

X, y = load_digits(return_X_y=True)


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)


def test_validation_curve_and_best_epoch_line_up_after_a_warm_fit(ax):
    model = MLPClassifier(5, max_iter=3, warm_start=True, random_state=0).fit(X, y)
    model.set_params(early_stopping=True, max_iter=4).fit(X, y)
    assert plot.training_curves(model, ax=ax) is ax
    training, validation, best = ax.lines
    assert list(training.get_ydata()) == model.loss_curve_
    assert list(validation.get_xdata()) == [4, 5, 6, 7]
    assert best.get_xdata()[0] == 4 + np.argmax(model.validation_scores_)


def test_each_unit_is_one_image(ax):
    model = MLPClassifier(5, max_iter=1).fit(X, y)
    sheet = plot.first_layer_weights(model, (4, 16), ax=ax).images[0].get_array()
    assert sheet.shape == (2 * 5 - 1, 3 * 17 - 1)
    np.testing.assert_array_equal(sheet[5:9, 17:33], model.coefs_[0][:, 4].reshape(4, 16))


def test_features_that_are_no_square_need_a_shape(ax):
    with pytest.raises(ValueError, match="image_shape"):
        plot.first_layer_weights(MLPClassifier(max_iter=1).fit(X[:, :10], y), ax=ax)


@pytest.mark.parametrize("draw", [plot.training_curves, plot.first_layer_weights, plot.importances])
def test_unfitted_models_are_refused(draw):
    with pytest.raises(NotFittedError):
        draw(MLPClassifier())


@pytest.fixture(scope="module")
def priced():
    a, b, noise = np.random.RandomState(0).normal(size=(3, 300))
    rows = [{"other": q, r"$\oops$ price": p, "same": 1} for p, q in zip(a, b, strict=True)]
    target = 3 * a + b + noise / 2
    return TabularRegressor(1, random_state=0).fit(rows, target), rows, target


def test_importances_are_sorted_and_names_stay_text(priced, ax):
    model = priced[0]
    plot.importances(model, max_columns=2, ax=ax).figure.canvas.draw()  # math text would raise
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\oops$ price", "other"]
    assert [bar.get_width() for bar in ax.patches] == list(model.feature_importances_[[1, 0]])


def test_intervals_mark_the_rows_that_they_miss(priced, ax):
    model, rows, target = priced
    plot.intervals(model, rows, target, coverage=0.5, max_rows=300, ax=ax)
    low, high = model.predict_interval(rows, 0.5).T
    missed = (target < low) | (target > high)
    predictions, _, outside = ax.lines
    np.testing.assert_array_equal(predictions.get_ydata(), np.sort(model.predict(rows)))
    assert set(outside.get_ydata()) == set(target[missed])
    assert ax.get_title() == f"50% prediction intervals cover {1 - missed.mean():.1%} of 300 rows"
