"""Training and prediction over Dask collections. It needs ``pip install fastmlp[dask]``."""

from fastmlp.dask._estimators import DaskMLPClassifier, DaskMLPRegressor
from fastmlp.dask._prediction import predict

__all__ = ["DaskMLPClassifier", "DaskMLPRegressor", "predict"]
