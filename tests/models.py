"""Small seeded tasks and estimators, and exact comparison of fitted ones."""

import inspect
import subprocess
import sys

import numpy as np
from sklearn.callback import ScoringMonitor

from fastmlp import MLPClassifier, MLPRegressor

SMALL = {"hidden_layer_sizes": (7, 5), "batch_size": 16, "max_iter": 3, "random_state": 0}


def classifier(**parameters):
    return MLPClassifier(**SMALL | parameters)


def regressor(**parameters):
    return MLPRegressor(**SMALL | parameters)


def task(rows=60, features=4, seed=0):
    """Returns X, labels from 0 to 2, and a numeric target."""
    X = np.random.default_rng(seed).normal(size=(rows, features))
    return X, X[:, :3].argmax(axis=1), X[:, 0] - X[:, 1] * X[:, 2]


def weights(model):
    return np.concatenate([*model.coefs_, *model.intercepts_, *getattr(model, "slopes_", ())], None)


def assert_identical(model, other):
    np.testing.assert_array_equal(weights(model), weights(other), strict=True)
    np.testing.assert_array_equal(model.loss_curve_, other.loss_curve_)
    assert model.t_ == other.t_


def run_python(code, env=None):
    """Returns what a new interpreter prints."""
    done = subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


# scikit-learn 1.10 renamed ScoringMonitor's parameter and the attribute of its log.
SPLITS_SCORES = "scoring_train" in inspect.signature(ScoringMonitor).parameters


def monitor_of(scoring):
    return ScoringMonitor(**{"scoring_train" if SPLITS_SCORES else "scoring": scoring})


def scores_of(log):
    return log.train_scores if SPLITS_SCORES else log.data
