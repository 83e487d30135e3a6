"""Trains the same model with scikit-learn and with fastmlp, on the bundled digits."""

import time

from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastmlp

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=0)

for name, package in (("fastmlp", fastmlp), ("scikit-learn", neural_network)):
    model = package.MLPClassifier(max_iter=500, random_state=0)
    start = time.perf_counter()
    model.fit(X_train, y_train)
    seconds = time.perf_counter() - start
    accuracy = model.score(X_test, y_test)
    print(f"{name:>12}: accuracy {accuracy:.2%} after {model.n_iter_} epochs, {seconds:.2f} s")
