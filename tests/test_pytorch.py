"""Each feature that PyTorch has too gives its results, with both loaded in one process."""

import numpy as np
import pytest
from models import classifier, regressor, task

from fastmlp import Network

torch = pytest.importorskip("torch")
nn = torch.nn

X, labels, target = task(48)
ACTIVATIONS = {
    "relu": lambda _: nn.ReLU(),
    "leaky_relu": lambda _: nn.LeakyReLU(),
    "elu": lambda _: nn.ELU(),
    "prelu": nn.PReLU,
    "selu": lambda _: nn.SELU(),
    "gelu": lambda _: nn.GELU(),
    "silu": lambda _: nn.SiLU(),
}
CASES = [
    *((classifier, {"activation": name}, nn.CrossEntropyLoss()) for name in ACTIVATIONS),
    (classifier, {"label_smoothing": 0.2}, nn.CrossEntropyLoss(label_smoothing=0.2)),
    (classifier, {"class_weight": {0: 3}}, nn.CrossEntropyLoss(torch.tensor([3, 1, 1]).double())),
    (classifier, {"learning_rate": "cosine"}, nn.CrossEntropyLoss()),
    (classifier, {"l1_alpha": 0.3}, nn.CrossEntropyLoss()),
    (classifier, {"solver": "adam", "epsilon": 1e-30, "weight_decay": 0.5}, nn.CrossEntropyLoss()),
    (regressor, {"loss": "absolute_error"}, nn.L1Loss()),
    (regressor, {"loss": "huber", "huber_delta": 0.4}, nn.HuberLoss(delta=0.4)),
]


def module_of(network):
    layers = []
    for coef, intercept in zip(network.coefs, network.intercepts, strict=True):
        linear = nn.Linear(*coef.shape)
        linear.weight.data, linear.bias.data = torch.tensor(coef.T), torch.tensor(intercept)
        layers += [linear, ACTIVATIONS[network.activation](len(intercept))]
    return nn.Sequential(*layers[:-1]).double()


@pytest.mark.parametrize(("make", "settings", "criterion"), CASES)
def test_training(make, settings, criterion):
    y = labels if make is classifier else target
    model = make(solver="sgd", momentum=0, learning_rate_init=0.05, alpha=0, shuffle=False)
    model.set_params(**settings).fit(X, y)
    sizes = [4, 7, 5, model.n_outputs_]
    module = module_of(Network(sizes, activation=model.activation, random_state=0))
    coefs, others = ([p for p in module.parameters() if p.ndim == ndim] for ndim in (2, 1))
    groups = [{"params": coefs, "weight_decay": model.weight_decay}, {"params": others}]
    if model.solver == "adam":
        optimizer = torch.optim.AdamW(groups, 0.05, eps=model.epsilon, weight_decay=0)
    else:
        optimizer = torch.optim.SGD(groups, 0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)
    for rows in np.split(np.arange(48), 3) * 3:
        optimizer.zero_grad()
        loss = criterion(module(torch.tensor(X[rows])).squeeze(1), torch.tensor(y[rows]))
        (loss + model.l1_alpha / 16 * sum(coef.abs().sum() for coef in coefs)).backward()
        optimizer.step()
        if model.learning_rate == "cosine":
            schedule.step()
    for ours, theirs in zip(model.coefs_, coefs, strict=True):
        np.testing.assert_allclose(ours, theirs.detach().T, rtol=0, atol=1e-9)


def test_input_gradients_with_both_libraries_threads_in_turn():
    network = Network([400, 120, 84, 10], activation="gelu", random_state=0, n_threads=2)
    module, rng = module_of(network), np.random.default_rng(0)
    for _ in range(5):
        rows, upstream = rng.normal(size=(256, 400)), rng.normal(size=(256, 10))
        inputs = torch.tensor(rows, requires_grad=True)
        module(inputs).backward(torch.tensor(upstream))
        np.testing.assert_allclose(network.backward(rows, upstream)[1], inputs.grad, atol=1e-12)
