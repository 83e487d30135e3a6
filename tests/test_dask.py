"""The estimators for Dask, on one cluster of two worker processes on loopback."""

import pickle
import time

import numpy as np
import pytest
from models import (
    SMALL,
    assert_identical,
    classifier,
    monitor_of,
    regressor,
    scores_of,
    task,
    weights,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import r2_score

import fastmlp

pytest.importorskip("distributed")

import dask.array as da
import dask.dataframe as dd
import pandas as pd
from clusters import loopback_cluster

from fastmlp._estimators.datasets import LocalDataset
from fastmlp.dask import DaskMLPClassifier, DaskMLPRegressor, predict
from fastmlp.dask._cluster import Cluster
from fastmlp.dask._mixing import mix
from fastmlp.dask._replicas import default_replicas

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Port 8787")]

X, labels, target = task(240)
names = np.array(["ant", "bee", "cicada"])[labels]
sample_weight = np.random.default_rng(1).uniform(0, 2, len(X))
frame = pd.DataFrame(X, columns=list("abcd"))
UNEVEN = (0, 150, 1, 0, 89)


@pytest.fixture(scope="module", autouse=True)
def client():
    with loopback_cluster(2) as client:
        yield client


def spread(values, chunks=UNEVEN):
    return da.from_array(values, (chunks, *values.shape[1:]), asarray=False)


def on_dask(local, **parameters):
    cls = DaskMLPClassifier if isinstance(local, fastmlp.MLPClassifier) else DaskMLPRegressor
    return cls(**local.get_params() | parameters)


def test_the_parameters_are_the_local_ones_and_two_more(client):
    for local in classifier(), regressor():
        model = clone(on_dask(local, client=client))
        assert model.get_params() == local.get_params() | {"client": client, "n_replicas": None}


by_label = np.argsort(labels, kind="stable")
masked = np.ma.masked_array(np.c_[target, -target], X[:, 2:] > 0.3)
LBFGS_CASES = {
    "a class that partitions lack": (
        classifier(class_weight="balanced"),
        X[by_label],
        names[by_label],
    ),
    "two classes, sparse": (classifier(alpha=1), sparse.csr_array(X * (X > 0)), labels > 0),
    "multilabel": (classifier(), X, X[:, :2] > 0),
    "penalties": (regressor(alpha=2, l1_alpha=0.3, activation="prelu"), X, target),
    "missing targets": (regressor(), X, masked),
    "quantiles": (regressor(loss="quantile", quantile=[0.1, 0.9]), X, target),
}


@pytest.mark.parametrize(("local", "X", "y"), LBFGS_CASES.values(), ids=LBFGS_CASES)
def test_lbfgs_gives_the_local_model(local, X, y):
    local.set_params(solver="lbfgs", max_iter=10).fit(X, y, sample_weight)
    model = on_dask(local).fit(spread(X), spread(y, (100, 140)), spread(sample_weight, 70))
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-7, rtol=0)
    np.testing.assert_allclose(model.loss_curve_, local.loss_curve_, 1e-9)
    predicted = model.predict(spread(X)).compute()
    np.testing.assert_array_equal(predicted.shape, local.predict(X).shape)
    score = model.score(spread(X), spread(y), sample_weight)
    assert score == pytest.approx(local.score(X, y, sample_weight))


def test_lbfgs_on_many_partitions_one_of_them_without_weight():
    local, some = regressor(solver="lbfgs", alpha=1), np.arange(len(X)) >= 20
    model = on_dask(local).fit(spread(X, 12), target, some)
    np.testing.assert_allclose(weights(model), weights(local.fit(X, target, some)), atol=1e-9)


def test_parquet_files_give_the_model_of_their_table(tmp_path):
    table = frame.assign(name=names, weight=sample_weight)
    for i, rows in enumerate((slice(100), slice(0), slice(100, None))):
        table[rows].to_parquet(tmp_path / f"{i}.parquet")
    files, local = dd.read_parquet(tmp_path), classifier(solver="lbfgs")
    features = files[list("abcd")]
    model = on_dask(local).fit(features, files["name"], files["weight"])
    local.fit(frame, table["name"], table["weight"])
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-9)
    np.testing.assert_array_equal(model.classes_, local.classes_, strict=True)
    np.testing.assert_array_equal(model.feature_names_in_, list("abcd"))
    assigned = files.assign(guess=model.predict(features)).compute()
    assert list(assigned["guess"]) == list(local.predict(frame))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(files[list("abdc")])


HOLDINGS = {
    "persisted": lambda table: table.persist(),
    "repartitioned": lambda table: table.repartition(npartitions=5),
    "concatenated": lambda table: dd.concat([table.partitions[2:], table.partitions[:2]]),
    "shuffled": lambda table: table.shuffle("name"),
    "sorted": lambda table: table.sort_values("a"),
    "indexed": lambda table: table.assign(key=table["b"]).set_index("key"),
    "merged": lambda table: table.merge(table[["a"]].assign(one=1), on="a"),
    "categorical": lambda table: table.astype({"name": "category", "b": "Float64"}),
}


@pytest.mark.parametrize("hold", HOLDINGS.values(), ids=HOLDINGS)
def test_x_and_y_stay_together_however_the_table_was_made(hold):
    table = hold(dd.from_pandas(frame.assign(name=names), npartitions=3))
    local, features = classifier(solver="lbfgs", max_iter=2).fit(frame, names), table[list("abcd")]
    model = on_dask(local).fit(features, table["name"])
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-9)
    assert model.score(features, table["name"]) == local.score(frame, names)
    assert sorted(model.predict(features).compute()) == sorted(local.predict(frame))


def test_arrays_of_unknown_lengths():
    table = dd.from_pandas(frame.assign(target=target), npartitions=3)
    rows, local = table[list("abcd")].values, regressor(solver="lbfgs").fit(X, target)
    model = on_dask(local).fit(rows, table["target"].values)
    np.testing.assert_allclose(model.predict(rows).compute(), local.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    "method",
    ["predict", "predict_proba", "predict_log_proba", "hidden_activations", "input_gradient"],
)
def test_prediction_is_lazy_and_local(method):
    model = DaskMLPClassifier(**SMALL | {"max_iter": 1}).fit(spread(X.astype("float32")), names)
    expected = getattr(model.to_local(), method)(X)
    lazy = getattr(model, method)(da.from_array(X, (UNEVEN, 3)))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(getattr(model, method)(X), expected)
    model.coefs_[0] += 1
    if method == "predict":
        np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
    else:
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-6, strict=True)


def test_tabular_models_predict_over_a_dataframe():
    table = frame.assign(
        kind=names, when=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(X)), "D")
    )
    table.loc[::7, "a"] = np.nan
    lazy = dd.from_pandas(table, npartitions=4)
    lazy, table = lazy[lazy["when"] >= table["when"][70]], table[70:]  # which empties a partition
    sorter = fastmlp.TabularClassifier(n_splits=2, random_state=0).fit(table, names[70:])
    guesser = fastmlp.TabularRegressor(n_splits=2, random_state=0).fit(table, target[70:])
    np.testing.assert_array_equal(predict(sorter, lazy).compute(), sorter.predict(table))
    for model, method in (sorter, "predict_proba"), (guesser, "predict"):
        expected = getattr(model, method)(table)
        np.testing.assert_allclose(predict(model, lazy, method).compute(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "adam", "weight_decay": 0.1},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "cosine", "momentum": 0},
    ],
    ids=str,
)
def test_one_replica_with_one_batch_takes_the_local_steps(settings):
    local = regressor(batch_size=len(X), learning_rate_init=0.05, alpha=1, **settings)
    model = on_dask(local, n_replicas=1).fit(spread(X), masked, sample_weight)
    local.fit(X, masked, sample_weight)
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-10)
    np.testing.assert_allclose(model.loss_curve_, local.loss_curve_)
    assert (model.t_, model.n_iter_) == (local.t_, local.n_iter_)


def test_two_replicas_average_and_carry_momentum():
    """With plain SGD on one batch each, the mean of two steps is one step on all rows."""
    model = DaskMLPRegressor(solver="sgd", momentum=0, alpha=0, learning_rate_init=0.05, **SMALL)
    model.set_params(batch_size=len(X)).fit(spread(X), target)
    start = regressor(solver="lbfgs", tol=1e9).fit(X, target)
    network = fastmlp.Network.from_weights(start.coefs_, start.intercepts_)
    arrays = network.coefs + network.intercepts
    moves = [np.zeros_like(array) for array in arrays]
    for _ in range(3):
        for array, move in zip(arrays, moves, strict=True):
            move *= 0.8
            array += move
        gradients = network.loss_and_gradients(X, target)[1]
        for array, move, slope in zip(
            arrays, moves, gradients.coefs + gradients.intercepts, strict=True
        ):
            move -= 0.05 * slope
            array -= 0.05 * slope
    np.testing.assert_allclose(weights(model), np.concatenate(arrays, None), atol=1e-12)


@pytest.mark.parametrize(
    ("steps", "partitions", "replicas"),
    [
        (1, 1, 1),
        (1, 9, 2),
        (32_767, 9, 2),
        (32_768, 9, 4),
        (2**17, 9, 8),
        (2**19, 9, 9),
        (2**40, 99, 64),
    ],
)
def test_the_default_number_of_replicas_is_as_documented(steps, partitions, replicas):
    assert default_replicas(steps, partitions) == replicas


def test_a_replica_without_weight_sits_out():
    local, one_row = regressor(batch_size=len(X), max_iter=1), np.arange(len(X)) == 7
    model = on_dask(local, n_replicas=3).fit(spread(X), target, one_row)
    local.fit(X, target, one_row)
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-12)
    assert model.loss_ == pytest.approx(local.loss_)


def test_rows_sorted_by_label_train_as_well_as_locally():
    pixels, digits = load_digits(return_X_y=True)
    order = np.argsort(digits[:1500], kind="stable")
    local = fastmlp.MLPClassifier(batch_size=16, max_iter=8, random_state=0)
    model = on_dask(local).fit(spread(pixels[order] / 16, 375), digits[order])
    local.fit(pixels[order] / 16, digits[order])
    held = pixels[1500:] / 16, digits[1500:]
    assert model.score(*held) > local.score(*held) - 0.015 > 0.85


@pytest.mark.parametrize(("partitions", "blocks"), [(1, 1), (1, 20), (7, 3), (20, 18)])
def test_mixing_keeps_each_row_once_and_spreads_every_partition(client, partitions, blocks):
    runs = np.array_split(np.arange(7200), partitions)
    pieces = [LocalDataset(None, rows, -rows, None, rows[:, None], None) for rows in runs]
    mixed = client.gather(mix(Cluster(client), pieces, [None] * blocks, np.random.default_rng(0)))
    assert len(mixed) == blocks
    assert sorted(np.concatenate([block.targets for block in mixed])) == list(range(7200))
    for block in mixed:
        np.testing.assert_array_equal([block.X[:, 0], -block.weights], [block.targets] * 2)
        assert len(block) == pytest.approx(7200 / blocks, rel=0.1)
        assert block.targets.mean() == pytest.approx(3600, rel=0.15)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_the_seed_and_not_the_cluster_gives_the_model(solver):
    def fit(**parameters):
        more = {"dropout": 0.1, "n_replicas": 3, "early_stopping": True} if solver == "adam" else {}
        model = on_dask(classifier(solver=solver), **more, **parameters)
        return model.fit(spread(sparse.csr_array(X)), spread(labels))

    with loopback_cluster(1, processes=False, threads_per_worker=3, default=False) as other:
        assert_identical(fit(), fit(client=other))
    assert fit(random_state=1).loss_ != fit().loss_


@pytest.mark.parametrize(
    ("local", "y"),
    [
        (classifier(), names),
        (classifier(scoring="roc_auc"), labels > 0),
        (regressor(), masked),
        (regressor(scoring="loss"), target),
        (regressor(loss="huber"), target),
    ],
)
def test_validation_measures_what_the_local_estimator_does(local, y):
    local.set_params(early_stopping=True, batch_size=len(X), learning_rate_init=0.05)
    some = sample_weight * (np.arange(len(X)) >= 60)
    lazy = dd.from_pandas(frame, npartitions=4)
    model = on_dask(local, n_replicas=1).fit(lazy, y, X_val=lazy, y_val=y, sample_weight_val=some)
    local.fit(frame, y, X_val=frame, y_val=y, sample_weight_val=some)
    np.testing.assert_allclose(model.validation_scores_, local.validation_scores_)
    np.testing.assert_allclose(model.validation_loss_curve_, local.validation_loss_curve_)
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-10)


def test_early_stopping_holds_out_the_same_rows_and_keeps_the_best_epoch(capsys):
    def positives(model, X, y):
        """Tells which rows it saw, and gets worse with each epoch."""
        assert (len(y), y.sum()) == (60, 6)
        return X[:, 0].sum() - len(model.loss_curve_)

    model = on_dask(classifier(), early_stopping=True, validation_fraction=0.25, scoring=positives)
    model.set_params(n_iter_no_change=1, max_iter=9, warm_start=True, verbose=True)
    data = spread(X, 120), np.arange(len(X)) % 20 < 2
    first = clone(model).set_params(max_iter=1).fit(*data)
    model.fit(*data)
    assert (model.stop_reason_, model.n_iter_, model.t_) == ("no_improvement", 3, 3 * 180)
    np.testing.assert_array_equal(weights(model), weights(first))
    assert "Iteration 3: loss" in capsys.readouterr().out
    np.testing.assert_allclose(np.diff(model.fit(*data).validation_scores_), -1)


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_scoring_monitor_sees_the_training_rows(as_frame):
    monitor, model = monitor_of("r2"), on_dask(regressor(max_iter=2))
    lazy = dd.from_pandas(frame, npartitions=3) if as_frame else spread(X)
    model.set_callbacks(monitor).fit(lazy, target)
    expected = r2_score(target, model.predict(frame if as_frame else X))
    scores = [row["r2"] for row in scores_of(monitor.get_logs())]
    assert len(scores) == 3
    assert pytest.approx(expected) in scores


def test_partial_fit_carries_on():
    local = classifier(batch_size=120)
    model = on_dask(local, n_replicas=1)
    for rows in by_label[:120], by_label[120:]:
        model.partial_fit(spread(X[rows], 50), labels[rows], classes=[0, 1, 2])
        local.partial_fit(X[rows], labels[rows], classes=[0, 1, 2])
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-10)


def test_local_copies_pickles_and_files(client, tmp_path):
    model = on_dask(classifier(), client=client).fit(spread(X), names)
    model.save(tmp_path / "model.npz")
    local, loaded = model.to_local(), fastmlp.load(tmp_path / "model.npz")
    assert type(local) is type(loaded) is fastmlp.MLPClassifier
    assert b"fastmlp.dask._" not in pickle.dumps(model)
    unpickled = pickle.loads(pickle.dumps(model))
    assert (type(unpickled), unpickled.client, model.client) == (DaskMLPClassifier, None, client)
    assert_identical(local.partial_fit(X, names), loaded.partial_fit(X, names))
    assert_identical(model, unpickled)


def spoilt(values, bad):
    values = values.astype(object if bad is None else float)
    values[200] = bad
    return values


BAD_INPUTS = {
    "NaN in X": (spoilt(X, np.nan), labels, None),
    "infinity in X": (spoilt(X, np.inf), labels, None),
    "a missing label": (X, spoilt(labels, np.nan), None),
    "a continuous label": (X, spoilt(labels, 0.5), None),
    "NaN in the weights": (X, labels, spoilt(sample_weight, np.nan)),
    "no weight": (X, labels, 0 * sample_weight),
    "a new label": (X, spoilt(labels, 7), None),
    "too few labels": (X, labels[:-1], None),
    "too few columns": (X[:, :3], labels, None),
}


@pytest.fixture(scope="module", params=["adam", "lbfgs"])
def fitted(request, client):
    return on_dask(classifier(solver=request.param, warm_start=True)).fit(spread(X), labels)


@pytest.mark.parametrize("data", BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_bad_input_gives_the_local_error_and_changes_nothing(fitted, data):
    before = pickle.dumps(fitted)
    with pytest.raises(ValueError) as local:
        fitted.to_local().fit(*data)
    with pytest.raises(ValueError) as remote:
        fitted.fit(*(values if values is None else spread(values, 90) for values in data))
    assert str(remote.value) == str(local.value)
    assert pickle.dumps(fitted) == before


def test_divergence_leaves_no_model_and_nothing_on_the_cluster(client):
    model = on_dask(regressor(solver="sgd", learning_rate_init=1e6, activation="identity"))
    before = set(client.who_has())
    with pytest.raises(ValueError, match="diverged") as kept:
        model.fit(spread(X), target)
    assert not hasattr(model, "coefs_")
    deadline = time.monotonic() + 10
    while left := set(client.who_has()) - before:
        assert time.monotonic() < deadline, (left, kept)
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("parameters", "rows", "error", "message"),
    [
        ({}, X, TypeError, "must be a Dask array"),
        ({}, spread(X)[:0], ValueError, "X has 0 rows"),
        ({"client": "tcp://127.0.0.1:1"}, spread(X), TypeError, "distributed.Client"),
        ({"n_replicas": 0}, spread(X), ValueError, "n_replicas"),
        ({"n_replicas": 2, "solver": "lbfgs"}, spread(X), ValueError, "n_replicas"),
        (
            {"early_stopping": True, "validation_fraction": 1e-3},
            spread(X),
            ValueError,
            "hold out 1",
        ),
    ],
)
def test_refusals(parameters, rows, error, message):
    with pytest.raises(error, match=message):
        on_dask(classifier(), **parameters).fit(rows, labels)
