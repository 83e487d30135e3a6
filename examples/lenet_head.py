"""LeNet's dense head (400-120-84-10) as a Network, trained behind PyTorch's convolutions.

Runs on scikit-learn's digits, enlarged to LeNet's 32 x 32 pixels.
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

from fastmlp import Adam, Gradients, Network

torch.manual_seed(0)
digits = load_digits()
images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
images, labels = functional.interpolate(images, size=32), torch.tensor(digits.target)

convolutions = nn.Sequential(
    *(nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
)
head = Network([400, 120, 84, 10], dtype="float32", random_state=0)


def backpropagate(rows: torch.Tensor) -> tuple[torch.Tensor, Gradients]:
    """Leave the convolutions' gradients in PyTorch; return the logits and the head's gradients."""
    convolutions.zero_grad()
    features = convolutions(images[rows])
    logits = torch.from_numpy(head.forward(features.detach())).requires_grad_()
    functional.cross_entropy(logits, labels[rows]).backward()
    gradients, feature_gradient = head.backward(features.detach(), logits.grad)
    features.backward(torch.from_numpy(feature_gradient))
    return logits.detach(), gradients


def difference_from_autograd(rows: torch.Tensor) -> float:
    """Return the largest difference in outputs or gradients from the same model all in PyTorch."""
    logits, gradients = backpropagate(rows)
    ours = [logits, *gradients.coefs, *gradients.intercepts]
    ours += [parameter.grad for parameter in convolutions.parameters()]
    weights = [torch.tensor(array, requires_grad=True) for array in head.coefs + head.intercepts]
    values = convolutions(images[rows]) @ weights[0] + weights[3]
    for layer in (1, 2):
        values = values.relu() @ weights[layer] + weights[3 + layer]
    loss = functional.cross_entropy(values, labels[rows])
    theirs = [values.detach(), *torch.autograd.grad(loss, [*weights, *convolutions.parameters()])]
    return max(np.abs(np.asarray(a) - b.numpy()).max() for a, b in zip(ours, theirs, strict=True))


print(f"largest difference from autograd {difference_from_autograd(torch.arange(64)):.1e}")

head_optimizer = Adam(0.002)
convolution_optimizer = torch.optim.Adam(convolutions.parameters(), 0.002)
for _ in range(15):
    for rows in torch.randperm(1400).split(50):
        head.step(head_optimizer, backpropagate(rows)[1])
        convolution_optimizer.step()

predicted = head.forward(convolutions(images[1400:]).detach()).argmax(axis=1)
print(f"test accuracy {np.mean(predicted == digits.target[1400:]):.2%}")
