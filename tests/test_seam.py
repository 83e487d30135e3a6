"""Training runs on any trainer, with no estimator and no compiled data under it."""

from contextlib import nullcontext
from dataclasses import fields

import numpy as np
import pytest
from models import regressor, task, weights

from fastmlp import Network, reference
from fastmlp._training.epochs import train_epochs
from fastmlp._training.progress import History, Progress
from fastmlp._training.roles import Settings

X, _, target = task()


class NumPyTrainer(nullcontext):
    """Trains the network's arrays with the reference."""

    def __init__(self, network):
        self.network, self.n_rows = network, len(X)
        self.twin = reference.Network(network.coefs, network.intercepts)

    def epoch(self, optimizer, progress, index):
        return self.twin.train_epoch(X, target, reference.SGD(optimizer.learning_rate, 0), 16)


class Silent:
    def begin_iteration(self):
        pass

    def end_iteration(self):
        return False


def test_another_trainer_gets_the_estimators_policy():
    model = regressor(solver="sgd", momentum=0, alpha=0, shuffle=False, learning_rate="adaptive")
    model.set_params(tol=0.01, n_iter_no_change=2, max_iter=99).fit(X, target)
    settings = Settings(*(getattr(model, field.name) for field in fields(Settings)))
    network, history = Network([4, 7, 5, 1], random_state=0), History()
    progress = Progress(np.random.RandomState(0), 0)
    reason = train_epochs(NumPyTrainer(network), settings, progress, history, Silent(), None)
    assert reason == model.stop_reason_ == "no_improvement"
    assert history.loss_curve_ == pytest.approx(model.loss_curve_)
    np.testing.assert_allclose(np.concatenate(network._arrays(), None), weights(model))
