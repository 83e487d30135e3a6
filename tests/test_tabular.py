"""The tabular estimators, from raw table to prediction."""

import pickle
import threading
from concurrent.futures import CancelledError, Future

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from models import monitor_of, scores_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.callback import FitCallback, ProgressBar
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastmlp
from fastmlp.tabular import TabularClassifier, TabularRegressor, _fitting, _members, _trials
from fastmlp.tabular._goals import Classes
from fastmlp.tabular._members import best_blend
from fastmlp.tabular._splits import validation_masks


def regressor(**params):
    return TabularRegressor(**{"n_splits": 1, "random_state": 0, **params})


def classifier(**params):
    return TabularClassifier(**{"n_splits": 1, "random_state": 0, **params})


def messy_table(n_rows, seed):
    """Five kinds of column that each explain a part of y, and four that explain nothing."""
    rng = np.random.RandomState(seed)
    size, shop = rng.randn(n_rows), rng.randint(60, size=n_rows)
    X = pd.DataFrame(
        {
            "size": np.exp(4 * size) * 1e9,
            "income": np.where(rng.rand(n_rows) < 0.4, np.nan, rng.randn(n_rows)),
            "member": rng.rand(n_rows) < 0.5,
            "shop": [f"shop {number}" for number in shop],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.randint(900, size=n_rows), "D"),
            "id": [f"{seed}-{row}" for row in range(n_rows)],
            "constant": 7,
            "country": "Peru",
            "empty": None,
        }
    )
    y = size / 2 + X.income.isna() + X.member + shop % 2 + (X.day.dt.day_of_week > 4)
    return X, y.to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(*messy_table(1000, 0))


@parametrize_with_checks(
    [classifier(), regressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "copies of a row fall in different folds"
    },
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(_members, "_MIN_STEPS", 1)  # the checks make some 150 tiny fits
    if check.func.__name__ == "check_class_weight_classifiers":
        # One split of its 50 noisy rows is too erratic, so this one gets the default ensemble.
        estimator = TabularClassifier()
    check(estimator)


def test_every_kind_of_column_is_learned(fitted):
    # Each informative column carries at least 17% of the variance.
    assert fitted.score(*messy_table(500, 1)) > 0.88


def test_polars_gives_the_same_model(fitted):
    X, y = messy_table(1000, 0)
    frame = pl.DataFrame(X.to_dict("list"))
    assert_array_equal(regressor().fit(frame, pl.Series(y)).predict(frame), fitted.predict(X))


def test_global_settings_do_not_change_the_model(fitted):
    X, y = messy_table(1000, 0)
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        predictions = regressor().fit(X, y).predict(X)
    assert_array_equal(predictions, fitted.predict(X))


def test_columns_are_matched_by_name(fitted):
    X, _ = messy_table(20, 1)
    rearranged = X[X.columns[::-1]].assign(extra=[[1]] * 20)
    assert_array_equal(fitted.predict(rearranged), fitted.predict(X))
    with pytest.raises(ValueError, match="'shop'"):
        fitted.predict(X.drop(columns="shop"))


def test_column_names_may_mix_integers_and_strings():
    X = pd.DataFrame(np.random.RandomState(0).randn(30, 3), columns=[2, "a", 0])
    model = regressor().fit(X, X[2])
    assert_array_equal(model.predict(X[[0, 2, "a"]]), model.predict(X.to_numpy()))


def test_columns_that_never_varied_have_no_effect(fitted):
    X, _ = messy_table(20, 1)
    changed = X.assign(constant=-1e9, country="Chad", empty="text")
    assert_array_equal(fitted.predict(changed), fitted.predict(X))


def test_pickling(fitted):
    X, _ = messy_table(20, 1)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


def test_a_failed_fit_keeps_the_model(fitted):
    X, _ = messy_table(20, 1)
    before = fitted.predict(X)
    with pytest.raises(ValueError, match="y contains NaN"):
        fitted.fit([[1], [2]], [1, None])
    assert_array_equal(fitted.predict(X), before)


def test_threads_do_not_change_the_result():
    X, y = messy_table(700, 0)
    many = pd.concat([X] * 4)
    alone, *others = (regressor(n_splits=3, n_threads=n).fit(X, y) for n in (1, 2, 7))
    for model in others:
        assert_array_equal(model.predict(many), alone.predict(many))
        assert_array_equal(model.predict_interval(X), alone.predict_interval(X))
        assert_array_equal(model.feature_importances_, alone.feature_importances_)


def test_cross_validation():
    X, y = messy_table(600, 0)
    assert cross_val_score(classifier(), X, np.where(y > 1.7, "high", "low"), cv=2).min() > 0.7


def test_targets_are_restored():
    X = np.linspace(0, 1, 100)[:, None]
    y = 1e12 + 1e3 * X[:, 0]
    assert_allclose(regressor().fit(X, y).predict(X), y, rtol=0, atol=50)


@pytest.mark.parametrize("n_rows", [1, 2, 20])
def test_a_constant_target_is_predicted_exactly(n_rows):
    model = regressor().fit(np.arange(n_rows)[:, None], np.full(n_rows, 1e-9))
    assert_allclose(model.predict([[-5], [50]]), 1e-9, rtol=1e-12)


def test_validation_rows_do_not_reach_training(monkeypatch):
    seen = []
    fit = fastmlp.MLPRegressor.fit

    def spy(self, X, y, sample_weight, **validation):
        seen.append(np.column_stack([X, y]))
        return fit(self, X, y, sample_weight, **validation)

    held = np.arange(300) < 60
    monkeypatch.setattr(fastmlp.MLPRegressor, "fit", spy)
    monkeypatch.setattr(_fitting, "validation_masks", lambda *_: iter([held]))
    (X, y), (other_X, other_y) = messy_table(300, 0), messy_table(60, 1)
    other_X["shop"] = X["shop"]  # the whole table decides which levels are too rare to keep
    regressor().fit(X, y)
    regressor().fit(pd.concat([other_X, X[60:]]), np.r_[100 * other_y, y[60:]])
    assert_array_equal(seen[0], seen[3])  # the third network of each fit predicts spreads
    assert_array_equal(seen[1], seen[4])


def test_folds_validate_each_row_once_and_train_on_every_class():
    strata = np.repeat([0, 1, 2], [20, 2, 1])
    masks = validation_masks(Classes(3), strata, None, np.random.RandomState(0))
    folds = [next(masks) for _ in range(5)]
    assert_array_equal(np.sum(folds, axis=0), strata != 2)
    assert all(set(strata[~held]) == {0, 1, 2} for held in folds)


def test_one_row_per_class_is_enough():
    assert classifier().fit([[0], [1]], ["a", "b"]).predict([[0], [1]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("overlap", [0.0, 0.5, 2.0])
def test_blend_minimises_the_squared_error(overlap):
    plain, noise = np.random.RandomState(0).randn(2, 50)
    errors = np.stack([plain, overlap * plain + noise / 2])
    gap = errors[0] - errors[1]
    best = np.clip(errors[0] @ gap / (gap @ gap), 0, 1)
    blend = best_blend(lambda blend: np.square(blend @ errors).sum())
    assert_allclose(blend, [1 - best, best], atol=1e-4)


def test_weights_set_the_class_odds():
    X, y = np.zeros((200, 1)), np.tile(["a", "a", "a", "b"], 50)
    balanced = classifier(class_weight="balanced").fit(X, y).predict_proba(X[:1])
    weighted = classifier().fit(X, y, np.where(y == "b", 9, 1)).predict_proba(X[:1])
    assert_allclose(balanced, [[0.5, 0.5]], atol=0.02)
    assert_allclose(weighted, [[0.25, 0.75]], atol=0.02)


def test_rows_of_weight_zero_are_left_out():
    X, y = np.random.RandomState(0).randn(90, 2), np.arange(90) % 3
    weighted = classifier(class_weight={0: 0}).fit(X, y).predict_proba(X)
    dropped = classifier().fit(X[y > 0], y[y > 0]).predict_proba(X)
    assert_array_equal(weighted, np.column_stack([np.zeros(90), dropped]))


def test_rows_of_weight_zero_reach_no_encoder():
    X, y = messy_table(200, 0)
    junk = messy_table(20, 1)[0].assign(income="unknown", empty=1.0)
    weights = np.repeat([0, 1], [20, 200])
    weighted = regressor().fit(pd.concat([junk, X]), np.r_[np.full(20, 1e6), y], weights)
    assert_array_equal(weighted.predict(X), regressor().fit(X, y).predict(X))


def test_progress_is_reported(capsys):
    monitor = monitor_of("r2")
    model = regressor(n_splits=2, verbose=True).set_callbacks(ProgressBar(), monitor)
    X, y = messy_table(50, 0)
    model.fit(X, y)
    printed = capsys.readouterr().out
    assert "Split 2 of 2" in printed
    assert "100%" in printed
    scores = [entry["r2"] for entry in scores_of(monitor.get_logs())]
    assert pytest.approx(model.score(X, y)) in scores


def test_records_predict_as_a_frame_does(fitted):
    X, _ = messy_table(40, 1)
    records = X.to_dict("records")
    assert_array_equal(fitted.predict(records), fitted.predict(X))
    assert_allclose([fitted.predict([one])[0] for one in records], fitted.predict(X), atol=1e-5)


def test_a_dirty_file_gives_the_model_of_the_clean_table(tmp_path):
    X, y = messy_table(300, 0)
    X = X.assign(size=X["size"].clip(upper=1e12).round(2))
    dirty = X.assign(
        size=X["size"].map("${:,.2f}".format),
        member=X["member"].map({True: "Yes", False: "no"}),
        shop=X["shop"].where(X["member"], X["shop"].str.upper() + " "),
        day=X["day"].dt.strftime("%d/%m/%Y"),
    )
    dirty.to_csv(tmp_path / "dirty.csv", sep=";", decimal=",", na_rep="?", index=False)
    dirty = pd.read_csv(tmp_path / "dirty.csv", sep=";")
    assert_array_equal(regressor().fit(dirty, y).predict(dirty), regressor().fit(X, y).predict(X))


@pytest.mark.parametrize("weight", [None, 30.0])
def test_rare_levels_and_words_are_neither_used_nor_stored(weight):
    X, y = messy_table(400, 0)
    X["id"] = [f"person{row // 2}@example.com" for row in range(400)]
    X["note"] = [f"call secret{row} today" for row in range(400)]
    model = regressor().fit(X, y, weight)
    assert_array_equal(model.predict(X), model.predict(X.assign(id="new", note="call me today")))
    assert b"person" not in pickle.dumps(model)
    assert b"secret" not in pickle.dumps(model)


def test_many_classes_give_few_inputs():
    y = np.arange(1000) // 5
    model = classifier().fit(pd.DataFrame({"shop": pd.Categorical(y)}), y)
    assert model.networks_[0].n_features_in_ < 64


def test_a_weight_counts_as_rows_of_a_level():
    X, y = [[letter] for letter in "abcdefghij"], np.arange(10.0)
    assert np.corrcoef(regressor(n_splits=5).fit(X, y, 30).predict(X), y)[0, 1] > 0.9


def test_text_is_learned_from_its_words():
    random = np.random.RandomState(0)
    words = random.randint(60, size=(700, 8))
    X, y = [[" ".join(f"Word{w}," for w in row)] for row in words], (words < 5).any(1)
    model = classifier().fit(X[:500], y[:500])
    assert model.column_kinds_ == {0: "text"}
    assert model.score([[text.lower()] for (text,) in X[500:]], y[500:]) > 0.9


@pytest.mark.parametrize("tail", [0, 3])
def test_a_mostly_zero_column_survives_large_values(tail):
    random = np.random.RandomState(0)
    X, flag = random.randn(1500, 10), random.rand(1500) < 0.06
    X[:, 0] = flag * random.lognormal(0, tail, 1500)
    X[flag.argmax(), 0] = 1e9
    assert regressor().fit(X[:1000], flag[:1000]).score(X[1000:], flag[1000:]) > 0.9


def test_a_sentinel_counts_as_the_end_of_the_range():
    X = np.linspace(1, 100, 200)[:, None]
    model = regressor().fit(X, np.log(X[:, 0]) + 1)
    assert_allclose(model.predict([[-999], [1e30]]), [1, 1 + np.log(100)], atol=0.6)


@pytest.mark.parametrize(("offset", "unit"), [(1.7e15, 10), (0, 1e200), (0, 1e-200)])
def test_targets_of_any_size(offset, unit):
    X = np.linspace(0, 1, 200)[:, None]
    predictions = regressor(n_splits=3).fit(X, offset + unit * X[:, 0]).predict(X)
    assert_allclose((predictions - offset) / unit, X[:, 0], atol=0.05)


def test_importances_belong_to_the_original_columns(fitted):
    shares = dict(zip(fitted.feature_names_in_, fitted.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    # Each of the first five carries from 17% to 22% of the variance.
    assert_allclose(list(shares.values())[:5], 0.2, atol=0.07)
    assert_array_equal(list(shares.values())[5:], 0)


@pytest.fixture
def samples(monkeypatch):
    """Collects each split's training and validation rows."""
    seen, run = [], _trials.Trainer.run

    def spy(self, train, held, *others):
        seen.append((train, held))
        return run(self, train, held, *others)

    monkeypatch.setattr(_trials.Trainer, "run", spy)
    monkeypatch.setattr(_members, "_MIN_STEPS", 1)
    return seen


def test_a_group_stays_on_one_side_and_every_class_trains(samples):
    customers = np.arange(120) // 6
    y = np.where(customers == 0, 2, np.arange(120) % 2)
    classifier(n_splits=5).fit(customers[:, None], y, groups=[f"c{c}" for c in customers])
    for train, held in samples:
        assert not set(train.table.values[:, 0]) & set(held.table.values[:, 0])
        assert set(train.y) == {0, 1, 2}
    assert sum(len(held.y) for _, held in samples) == 114


@pytest.mark.parametrize("make", [classifier, regressor])
def test_given_validation_rows_replace_the_folds(make, samples):
    X, y = np.arange(100.0)[:, None], np.arange(100) % 2
    make(n_splits=2).fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:])
    assert len(samples) == 2
    for train, held in samples:
        assert_array_equal(train.table.values, X[:80])
        assert_array_equal(held.table.values, X[80:])


@pytest.mark.parametrize("make", [classifier, regressor])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X_val": [[1]]}, "both X_val and y_val"),
        ({"X_val": [[1]], "y_val": [0, 1]}, "X_val has 1 rows"),
        ({"groups": [1, 1, 1, 1]}, "two groups"),
        ({"groups": ["a", None, "b", "b"]}, "groups has missing"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"sample_weight": np.ma.masked_equal([1, 9, 1, 1], 9)}, "sample_weight"),
        ({"sample_weight": np.array([1, "NaT", 1, 1], "m8[s]")}, "sample_weight"),
        ({"y": np.array([1, "NaT", 2, 1], "m8[s]")}, "^y "),
    ],
)
def test_bad_arguments_leave_the_estimator_unfitted(make, arguments, message):
    model = make()
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": [[1], [2], [3], [4]], "y": [0, 1, 0, 1]} | arguments)
    assert vars(model) == vars(make())


def test_a_masked_label_is_refused():
    with pytest.raises(ValueError, match="masked"):
        classifier().fit([[1], [2], [3]], np.ma.masked_equal([0, 1, 9], 9))


def test_splits_train_side_by_side(monkeypatch):
    meeting, run = threading.Barrier(2, timeout=60), _trials.Trainer.run

    def meet(*arguments):
        meeting.wait()
        return run(*arguments)

    monkeypatch.setattr(_trials.Trainer, "run", meet)
    assert len(regressor(n_splits=2, n_threads=2).fit(*messy_table(50, 0)).networks_) == 4


def test_large_tables_train_fewer_splits_at_once(monkeypatch):
    threads, run = set(), _trials.Trainer.run

    def spy(*arguments):
        threads.add(threading.get_ident())
        return run(*arguments)

    monkeypatch.setattr(_trials.Trainer, "run", spy)
    monkeypatch.setattr(_fitting, "_MEMORY_BUDGET", 100_000)
    regressor(n_splits=2, n_threads=2).fit(*messy_table(50, 0))
    assert threads == {threading.get_ident()}


class AfterSplit(FitCallback):
    """A callback that calls `action` at the end of each split, or of another task."""

    def __init__(self, action, task="split"):
        self.action, self.task = action, task

    def setup(self, estimator, context):
        pass

    teardown = setup

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        return context.task_name == self.task and self.action()


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_callback_stops_the_fit_or_fails_it_whole(n_threads):
    X, y = messy_table(50, 0)
    model = regressor(n_splits=4, n_threads=n_threads).set_callbacks(AfterSplit(lambda: True))
    expected = regressor().fit(X, y).predict(X)
    assert_array_equal(model.fit(X, y).predict(X), expected)
    threads = threading.active_count()
    for task in "split", "fit":
        with pytest.raises(ZeroDivisionError):
            model.set_callbacks(AfterSplit(lambda: 1 / 0, task)).fit(X, -y)
        assert_array_equal(model.predict(X), expected)
    assert threading.active_count() == threads


def test_a_progress_bar_works_with_weights_and_metadata_routing(capsys):
    X, y = messy_table(50, 0)
    with config_context(enable_metadata_routing=True):
        model = classifier(n_splits=2, class_weight="balanced").set_callbacks(ProgressBar())
        model.fit(X, y > 1.7)
    assert "100%" in capsys.readouterr().out


@pytest.mark.parametrize("n_rows, weight", [(80, None), (400, None), (400, 1500)])
def test_weights_do_not_store_a_few_ids(n_rows, weight):
    ids = [f"person{row}@example.com" if row < 80 else None for row in range(n_rows)]
    X = pd.DataFrame({"size": np.arange(n_rows), "id": ids})
    model = classifier(class_weight="balanced").fit(X, X["size"] < 10, weight)
    assert b"person" not in pickle.dumps(model)


def test_rows_and_batches_with_names_are_matched_by_name():
    X = pd.DataFrame(np.random.RandomState(0).randn(40, 3), columns=["a", "b", "c"])
    model, other = regressor().fit(X, X["a"]), X[["c", "a", "b"]]
    batch = pa.RecordBatch.from_pandas(other)
    for rows in [row for _, row in other.iterrows()], list(other.itertuples()), batch:
        assert_array_equal(model.predict(rows), model.predict(X))
    assert list(regressor().fit(batch, X["a"]).feature_names_in_) == ["c", "a", "b"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_validation_targets_are_matched_by_name(frame):
    X = np.linspace(0, 1, 40)[:, None]
    y = frame({"up": X[:, 0], "down": -9 * X[:, 0]})
    same, swapped = (regressor().fit(X, y, X_val=X, y_val=v) for v in (y, y[["down", "up"]]))
    assert_array_equal(swapped.predict_interval(X), same.predict_interval(X))


def test_a_missing_group_in_a_list_of_text_is_refused():
    with pytest.raises(ValueError, match="groups has missing values"):
        regressor().fit([[1], [2], [3]], [1, 2, 3], groups=["a", "b", np.nan])


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_fit_that_breaks_off_stops_its_threads_and_keeps_the_model(error, monkeypatch):
    X, y = messy_table(50, 0)
    model = regressor(n_threads=2).fit(X, y)
    before, run = pickle.dumps(model.set_params(n_splits=4)), _trials.Trainer.run
    workers, outcomes, all_began = [], [], threading.Barrier(3, timeout=60)

    def run_once_cancelled(trainer, *arguments):
        workers.append(threading.current_thread())
        all_began.wait()
        trainer.cancelled.wait(60)
        try:
            outcomes.append(run(trainer, *arguments))
        except CancelledError:
            outcomes.append("cancelled")

    def break_off(future):
        """Ctrl-C, like a worker's error, surfaces where the caller waits for a split."""
        all_began.wait()
        raise error

    monkeypatch.setattr(_trials.Trainer, "run", run_once_cancelled)
    monkeypatch.setattr(Future, "result", break_off)
    with pytest.raises(error):
        model.fit(X, -y)
    for worker in workers:
        worker.join(60)
    assert outcomes == ["cancelled", "cancelled"]
    assert not any(worker.is_alive() for worker in workers)
    assert pickle.dumps(model) == before
