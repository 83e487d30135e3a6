"""PyTorch: tensors in memory, ``index_select`` batches, fused optimisers, eager and compiled."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import torch
from torch.nn import functional

from ..suite.workloads import Workload

torch.set_num_threads(joblib.cpu_count())

ACTIVATIONS = {
    "identity": lambda z: z,
    "logistic": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": functional.relu,
    "leaky_relu": functional.leaky_relu,
    "elu": functional.elu,
    "prelu": functional.prelu,
    "selu": functional.selu,
    "gelu": functional.gelu,
    "silu": functional.silu,
}
INITIAL_PRELU_SLOPE = 0.25

Layers = list[list[torch.Tensor]]  # weight (out, in), bias and, for PReLU, slopes


def _initial_layers(workload: Workload, random_state: np.random.RandomState) -> Layers:
    weights = zip(*workload.initial_weights(random_state), strict=True)
    layers = [[torch.from_numpy(W.T.copy()), torch.from_numpy(b)] for W, b in weights]
    if workload.settings["activation"] == "prelu":
        for layer in layers[:-1]:
            layer.append(torch.full_like(layer[1], INITIAL_PRELU_SLOPE))
    return [[tensor.requires_grad_() for tensor in layer] for layer in layers]


def _optimizer(workload: Workload, layers: Layers) -> torch.optim.Optimizer:
    settings = workload.settings
    l2 = settings["alpha"] / settings["batch_size"]
    groups = [
        {"params": [layer[0] for layer in layers], "weight_decay": l2},
        {"params": [tensor for layer in layers for tensor in layer[1:]]},
    ]
    rate, momentum = settings["learning_rate_init"], settings["momentum"]
    if settings["solver"] == "adam":
        return torch.optim.Adam(groups, rate, fused=True)
    return torch.optim.SGD(groups, rate, momentum, nesterov=momentum > 0, fused=True)


def prepare_forms(
    workload: Workload, *, autocast: bool = False
) -> dict[str, Callable[[], SimpleNamespace]]:
    """Return the eager and the compiled fit; each gives a model with `loss_` and `predict`."""
    settings, regression = workload.settings, workload.is_regression
    X, y = map(torch.from_numpy, workload.load())
    y = y.to(X.dtype)[:, None] if regression else y
    activation, batch_size = ACTIVATIONS[settings["activation"]], settings["batch_size"]
    smoothing = settings.get("label_smoothing", 0.0)
    steps = settings["max_iter"] * math.ceil(len(y) / batch_size)

    def forward(layers: Layers, values: torch.Tensor) -> torch.Tensor:
        for weight, bias, *slopes in layers[:-1]:
            values = activation(functional.linear(values, weight, bias), *slopes)
        return functional.linear(values, *layers[-1])

    def eager_loss(layers: Layers, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if regression:
            return functional.mse_loss(forward(layers, inputs), targets) / 2
        return functional.cross_entropy(forward(layers, inputs), targets, label_smoothing=smoothing)

    def fit(full_batch_loss: Callable[..., torch.Tensor], job: Workload) -> SimpleNamespace:
        random_state = np.random.RandomState(settings["random_state"])
        layers = _initial_layers(job, random_state)
        optimizer = _optimizer(job, layers)
        cosine = settings["learning_rate"] == "cosine"
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps) if cosine else None
        for order in job.epoch_orders(random_state):
            total = 0.0
            for rows in torch.from_numpy(order).split(batch_size):
                # An epoch's one short batch is not worth a second compilation.
                batch_loss = full_batch_loss if len(rows) == batch_size else eager_loss
                with torch.autocast("cpu", torch.bfloat16) if autocast else nullcontext():
                    loss = batch_loss(layers, X.index_select(0, rows), y.index_select(0, rows))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                if schedule:
                    schedule.step()
                total += loss.item() * len(rows)
        return SimpleNamespace(
            loss_=total / len(y),
            predict=lambda X: forward(layers, torch.from_numpy(X)).argmax(dim=1).numpy(),
        )

    torch.compiler.reset()  # or earlier workloads use up the recompilation limit
    compiled_loss = torch.compile(eager_loss, fullgraph=True, dynamic=False)
    fit(compiled_loss, workload.but(max_iter=1))  # compile outside the clock
    return {
        "eager": partial(fit, eager_loss, workload),
        "compiled": partial(fit, compiled_loss, workload),
    }
