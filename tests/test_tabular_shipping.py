"""Tabular models in files, pickles and ONNX graphs."""

import io
import json
import pickle
import pickletools
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import stored
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastmlp
from fastmlp import TabularClassifier, TabularRegressor

X, LABELS, TARGET = stored.table(300)
X["keys"] = pd.Categorical(2**60 + np.arange(300) % 3)
X["answer"] = np.array(["yes", "No", None])[np.arange(300) % 3]
NEW = stored.new_table().assign(keys=2**60 + np.arange(30) % 4, answer=["YES", "maybe", None] * 10)
GAPS = np.column_stack([TARGET, np.where(X["flag"], np.nan, -TARGET)])
CASES = {
    "classes": (TabularClassifier(2), LABELS),
    "two_classes": (TabularClassifier(1), TARGET > 120),
    "unlearned_class": (TabularClassifier(1, class_weight={"low": 0}), LABELS),
    "numbers": (TabularRegressor(2), TARGET),
    "poisson": (TabularRegressor(1, loss="poisson"), TARGET),
    "quantiles": (TabularRegressor(1, loss="quantile", quantile=[0.9, 0.1, 0.5]), TARGET),
    "targets": (TabularRegressor(1, column_kinds={"count": "ignore"}), GAPS),
}


@pytest.fixture(scope="module", params=CASES)
def model(request):
    estimator, y = CASES[request.param]
    return estimator.set_params(random_state=0).fit(X, y)


def results(model, rows, coverage=0.9):
    """Everything that the model predicts, in the order of a graph's outputs."""
    if hasattr(model, "classes_"):
        return [model.predict(rows), model.predict_proba(rows)]
    values = model.predict(rows).reshape(len(rows), -1)
    return [values] if np.ndim(model.quantile) else [values, model.predict_interval(rows, coverage)]


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return fastmlp.load(tmp_path / "model.npz")


def test_files_and_pickles_keep_the_whole_model(model, tmp_path):
    for twin in reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)):
        assert vars(twin).keys() == vars(model).keys()
        assert twin.get_params() == model.get_params()
        assert twin.column_kinds_ == model.column_kinds_
        assert_array_equal(twin.feature_importances_, model.feature_importances_)
        for ours, expected in zip(results(twin, NEW), results(model, NEW), strict=True):
            assert_array_equal(ours, expected)


def test_a_pickle_names_only_the_public_class(model):
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(model)) if type(text) is str]
    assert not [text for text in texts if text.startswith(("fastmlp.", "sklearn"))]


def test_a_file_is_little_larger_than_the_weights(model, tmp_path):
    model.save(tmp_path / "model.npz")
    weights = sum(coef.nbytes for network in model.networks_ for coef in network.coefs_)
    assert (tmp_path / "model.npz").stat().st_size < 1.5 * weights


def test_a_file_keeps_words_and_spellings(tmp_path):
    rows = [{"note": f"{n % 7} of {n % 11} and {n}", "price": f"{n},5 €"} for n in range(13, 100)]
    model = TabularRegressor(1, random_state=0).fit(rows, np.arange(87) % 7)
    assert model.column_kinds_ == {"note": "text", "price": "number"}
    assert_array_equal(reloaded(model, tmp_path).predict(rows), model.predict(rows))


def test_an_unfitted_model_pickles_but_has_no_file(tmp_path):
    assert pickle.loads(pickle.dumps(TabularRegressor(3))).n_splits == 3
    with pytest.raises(NotFittedError):
        TabularRegressor().save(tmp_path / "model.npz")


def test_a_file_whose_parts_do_not_fit_is_refused(model, tmp_path):
    model.save(tmp_path / "model.npz")
    with zipfile.ZipFile(io.BytesIO((tmp_path / "model.npz").read_bytes())) as whole:
        header = json.loads(whole.read("fastmlp.json"))
        del header["ensemble"]["members"][0]["encoder"][-2]
        with zipfile.ZipFile(tmp_path / "model.npz", "w") as damaged:
            for name in whole.namelist():
                damaged.writestr(name, json.dumps(header) if "json" in name else whole.read(name))
    with pytest.raises(ValueError, match="is damaged"):
        fastmlp.load(tmp_path / "model.npz")


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="holds objects of 1.9")
@pytest.mark.parametrize("name", ["tabular_classifier", "tabular_regressor"])
def test_a_pickle_of_the_first_release_becomes_a_file(name, tmp_path):
    old, rows = stored.unpickle(f"0.1.0/{name}"), stored.new_table()
    assert len(old.networks_) == 2 * old.n_splits
    assert old.blend_.sum() == pytest.approx(1)
    assert (old.column_kinds_["day"], old.column_kinds_["empty"]) == ("date", "empty")
    assert_array_equal(reloaded(old, tmp_path).predict(rows), old.predict(rows))
    if name == "tabular_regressor":
        with pytest.raises(ValueError, match="Fit it again"):
            old.predict_interval(rows)


def run_graph(model, sample, rows, **options):
    runtime = pytest.importorskip("onnxruntime")
    graph = fastmlp.to_onnx(model, sample, **options)
    pytest.importorskip("onnx").checker.check_model(graph, full_check=True)
    session = runtime.InferenceSession(graph.SerializeToString())
    if isinstance(rows, np.ndarray):
        return session.run(None, {"X": rows})
    feed = {}
    for entry in session.get_inputs():
        cells = rows[entry.name]
        if cells.dtype.kind in "mM":
            cells = (cells - (pd.Timestamp(0) if cells.dtype.kind == "M" else pd.Timedelta(0))).dt
            cells = cells.total_seconds()
        is_text = entry.type == "tensor(string)"
        feed[entry.name] = (cells.fillna("") if is_text else cells).to_numpy()[:, None]
    return session.run(None, feed)


def parsed(frame):
    return frame.assign(numeral=frame["numeral"].astype(float), day=pd.to_datetime(frame["day"]))


def assert_same(outputs, expected):
    for ours, theirs in zip(outputs, expected, strict=True):
        if theirs.dtype.kind == "f":
            assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
        else:
            assert_array_equal(ours, theirs)


def test_a_graph_predicts_as_the_model_does(model):
    rows = parsed(NEW).assign(town=NEW["town"].str.upper())
    assert_same(run_graph(model, parsed(X)[:1], rows), results(model, NEW))


def test_a_graph_takes_an_array_and_a_coverage():
    array = np.where(np.arange(300)[:, None] % 9, X[["size", "grade"]].astype(float), np.nan)
    model = TabularRegressor(1, column_kinds={1: "category"}, random_state=0).fit(array, TARGET)
    outputs = run_graph(model, array, array, coverage=0.5, target_opset=13)
    assert_same(outputs, results(model, array, 0.5))


def test_inputs_are_named_and_hold_no_rare_level():
    pytest.importorskip("skl2onnx")
    frame = pl.DataFrame({"variable": TARGET, "e-mail": [f"secret{n}" for n in range(300)]})
    graph = fastmlp.to_onnx(TabularRegressor(1).fit(frame, TARGET), frame)
    assert [entry.name for entry in graph.graph.input] == ["variable", "e-mail"]
    assert [entry.name for entry in graph.graph.output] == ["variable_1", "interval"]
    assert b"secret" not in graph.SerializeToString()


def test_each_input_has_a_name_of_its_own():
    pytest.importorskip("skl2onnx")
    frame = pd.DataFrame({"": TARGET, 1: -TARGET})
    graph = fastmlp.to_onnx(TabularRegressor(1).fit(frame, TARGET), frame)
    pytest.importorskip("onnx").checker.check_model(graph, full_check=True)
    assert [entry.name for entry in graph.graph.input] == ["column_0", "1"]
    frame["1"] = TARGET**2
    with pytest.raises(ValueError, match="named '1' too"):
        fastmlp.to_onnx(TabularRegressor(1).fit(frame, TARGET), frame)


@pytest.mark.parametrize(
    "spell", ["${},000.00".format, "{} March 2024".format, "so it is {}".format]
)
def test_a_column_that_onnx_cannot_express_is_named(spell):
    pytest.importorskip("skl2onnx")
    rows = [{"fine": n, "hard": spell(n)} for n in range(1, 30)]
    with pytest.raises(ValueError, match="column 'hard'"):
        fastmlp.to_onnx(TabularRegressor(1).fit(rows, range(29)), rows)


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="holds objects of 1.9")
def test_an_old_model_that_depends_on_the_rounding_of_sines_does_not_export():
    pytest.importorskip("skl2onnx")
    with pytest.raises(ValueError, match=r"column 'when'.*Fit it again"):
        fastmlp.to_onnx(stored.unpickle("0.1.0/tabular_regressor"), parsed(NEW))
