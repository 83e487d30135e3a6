"""A training loop written by hand on Network, for the Wisconsin breast cancer data."""

import numpy as np
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from fastmlp import SGD, Network

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y[:, None], random_state=0)
mean, spread = X_train.mean(axis=0), X_train.std(axis=0)
X_train, X_test = (X_train - mean) / spread, (X_test - mean) / spread

network = Network([30, 16, 1], activation="tanh", random_state=0)
optimizer = SGD(0.1)
for step in range(101):
    logits = network.forward(X_train)
    cross_entropy = np.mean(np.logaddexp(0, logits) - logits * y_train)
    gradients, _ = network.backward(X_train, (expit(logits) - y_train) / len(y_train))
    network.step(optimizer, gradients)
    if step % 25 == 0:
        print(f"step {step:3}: cross-entropy {cross_entropy:.4f}")

print(f"test accuracy {np.mean((network.forward(X_test) > 0) == y_test):.2%}")
