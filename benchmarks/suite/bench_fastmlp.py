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
