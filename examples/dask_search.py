"""Run a hyper-parameter search on a Dask cluster, and compare it with the same search here.

For a cluster of several machines, connect with Client("tcp://scheduler:8786") instead.
"""

import os

import joblib
import numpy as np
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

import fastmlp


def main() -> None:
    X, y = load_digits(return_X_y=True)
    search = GridSearchCV(
        fastmlp.MLPClassifier(learning_rate="cosine", max_iter=20, random_state=0),
        {"hidden_layer_sizes": [(32,), (64, 32)], "learning_rate_init": [0.003, 0.01, 0.03]},
        # The last two are not scores: they report from wherever each fit ran.
        scoring={
            "log_loss": "neg_log_loss",
            "process": lambda *_: os.getpid(),
            "threads": lambda *_: fastmlp.get_config()["threads"],
        },
        refit="log_loss",
        cv=3,
    )
    local = clone(search).fit(X / 16, y)

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        remote = clone(search).set_params(n_jobs=-1).fit(X / 16, y)

    def of_each_fit(fitted: GridSearchCV, name: str) -> list[float]:
        splits = [fitted.cv_results_[f"split{split}_test_{name}"] for split in range(3)]
        return list(np.ravel(splits))

    print(f"best parameters: {remote.best_params_}")
    print(f"same scores: {of_each_fit(remote, 'log_loss') == of_each_fit(local, 'log_loss')}")
    print(f"worker processes: {len(set(of_each_fit(remote, 'process')) - {os.getpid()})}")
    print(f"most threads in a fit: {max(of_each_fit(remote, 'threads')):.0f}")


if __name__ == "__main__":
    main()
