"""The estimators' methods for taking a model elsewhere."""


class PortableMixin:
    """Methods that store or convert a fitted estimator."""
