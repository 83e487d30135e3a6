"""Pictures of a fitted model. They need matplotlib: ``pip install "fastmlp[plot]"``."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from fastmlp.tabular._regressor import target_columns


def training_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss by iteration, and with early stopping the validation loss and the best epoch.

    Parameters
    ----------
    model : MLPClassifier or MLPRegressor
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastmlp import MLPClassifier
    >>> model = MLPClassifier(solver="lbfgs").fit([[0], [1]], [0, 1])
    >>> training_curves(model).get_ylabel()
    'loss'
    """
    check_is_fitted(model, "loss_curve_")
    ax = ax or plt.subplots(layout="constrained")[1]
    iterations = np.arange(1, len(model.loss_curve_) + 1)
    ax.plot(iterations, model.loss_curve_, label="training")
    if validation := getattr(model, "validation_loss_curve_", None):
        # Earlier calls may have run without validation, so the curves end together.
        ax.plot(iterations[-len(validation) :], validation, label="validation")
        if model.best_iteration_ is not None:
            best = len(iterations) - model.n_iter_ + model.best_iteration_
            ax.axvline(best, color="gray", linestyle=":", label="epoch kept")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="iteration" if model.solver == "lbfgs" else "epoch", ylabel="loss")
    ax.legend()
    return ax


def first_layer_weights(
    model: Any,
    image_shape: tuple[int, int] | None = None,
    *,
    max_units: int = 64,
    ax: Axes | None = None,
) -> Axes:
    """Draw each first-layer unit's weights as an image: red is positive and blue negative.

    Parameters
    ----------
    model : MLPClassifier or MLPRegressor
        A fitted model whose features are an image's pixels, row by row.
    image_shape : (int, int), optional
        The images' height and width; by default they are square.
    max_units : int, default=64
        Only this many units are drawn, from the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from fastmlp import MLPClassifier
    >>> model = MLPClassifier(16, max_iter=500).fit(*load_digits(return_X_y=True))
    >>> first_layer_weights(model).get_title()
    'Weights of 16 first-layer units'
    """
    check_is_fitted(model, "coefs_")
    if max_units < 1:
        raise ValueError(f"max_units must be at least 1, not {max_units}.")
    units = np.asarray(model.coefs_[0]).T[:max_units]
    count, pixels = units.shape
    height, width = image_shape or (math.isqrt(pixels),) * 2
    if height * width != pixels:
        raise ValueError(f"{pixels} features are no {height} x {width} image: pass image_shape.")

    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = np.full((rows * columns, height + 1, width + 1), np.nan)  # NaN leaves a gap
    cells[:count, :height, :width] = units.reshape(count, height, width)
    sheet = cells.reshape(rows, columns, height + 1, -1).swapaxes(1, 2)
    limit = float(np.quantile(np.abs(units), 0.995)) or 1  # a few outliers would pale the rest

    ax = ax or plt.subplots(layout="constrained")[1]
    ax.imshow(sheet.reshape(rows * (height + 1), -1)[:-1, :-1], cmap="RdBu_r", clim=(-limit, limit))
    ax.set_axis_off()
    ax.set_title(f"Weights of {count} first-layer units")
    return ax


def importances(model: Any, *, max_columns: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a bar for each of the most important columns.

    Parameters
    ----------
    model : TabularClassifier or TabularRegressor
        A fitted model.
    max_columns : int, default=20
        Only this many columns are drawn, from the most important.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastmlp import TabularRegressor
    >>> rows = [{"rooms": n % 5, "floor": n % 3} for n in range(60)]
    >>> model = TabularRegressor(1, random_state=0).fit(rows, [row["rooms"] for row in rows])
    >>> importances(model).get_yticklabels()[0].get_text()
    'rooms'
    """
    check_is_fitted(model, "feature_importances_")
    if max_columns < 1:
        raise ValueError(f"max_columns must be at least 1, not {max_columns}.")
    shares, names = model.feature_importances_, list(model.column_kinds_)
    shown = np.argsort(-shares, kind="stable")[:max_columns]
    labels = [textwrap.fill(str(names[j]), 32, max_lines=2, placeholder="...") for j in shown]

    size = 6.4, 1.2 + 0.3 * len(shown)
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    ax.bar_label(ax.barh(range(len(shown)), shares[shown]), fmt="{:.1%}", padding=3)
    ax.set_yticks(range(len(shown)), labels, parse_math=False, usetex=False)  # "$" stays text
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlim=(0, 1.15 * shares.max() or 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("share of the rise in validation loss when shuffled")
    if len(shown) < len(names):
        ax.set_title(f"The {len(shown)} most important of {len(names)} columns")
    return ax


def intervals(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    coverage: float = 0.9,
    target: int = 0,
    max_rows: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows' predictions in rising order, each with its interval and its true value.

    Parameters
    ----------
    model : TabularRegressor
        A fitted model.
    X : DataFrame, list of dicts or array-like of shape (n_samples, n_features)
        Raw rows, best ones that the model did not train on.
    y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
        Their true values. The title then says how many of all the rows are covered.
    coverage : float, default=0.9
        As in ``predict_interval``.
    target : int, default=0
        Which of several targets to draw.
    max_rows : int, default=200
        Only this many rows are drawn, evenly spaced in the order.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastmlp import TabularRegressor
    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> model = TabularRegressor(1, random_state=0).fit(X, X[:, 0] + np.cos(99 * X[:, 0]))
    >>> intervals(model, X).get_title()
    '90% prediction intervals'
    """
    if max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, not {max_rows}.")
    bounds = model.predict_interval(X, coverage)
    bounds = bounds.reshape(len(bounds), -1, 2)
    if not 0 <= target < bounds.shape[1]:
        raise ValueError(f"target must be from 0 to {bounds.shape[1] - 1}, not {target}.")
    predicted = model.predict(X).reshape(len(bounds), -1)[:, target]
    low, high = bounds[:, target].T
    truth = None if y is None else target_columns(y)[:, target]
    check_consistent_length(predicted, truth)
    ranks = np.linspace(0, len(predicted) - 1, min(max_rows, len(predicted))).round().astype(int)
    shown, x = predicted.argsort(kind="stable")[ranks], ranks + 1

    ax = ax or plt.subplots(layout="constrained")[1]
    ax.vlines(x, low[shown], high[shown], color="C0", alpha=0.35, label="interval")
    ax.plot(x, predicted[shown], "_-", color="C0", markersize=3, label="prediction")
    title = f"{100 * coverage:g}% prediction intervals"
    if truth is not None:
        inside, outside = (low <= truth) & (truth <= high), (truth < low) | (truth > high)
        for rows, style, label in (inside, "k.", "true, inside"), (outside, "C3x", "true, outside"):
            ax.plot(x[rows[shown]], truth[shown][rows[shown]], style, markersize=4, label=label)
        known = np.count_nonzero(inside | outside)
        title += f" cover {inside.sum() / max(known, 1):.1%} of {known:,} rows"
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="rows, by prediction", ylabel="target", title=title)
    ax.legend()
    return ax
