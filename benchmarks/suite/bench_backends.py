"""asv: time and peak memory of fastmlp, the NumPy reference and scikit-learn.

The ``data`` parameter names the source, so that results on real and stand-in data never mix.
"""

from functools import partial

from . import data, workloads
from .backends import BACKENDS, make_model

FITS = {"iris": workloads.IRIS} | workloads.TRAINING


class Fit:
    param_names = ("workload", "backend", "data")
    params = (list(FITS), BACKENDS, [data.SOURCE])

    def setup(self, workload: str, backend: str, _: str) -> None:
        self.model = make_model(FITS[workload], backend)
        self.X, self.y = FITS[workload].load()

    def time_fit(self, *_: object) -> None:
        self.model.fit(self.X, self.y)


class _Fitted:
    param_names = ("network", "rows", "backend", "data")

    def setup(self, network: str, rows: int, backend: str, _: str) -> None:
        workload = workloads.SERVING[network]
        X, y = workload.load()
        self.model = make_model(workload, backend).fit(X[:2000], y[:2000])
        self.X = X[:rows]
        self.batches = workload.batches(rows)


class PartialFit(_Fitted):
    params = (list(workloads.SERVING), workloads.PARTIAL_FIT_ROWS, BACKENDS, [data.SOURCE])

    def time_partial_fit(self, *_: object) -> None:
        self.model.partial_fit(*next(self.batches))


class Predict(_Fitted):
    params = (list(workloads.SERVING), workloads.PREDICT_ROWS, BACKENDS, [data.SOURCE])

    def time_predict(self, *_: object) -> None:
        self.model.predict(self.X)


class Memory:
    """The peak of the whole process, which includes X: 512 bytes a row."""

    param_names = ("rows", "backend")
    params = ([1000, 200_000], BACKENDS)

    def setup(self, rows: int, backend: str) -> None:
        workload = workloads.Workload(partial(data.noise, rows, 128), "float32", {"max_iter": 1})
        self.model = make_model(workload, backend)
        self.X, self.y = workload.load()

    def peakmem_fit(self, *_: object) -> None:
        self.model.fit(self.X, self.y)

    def peakmem_fit_and_predict(self, *_: object) -> None:
        self.model.fit(self.X, self.y).predict(self.X)
