"""asv: fastmlp's own product paths and features."""

import fastmlp

from . import data, workloads

VARIANTS = (
    {"plain_classifier": workloads.PLAIN_CLASSIFIER, "plain_regressor": workloads.PLAIN_REGRESSOR}
    | workloads.FEATURES
    | workloads.ACTIVATIONS
)


class ProductPaths:
    param_names = ("workload", "products", "data")
    params = (list(workloads.TRAINING), workloads.PRODUCT_PATHS, [data.SOURCE])

    def setup(self, workload: str, *_: object) -> None:
        workloads.TRAINING[workload].load()

    def time_fit(self, workload: str, products: str, _: str) -> None:
        with fastmlp.config_context(products=products):
            workloads.TRAINING[workload].fit(fastmlp)


class Features:
    param_names = ("feature", "data")
    params = (list(VARIANTS), [data.SOURCE])

    def setup(self, feature: str, _: str) -> None:
        VARIANTS[feature].load()

    def time_fit(self, feature: str, _: str) -> None:
        VARIANTS[feature].fit(fastmlp)


class Inspection:
    param_names = ("data",)
    params = ([data.SOURCE],)

    def setup(self, _: str) -> None:
        self.model = workloads.PLAIN_REGRESSOR.fit(fastmlp)
        self.X = workloads.PLAIN_REGRESSOR.load()[0]

    def time_hidden_activations(self, _: str) -> None:
        self.model.hidden_activations(self.X)

    def time_input_gradient(self, _: str) -> None:
        self.model.input_gradient(self.X)


class Standardised:
    param_names = ("workload", "data")
    params = (list(workloads.STANDARDISED), [data.SOURCE])

    def setup(self, workload: str, _: str) -> None:
        self.workload = workloads.STANDARDISED[workload].but(max_iter=1)
        self.model = self.workload.fit(fastmlp)

    def time_fit(self, *_: str) -> None:
        self.workload.fit(fastmlp)

    def time_predict(self, *_: str) -> None:
        self.model.predict(self.workload.load()[0])


class Bfloat16:
    param_names = ("workload",)
    params = (list(workloads.WIDE)[1:3],)

    def setup(self, workload: str) -> None:
        self.workload = workloads.WIDE[workload].but(max_iter=1, precision="bfloat16")
        self.model = self.workload.fit(fastmlp)

    def time_fit(self, _: str) -> None:
        self.workload.fit(fastmlp)

    def time_predict(self, _: str) -> None:
        self.model.predict(self.workload.load()[0])


class Serving:
    param_names = ("sizes", "rows")
    params = (workloads.SERVED_SIZES[::3], workloads.SERVED_ROWS)

    def setup(self, sizes: list[int], rows: int) -> None:
        self.model, X = workloads.served_model(sizes)
        self.X = X[:rows]

    def time_predict_proba(self, *_: object) -> None:
        self.model.predict_proba(self.X)
