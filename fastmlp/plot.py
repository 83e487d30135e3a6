"""Pictures of a fitted model. They need matplotlib: ``pip install "fastmlp[plot]"``."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted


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
