"""Builds the ensemble from its members, by what their validation rows show."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from fastmlp._typing import Array
from fastmlp.tabular._goals import Classes, Goal
from fastmlp.tabular._intervals import base_half_width, narrowed, score_quantiles
from fastmlp.tabular._members import best_blend, blended
from fastmlp.tabular._model import Ensemble, sharpened
from fastmlp.tabular._reader import Reader
from fastmlp.tabular._trials import Sample, Trial

_DISAGREEMENT_ROWS = 512
_SHARPNESS_RANGE = (0.7, 1.5)
_SHARPNESS_PRIOR = 5.0  # in rows; a small table stays near 1


def pool_trials(reader: Reader, goal: Goal, trials: Sequence[Trial], judged: Sample) -> Ensemble:
    """Build the ensemble. The trials' validation rows are rows of `judged`."""
    outputs = np.concatenate([trial.outputs for trial in trials], 1)
    y = np.concatenate([trial.y for trial in trials])
    weights = np.concatenate([judged.weights[trial.rows] for trial in trials])
    blend = best_blend(
        lambda blend: float(np.average(goal.losses(blended(blend, outputs), y), weights=weights))
    )
    ensemble = Ensemble(reader, [trial.member for trial in trials], blend)
    if isinstance(goal, Classes):
        ensemble.sharpness = _best_sharpness(blended(blend, outputs), y, weights)
    elif goal.has_intervals:
        _calibrate(ensemble, trials, judged)
    return ensemble


def _best_sharpness(probabilities: Array, y: Array, weights: Array) -> float:
    def log_loss(sharpness: float) -> float:
        right = sharpened(probabilities, sharpness)[np.arange(len(y)), y]
        loss = np.average(-np.log(right + 1e-7), weights=weights)
        return float(loss + _SHARPNESS_PRIOR * (sharpness - 1) ** 2 / len(y))

    return float(minimize_scalar(log_loss, bounds=_SHARPNESS_RANGE, options={"xatol": 1e-3}).x)


def _calibrate(ensemble: Ensemble, trials: Sequence[Trial], judged: Sample) -> None:
    """Score each row by the mean of the members that did not train on it."""
    totals, counts = np.zeros((3, *judged.y.shape)), np.zeros(len(judged.y))
    for trial in trials:
        assert trial.spread is not None
        member, (middle, half_width) = trial.member, np.hsplit(trial.spread, 2)
        outputs = member.scale * blended(ensemble.blend, trial.outputs)
        residuals = judged.y[trial.rows] - member.centre - outputs
        totals[:, trial.rows] += [residuals, member.scale * middle, member.scale * half_width]
        counts[trial.rows] += 1
    rows = np.flatnonzero(counts)
    residuals, middle, half_width = totals[:, rows] / counts[rows, None]
    errors, half_width, weights = residuals - middle, half_width.clip(0), judged.weights[rows]
    pairs = zip(errors.T, half_width.T, strict=True)
    ensemble.base_half_width = np.array([base_half_width(*pair, weights) for pair in pairs])
    half_width += ensemble.base_half_width
    half_width[half_width == 0] = 1  # a constant target
    scores = errors / half_width
    quantiles = np.array([score_quantiles(each, weights) for each in scores.T])

    # Those few members err more than all together will, by as much as the members disagree.
    if (excess := np.mean(1 / counts[rows]) - 1 / len(trials)) > 1e-9:
        some = slice(None, None, 1 + len(rows) // _DISAGREEMENT_ROWS)
        deviations = ensemble.deviations(judged.table[rows[some]]) / half_width[some]
        quantiles = narrowed(quantiles, excess * np.median(deviations.var(0, ddof=1), 0))
    ensemble.score_quantiles = quantiles
