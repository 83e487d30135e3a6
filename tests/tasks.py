"""One small dataset for each kind of target."""

import numpy as np

import fastmlp

X = np.random.RandomState(0).normal(size=(120, 5))
TARGETS = {
    "binary": X[:, 0] > X[:, 1],
    "multiclass": np.array(["ant", "bee", "çat"])[X[:, :3].argmax(axis=1)],
    "multilabel": (X[:, :3] > 0).astype(int),
    "two_labels": (X[:, :2] > 0).astype(int),
    "regression": X[:, 0] - X[:, 1] ** 2,
    "multioutput": X[:, :2] * X[:, 2:4],
    "poisson": np.exp(X[:, 0]),
}


def estimator(task, library=fastmlp, **parameters):
    settings = {"hidden_layer_sizes": (7, 4), "max_iter": 5, "batch_size": 16, "random_state": 0}
    settings |= {"learning_rate_init": 0.01} | ({"loss": task} if task == "poisson" else {})
    is_regression = task in ("regression", "multioutput", "poisson")
    cls = library.MLPRegressor if is_regression else library.MLPClassifier
    return cls(**settings | parameters)


def fitted(task, library=fastmlp, **parameters):
    return estimator(task, library, **parameters).fit(X, TARGETS[task])


def outputs(model, rows=X):
    return model.predict_proba(rows) if hasattr(model, "predict_proba") else model.predict(rows)
