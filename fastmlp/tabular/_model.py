"""A fitted ensemble, as plain data, and its predictions."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.utils import gen_batches

from fastmlp._config import get_config
from fastmlp._typing import Array
from fastmlp.tabular._inputs import JointEncoder
from fastmlp.tabular._intervals import score_bounds, spread_inputs
from fastmlp.tabular._members import Member, blended
from fastmlp.tabular._reader import Reader, Table

_FEW_ROWS = 16  # encoded for all members at once
_BLOCK_ROWS = 2048  # a thread's task, whose inputs stay in cache


def thread_count(n_threads: int | None) -> int:
    return n_threads or int(get_config()["threads"])


def sharpened(probabilities: Array, sharpness: float) -> Array:
    powers = probabilities**sharpness
    return np.asarray(powers / powers.sum(1, keepdims=True))


def in_blocks(predict: Callable[[Table], Array], table: Table, n_threads: int | None) -> Array:
    """Predict for any number of rows in bounded memory. The blocks never depend on the threads."""
    if len(table) <= _BLOCK_ROWS:
        return predict(table)
    blocks = (table[rows] for rows in gen_batches(len(table), _BLOCK_ROWS))
    with ThreadPoolExecutor(thread_count(n_threads)) as pool:
        return np.concatenate(list(pool.map(predict, blocks)))


@dataclass
class Ensemble:
    """All that predicting, saving and exporting read."""

    reader: Reader
    members: list[Member]
    blend: Array  # the weights of each member's two networks
    # For classes: where the learned ones stand among all, and the power that undoes the
    # flattening of probabilities by averaging.
    class_positions: Array | None = None
    sharpness: float = 1.0
    # For numbers, by target: the lowest prediction, and what calibrates the intervals.
    lowest: Array | None = None
    base_half_width: Array | None = None
    score_quantiles: Array | None = None

    @cached_property
    def scales(self) -> Array:
        """Each member's share of the outputs, (members, outputs) or (members, 1)."""
        return np.array([member.scale / len(self.members) for member in self.members])

    @cached_property
    def centre(self) -> Array:
        """The mean of the members' centres, without the rounding of a sum of large numbers."""
        centres = np.array([member.centre for member in self.members])
        return np.asarray(centres[0] + (centres - centres[0]).mean(0))

    @cached_property
    def quantiles(self) -> Array | None:
        """What the outputs stand for, if they are a list of quantiles."""
        return getattr(self.members[0].networks[0], "quantiles_", None)

    @cached_property
    def _joint_encoder(self) -> JointEncoder:
        return JointEncoder([member.encoder for member in self.members])

    def _each_member(self, table: Table, compute: Callable[[Member, Array], list[Array]]) -> Array:
        """Return (members, ...) results of `compute` for each member and its inputs."""
        if len(table) <= _FEW_ROWS:
            return np.array(list(map(compute, self.members, self._joint_encoder.encode(table))))
        return np.array([compute(member, member.encoder.encode(table)) for member in self.members])

    def _pooled(self, outputs: Array) -> Array:
        """Combine (members, 2, rows, outputs)."""
        shares = self.scales[:, None, None] * self.blend[:, None, None]
        pooled: Array = self.centre + (shares * outputs).sum((0, 1))
        return pooled

    def probabilities(self, table: Table) -> Array:
        """Return (rows, learned classes)."""
        return sharpened(self._pooled(self._each_member(table, Member.outputs)), self.sharpness)

    def values(self, table: Table) -> Array:
        """Return (rows, targets) or (rows, quantiles)."""
        pooled = self._pooled(self._each_member(table, Member.outputs))
        return pooled if self.lowest is None else np.maximum(pooled, self.lowest)

    def deviations(self, table: Table) -> Array:
        """Return (members, rows, targets): each member's middle, less the mean centre."""
        results = self._each_member(table, self._outputs_and_spread)
        return np.array(
            [
                member.centre - self.centre + member.scale * (blended(self.blend, own) + own[2])
                for member, own in zip(self.members, results, strict=True)
            ]
        )

    def _outputs_and_spread(self, member: Member, inputs: Array) -> list[Array]:
        assert member.spread is not None
        outputs = member.outputs(inputs)
        spread = member.spread.forward(spread_inputs(member.views(inputs)[0], outputs[1]))
        targets = len(member.scale)
        return [*outputs, spread[:, :targets], spread[:, targets:]]

    @cached_property
    def has_intervals(self) -> bool:
        return self.score_quantiles is not None and not np.isnan(self.score_quantiles).any()

    def score_bounds(self, coverage: float) -> Array:
        """Return (targets, 2): the bounds' distances from a row's middle, in its half widths."""
        if self.score_quantiles is None:
            raise ValueError(
                "This model has no intervals, as it was fitted with a list of quantiles or by "
                "fastmlp 0.1. Fit it again, without such a list."
            )
        if not self.has_intervals:
            raise ValueError("Intervals need at least two validation rows for each target.")
        return score_bounds(self.score_quantiles, coverage)

    def intervals(self, table: Table, coverage: float) -> Array:
        """Return (rows, targets, 2)."""
        scores = self.score_bounds(coverage)
        assert self.lowest is not None
        results = self._each_member(table, self._outputs_and_spread)
        middle, half_width = (self.scales[:, None, None] * results[:, 2:]).sum(0)
        half_width = np.maximum(half_width, 0) + self.base_half_width
        offsets = half_width[..., None] * scores
        bounds = (self._pooled(results[:, :2]) + middle)[..., None] + offsets
        return np.asarray(np.maximum(bounds, np.minimum(self.lowest, 0)[:, None]))
