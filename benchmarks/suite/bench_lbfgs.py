"""asv: L-BFGS from the smallest dense problem to a sparse one with 1.5 million weights."""

from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import fastmlp

from . import data
from .workloads import Workload


def breast_cancer() -> data.Dataset:
    """scikit-learn's bundled Wisconsin breast cancer data, standardised: 569 x 30."""
    X, y = load_breast_cancer(return_X_y=True)
    return scale(X), y


def _lbfgs(*sizes: int, iterations: int) -> dict[str, object]:
    """The penalty keeps both libraries from converging before the last iteration."""
    return {"solver": "lbfgs", "hidden_layer_sizes": sizes, "max_iter": iterations, "alpha": 1.0}


LBFGS = {
    "iris": Workload(data.iris, "float64", _lbfgs(100, iterations=200), target=4),
    "breast-cancer": Workload(breast_cancer, "float64", _lbfgs(100, 100, iterations=100), target=4),
    "digits": Workload(data.digits, "float64", _lbfgs(100, iterations=100), target=4),
    "mnist": Workload(data.mnist, "float64", _lbfgs(100, iterations=30), 10_000, target=4),
    "reviews": Workload(data.reviews, "float64", _lbfgs(100, iterations=30), target=3),
}


class Lbfgs:
    param_names = ("workload", "data")
    params = (list(LBFGS), [data.SOURCE])

    def setup(self, workload: str, _: str) -> None:
        LBFGS[workload].load()

    def time_fit(self, workload: str, _: str) -> None:
        LBFGS[workload].fit(fastmlp)

    def time_ten_warm_fits(self, workload: str, _: str) -> None:
        model = LBFGS[workload].but(max_iter=1, warm_start=True).estimator(fastmlp)
        for _fit in range(10):
            model.fit(*LBFGS[workload].load())
