"""The Theano tutorial's 98.35% on MNIST, from the same 50,000 rows, with a modern recipe."""

import statistics
import time

from mnist_data import load_mnist

from fastmlp import MLPClassifier

X, y = load_mnist()
accuracies, seconds = [], []
for seed in range(5):
    model = MLPClassifier(
        (256,),
        learning_rate="cosine",
        learning_rate_init=0.004,
        label_smoothing=0.1,
        max_iter=10,
        random_state=seed,
    )
    start = time.perf_counter()
    model.fit(X[:50_000], y[:50_000])
    seconds.append(time.perf_counter() - start)
    accuracies.append(model.score(X[60_000:], y[60_000:]))
print(
    f"median of five seeds: test accuracy {statistics.median(accuracies):.2%} "
    f"in {statistics.median(seconds):.2f} s"
)
