"""Trains 784-50-10 on MNIST beside scikit-learn, and draws the weights to mnist_weights.png."""

import time
import warnings

import matplotlib.pyplot as plt
from mnist_data import load_mnist
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning

import fastmlp.plot

warnings.simplefilter("ignore", ConvergenceWarning)  # ten epochs are the recipe
X, y = load_mnist("float64")

for name, package in (("scikit-learn", neural_network), ("fastmlp", fastmlp)):
    model = package.MLPClassifier(
        (50,), solver="sgd", learning_rate_init=0.1, max_iter=10, random_state=1
    )
    start = time.perf_counter()
    model.fit(X[:60_000], y[:60_000])
    seconds = time.perf_counter() - start
    print(f"{name:>12}: test accuracy {model.score(X[60_000:], y[60_000:]):.2%}, {seconds:.2f} s")

fastmlp.plot.first_layer_weights(model)
plt.savefig("mnist_weights.png", dpi=150)
