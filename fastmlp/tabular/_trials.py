"""Trains one member, and tries it on rows that it did not train on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from sklearn import config_context

from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._typing import Array
from fastmlp.tabular import _importance, _intervals
from fastmlp.tabular._averaging import Encoded, fit_averaged
from fastmlp.tabular._encoders import Lesson, learn_encoder
from fastmlp.tabular._goals import Goal, Numbers
from fastmlp.tabular._members import Member, best_blend, blended, recipes, schedule
from fastmlp.tabular._reader import Reader, Table
from fastmlp.tabular._splits import inner_folds

SEED_LIMIT = 2**31 - 1

Watcher = Callable[[Any, Callable[[], None]], None]  # takes a network, and runs its fit


@dataclass
class Sample:
    """Rows with their targets."""

    table: Table
    y: Array
    weights: Array
    groups: Array | None = None

    def __getitem__(self, rows: Array) -> "Sample":
        groups = None if self.groups is None else self.groups[rows]
        return Sample(self.table[rows], self.y[rows], self.weights[rows], groups)


@dataclass
class Trial:
    """A member, and what it gave for its validation rows."""

    member: Member
    rows: Array  # their numbers
    y: Array  # scaled, like the outputs
    outputs: Array  # (2, rows, outputs)
    loss: float
    loss_rises: Array  # by column
    spread: Array | None = None  # (rows, 2 * targets)


@dataclass
class Trainer:
    """What all the splits of a fit share."""

    reader: Reader
    goal: Goal
    n_threads: int  # for each network
    cancelled: Event

    def run(
        self,
        train: Sample,
        held: Sample,
        rows: Array,
        seed: int,
        watcher: Watcher,
    ) -> Trial:
        """`held` only picks the best epochs and measures errors."""
        goal, random = self.goal, np.random.RandomState(seed)
        centre, scale = goal.scaling(train.y, train.weights)
        y, held_y = (goal.scaled(sample.y, centre, scale) for sample in (train, held))
        weights = train.weights / train.weights.mean()
        lesson = Lesson(
            goal.summaries(y, weights, random), weights, inner_folds(len(y), train.groups, random)
        )
        with config_context(enable_metadata_routing=False):
            encoder, inputs = learn_encoder(self.reader, train.table, lesson, seed)
        member, held_inputs = Member(encoder, [], centre, scale), encoder.encode(held.table)

        views = zip(
            recipes(goal, len(y)), member.views(inputs), member.views(held_inputs), strict=True
        )
        for recipe, view, held_view in views:
            network = goal.network(**recipe, **schedule(len(y)), **self._run_settings(random))
            data = Encoded(view, y, weights), Encoded(held_view, held_y, held.weights)
            watcher(network, partial(fit_averaged, network, goal, *data, self.cancelled))
            member.networks.append(network)

        def mean_loss(outputs: Array, rows: Array | slice = slice(None)) -> float:
            return float(np.average(goal.losses(outputs, held_y[rows]), 0, held.weights[rows]))

        outputs = np.array(member.outputs(held_inputs))
        blend = best_blend(lambda blend: mean_loss(blended(blend, outputs)))
        some = random.permutation(len(held_y))[: _importance.MAX_ROWS]
        rises = _importance.loss_rises(
            member,
            held_inputs[some],
            self.reader.feature_columns[encoder.sources],
            len(self.reader.names),
            lambda outputs: mean_loss(blended(blend, outputs), some),
        )
        trial = Trial(member, rows, held_y, outputs, mean_loss(blended(blend, outputs)), rises)
        if goal.has_intervals:
            data = Encoded(inputs, y, weights), Encoded(held_inputs, held_y, held.weights)
            trial.spread = self._add_spread(member, blend, *data, random)
        return trial

    def _run_settings(self, random: np.random.RandomState) -> dict[str, Any]:
        return {"random_state": random.randint(SEED_LIMIT), "n_threads": self.n_threads}

    def _add_spread(
        self,
        member: Member,
        blend: Array,
        train: Encoded,
        held: Encoded,
        random: np.random.RandomState,
    ) -> Array:
        """Train the member's network of spreads, and return its outputs for the held rows."""

        def of_residuals(rows: Encoded) -> Encoded:
            outputs = np.array(member.outputs(rows.inputs))
            inputs = _intervals.spread_inputs(member.views(rows.inputs)[0], outputs[1])
            return Encoded(inputs, rows.y - blended(blend, outputs), rows.weights)

        train, held = of_residuals(train), of_residuals(held)
        sizes = np.ma.masked_invalid(np.abs(train.y))
        unit = np.maximum(np.ma.getdata(np.ma.average(sizes, 0, train.weights)), 1e-6)
        train, held = (r._replace(y=_intervals.spread_targets(r.y, unit)) for r in (train, held))
        settings = _intervals.SPREAD_SETTINGS | schedule(len(train.y), _intervals.SPREAD_EPOCHS)
        network = MLPRegressor(**settings, **self._run_settings(random))
        fit_averaged(network, Numbers(network.loss, network.quantile), train, held, self.cancelled)
        member.spread = _intervals.spread_network(network, unit)
        return member.spread.forward(held.inputs)
