"""The MLP of the Theano deep learning tutorial: 500 tanh units, plain SGD, 1,000 epochs.

Published: 98.35% on the test set at the best validation epoch, 828, of a 97-minute run on an
i7-2600K. This takes several minutes; pass a number to run fewer epochs.
"""

import math
import sys
import time
import warnings

from mnist_data import load_mnist
from sklearn.exceptions import ConvergenceWarning

from fastmlp import MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)  # the tutorial runs every epoch
X, y = load_mnist()
model = MLPClassifier(
    (500,),
    "tanh",
    solver="sgd",
    learning_rate_init=0.01,
    momentum=0,
    batch_size=20,
    alpha=0.004,  # the tutorial's 0.0001 * sum(w**2), as alpha / 2 / batch_size
    max_iter=int(sys.argv[1]) if len(sys.argv) > 1 else 1000,
    shuffle=False,
    early_stopping=True,
    n_iter_no_change=math.inf,
    random_state=0,
)
start = time.perf_counter()
model.fit(X[:50_000], y[:50_000], X_val=X[50_000:60_000], y_val=y[50_000:60_000])
print(
    f"test accuracy {model.score(X[60_000:], y[60_000:]):.2%} at epoch {model.best_iteration_} "
    f"of {model.n_iter_}, in {time.perf_counter() - start:.0f} s"
)
