"""A small forest that tells the encoders which features matter, and at which thresholds."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from fastmlp._typing import Array

_TREES = 12
_LEAVES = 64
_ROWS_PER_TREE = 3000


@dataclass
class Survey:
    """Every split of the forest."""

    features: Array
    thresholds: Array
    gains: Array  # the squared error that each split removes
    n_features: int

    def scales(self) -> Array:
        """The cube root of each feature's importance, with a mean square of one."""
        importance = np.bincount(self.features, self.gains, self.n_features)
        scales = np.cbrt(importance / (importance.sum() or 1) + 1e-3 / self.n_features)
        return np.asarray(scales / np.sqrt(np.mean(scales**2)))

    def gains_by_rank(self, feature: int, n_values: int) -> Array:
        """The gain of cutting a feature of ranks just below each of its values."""
        own = self.features == feature
        above = np.floor(self.thresholds[own]).astype(int) + 1
        return np.bincount(above.clip(0, n_values - 1), self.gains[own], n_values)


def survey(features: Array, targets: Array, weights: Array, seed: int) -> Survey:
    """Grow the forest on float32 features, for targets of shape (rows, summaries)."""
    n_rows, n_features = features.shape
    forest = RandomForestRegressor(
        _TREES,
        max_features=float(np.clip(3 / n_features**0.5, 0.1, 0.6)),
        min_samples_leaf=int(np.clip(n_rows // 40, 1, 5)),
        max_leaf_nodes=_LEAVES,
        max_samples=min(n_rows, _ROWS_PER_TREE),
        random_state=seed,
    )
    forest.fit(features, targets if targets.shape[1] > 1 else targets[:, 0], weights)
    splits = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        inner = np.flatnonzero(tree.children_left >= 0)
        error = tree.weighted_n_node_samples * tree.impurity
        gains = error[inner] - error[tree.children_left[inner]] - error[tree.children_right[inner]]
        splits.append((tree.feature[inner], tree.threshold[inner], gains.clip(0)))
    split_features, thresholds, gains = map(np.concatenate, zip(*splits, strict=True))
    return Survey(split_features, thresholds, gains, n_features)
