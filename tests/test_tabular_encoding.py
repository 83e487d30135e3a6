"""Tables become bounded inputs, in which no row sees its own target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmlp.tabular import _inputs
from fastmlp.tabular._encoders import Lesson, learn_encoder
from fastmlp.tabular._inputs import JointEncoder
from fastmlp.tabular._number_inputs import Number
from fastmlp.tabular._reader import Reader, Table
from fastmlp.tabular._splits import inner_folds


def learn(X, y, groups=None, weights=None, seed=0):
    """Returns the encoder, the training inputs and the table."""
    weights = np.ones(len(y)) if weights is None else weights
    reader, table = Reader.learn(X, weights, None)
    lesson = Lesson(y[:, None], weights, inner_folds(len(y), groups, np.random.RandomState(seed)))
    return *learn_encoder(reader, table, lesson, seed), table


def mixed_table(random):
    return pd.DataFrame(
        {
            "number": np.where(random.rand(400) < 0.1, np.nan, random.randn(400)),
            "level": pd.Categorical(random.randint(50, size=400)),
            "text": [" ".join(random.choice(list("abcdefghijkl"), 6)) for _ in range(400)],
        }
    )


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_scaling_is_robust_and_smoothly_clipped(unit):
    x = np.random.RandomState(0).standard_cauchy(201)
    first, median, third = np.quantile(x, [0.25, 0.5, 0.75])
    z = (x - median) / (third - first)
    scaled = Number(0, x * unit, np.ones(201)).scaled(1.0)
    clipped = z / np.sqrt(1 + (z / 3) ** 2)
    assert_allclose(scaled(Table(x[:, None] * unit, {}))[:, 0], 0.7 * clipped / clipped.std())


def test_ramps_interpolate_between_quantiles():
    x = np.random.RandomState(0).exponential(size=201)
    edges = np.quantile(x, [0, 0.25, 0.5, 0.75, 1])
    expected = np.column_stack([np.interp(x, edges[i : i + 2], [0, 1]) for i in range(4)])
    ramps = Number(0, x, np.ones(201)).ramps(8, np.zeros(201), 0.75)
    assert_allclose(ramps(Table(x[:, None], {})), expected - expected.mean(axis=0))


def test_a_threshold_gets_a_step_of_its_own():
    x = np.random.RandomState(0).rand(500)
    ramps = learn(x[:, None], 1.0 * (x > 0.137))[0].groups[-1]
    assert (x[x <= 0.137].max(), x[x > 0.137].min()) in zip(ramps.low, ramps.high, strict=True)


def test_values_that_differ_by_rounding_get_no_step():
    x = np.tile([0.1 + 0.2, 0.3, 0.5, 0.9], 20)
    inputs = learn(x[:, None], np.tile([0.0, 1, 2, 3], 20))[1]
    assert_allclose(inputs[0], inputs[1], atol=1e-6)


def test_extreme_values_give_bounded_inputs():
    rng = np.random.RandomState(0)
    extremes = np.tile([[np.inf], [-np.inf], [1.7e308], [-1.7e308], [np.nan]], 3)
    X = np.vstack([rng.randn(100, 3) * [1, 1e-30, 0], extremes])
    assert np.abs(learn(X, rng.randn(105))[1]).max() < 6


def test_batches_do_not_change_the_inputs(monkeypatch):
    rng = np.random.RandomState(0)
    X, y = mixed_table(rng), rng.randn(400)
    whole = learn(X, y)[1]
    monkeypatch.setattr(_inputs, "_BLOCK_VALUES", 64)
    assert_allclose(learn(X, y)[1], whole)


def test_encoders_give_the_same_together_as_alone():
    rng = np.random.RandomState(0)
    X, y = mixed_table(rng), rng.randn(400)
    (first, _, table), (second, _, _) = learn(X, y), learn(X, -y, seed=1)
    together = JointEncoder([first, second]).encode(table)
    assert_array_equal(together[0], first.encode(table))
    assert_array_equal(together[1], second.encode(table))


@pytest.mark.parametrize("spell", ["shop{}".format, "shop{} of row{}".format])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_scores_exclude_a_rows_own_target_and_its_groups(spell, is_grouped):
    shops = np.arange(5000) // 5
    y = np.random.RandomState(0).randn(5000)[shops if is_grouped else slice(None)]
    X = [[spell(shop // 3 if is_grouped else shop, row)] for row, shop in enumerate(shops)]
    encoder, inputs, table = learn(X, y, shops if is_grouped else None)
    assert abs(np.corrcoef(encoder.encode(table)[:, 0], y)[0, 1]) > 0.4
    assert max(abs(np.corrcoef(column, y)[0, 1]) for column in inputs.T) < 0.1


def test_weights_reach_the_medians_and_the_target_means():
    x, heavy = np.arange(400.0), np.arange(400) % 2 == 0
    X = pd.DataFrame({"x": np.where(heavy, x, -1000), "level": pd.Categorical(x // 10)})
    effect = (x // 10 % 2 - 0.5) * 2
    encoder, _, table = learn(X, np.where(heavy, effect, -effect), weights=np.where(heavy, 2, 1e-6))
    assert encoder.groups[-2].median == pytest.approx(200, abs=2)
    assert np.corrcoef(encoder.encode(table)[:, 0], effect)[0, 1] > 0.99
