"""ONNX Runtime reproduces the predictions."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import run_python
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    StandardScaler,
)
from tasks import TARGETS, X, estimator, fitted, outputs

import fastmlp
from fastmlp._engine.kernels import ACTIVATIONS, LOSSES

pytest.importorskip("skl2onnx")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def assert_reproduced(model, rows, tolerance, feed=None, **options):
    exported = fastmlp.to_onnx(model, rows, **options)
    onnx.checker.check_model(exported, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), settings, ["CPUExecutionProvider"]
    )
    *labels, values = session.run(None, feed or {"X": rows})
    expected = outputs(model, rows).reshape(len(values), -1)
    assert_allclose(values, expected, tolerance, tolerance, strict=True)
    assert len(labels) == hasattr(model, "classes_")
    if labels:
        assert_array_equal(labels[0], model.predict(rows))


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_and_task(activation, task, dtype):
    is_single = dtype == "float32" or activation == "gelu"  # whose Erf is float32
    model = fitted(task, activation=activation, dtype=dtype)
    assert_reproduced(model, X.astype(dtype), 1e-5 if is_single else 1e-12)


@pytest.mark.parametrize("activation", ["logistic", "silu", "elu", "tanh"])
def test_saturated_units_stay_finite(activation):
    assert_reproduced(fitted("binary", activation=activation), X * 1e4, 1e-9)


@pytest.mark.parametrize("labels", [[7, 7], ["a", "a"], [-(2**40), 2**40], [1.0, 3.0]])
def test_labels(labels):
    model = estimator("binary", hidden_layer_sizes=()).fit(X, np.resize(labels, len(X)))
    assert_reproduced(model, X, 1e-12, target_opset=13)


def test_kinds_of_input():
    model, pixels = fitted("multiclass"), (abs(X) * 9).astype(np.uint8)
    assert_reproduced(model, X.astype(np.float32), 1e-12)
    assert_reproduced(model, X.tolist(), 1e-12, {"X": X})
    assert_reproduced(model, sparse.coo_array(X), 1e-12, {"X": X})
    assert_reproduced(model, pixels, 1e-12, {"X": pixels.astype(float)})
    frame = pd.DataFrame(X, columns=list("abcde")).astype({"b": int, "c": np.float32})
    model.fit(frame, TARGETS["multiclass"])
    assert_reproduced(model, frame, 1e-12, {name: frame[[name]].to_numpy() for name in frame})


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "multioutput"])
def test_pipelines(task, dtype):
    rows = X.astype(dtype)
    model = make_pipeline(StandardScaler(), make_pipeline(estimator(task, activation="prelu")))
    assert_reproduced(model.fit(rows, TARGETS[task]), rows, 1e-5)


def test_a_pipeline_on_a_mixed_table():
    frame = pd.DataFrame({"size": X[:, 0].astype(np.float32), "kind": TARGETS["multiclass"]})
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["kind"]))
    model = make_pipeline(columns, estimator("binary")).fit(frame, TARGETS["binary"])
    assert_reproduced(model, frame, 1e-5, {name: frame[[name]].to_numpy() for name in frame})


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(NotFittedError):
        fastmlp.to_onnx(estimator("binary"), X)
    with pytest.raises(TypeError, match="StandardScaler"):
        fastmlp.to_onnx(make_pipeline(StandardScaler()).fit(X), X)
    with pytest.raises(ValueError, match="features"):
        fastmlp.to_onnx(fitted("binary"), X[:, :3])
    with pytest.raises(ValueError, match="labels"):
        fastmlp.to_onnx(estimator("binary").fit(X, np.resize([0, 1], 120).astype("M8[ns]")), X)


COLUMNS = {
    "rooms (all)": (X[:, 0] * 3).astype(int),
    "size, m²": X[:, 1] / 3 + 1e4,
    "label": X[:, 2].astype(np.float32),
    "2nd": X[:, 3] > 0,
    "kind": TARGETS["multiclass"],
}
NUMBERS = list(COLUMNS)[:4]


def assert_table_reproduced(steps, names, library):
    frame = library.DataFrame({name: COLUMNS[name] for name in names})
    model = make_pipeline(*steps, estimator("binary")).fit(frame, TARGETS["binary"])
    feed = {name: frame[name].to_numpy()[:, None] for name in names}
    assert_reproduced(model, frame, 1e-5, feed)


@pytest.mark.parametrize("library", [pd, pl])
def test_numbers_of_mixed_types_in_every_order(library):
    for names in itertools.permutations(NUMBERS):
        assert_table_reproduced([StandardScaler()], names, library)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_transformer_in_every_order(library):
    for names in itertools.permutations(["rooms (all)", "size, m²", "kind"]):
        numbers = [name for name in names if name != "kind"]
        steps = (OneHotEncoder(), ["kind"]), (StandardScaler(), numbers)
        for order in (steps, steps[::-1]):
            assert_table_reproduced([make_column_transformer(*order)], names, library)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("remainder", ["drop", "passthrough"])
@pytest.mark.parametrize(
    ("step", "names"),
    [
        (OneHotEncoder(), ["rooms (all)"]),
        (OneHotEncoder(), ["rooms (all)", "2nd"]),
        (OrdinalEncoder(), ["rooms (all)"]),
        (MinMaxScaler(), ["2nd", "rooms (all)"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["rooms (all)", "label"]),
    ],
)
def test_steps_on_whole_numbers_and_flags(step, names, remainder, library):
    others = (StandardScaler(), ["size, m²"]), (OrdinalEncoder(), ["kind"])
    columns = make_column_transformer((step, names), *others, remainder=remainder)
    assert_table_reproduced([columns], list(COLUMNS), library)


@pytest.mark.parametrize("function", ["identity", "tanh", "softmax"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "multioutput"])
def test_an_output_set_by_hand(task, function):
    model = fitted(task)
    model.out_activation_ = function
    assert_reproduced(model, X, 1e-12)


@pytest.mark.parametrize("step", [SimpleImputer(), PolynomialFeatures(), PowerTransformer()])
def test_steps_that_onnx_has_only_for_float32(step):
    model = make_pipeline(step, estimator("binary")).fit(X, TARGETS["binary"])
    assert_reproduced(model, X, 1e-5)


def test_a_step_that_skl2onnx_mistranslates_is_refused():
    counts = np.abs(X).round()  # its Binarizer counts a value at the threshold as above it
    model = make_pipeline(Binarizer(), estimator("binary")).fit(counts, TARGETS["binary"])
    with pytest.raises(ValueError, match="differ from the pipeline"):
        fastmlp.to_onnx(model, counts)


def test_a_list_of_quantiles(dtype):
    model = fitted("regression", loss="quantile", quantile=[0.9, 0.1, 0.5], dtype=dtype)
    assert_reproduced(model, X * 3, 1e-5, target_opset=13)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_network(loss, dtype):
    quantile = [0.9, 0.1, 0.5] if loss == "quantile" else 0.5
    network = fastmlp.Network(
        [5, 6, 3], activation="prelu", loss=loss, quantile=quantile, dtype=dtype, random_state=0
    )
    assert_reproduced(network, X, 1e-5)
    frame = pl.DataFrame(X, schema=["a b", "variable", "c", "d", "e"]).cast({"a b": pl.Int32})
    feed = {column.name: column.to_numpy()[:, None] for column in frame}
    assert_reproduced(network, frame, 1e-5, feed, target_opset=13)


@pytest.mark.parametrize("first", ["", "import skl2onnx"])
def test_skl2onnx_exports_both_kinds_alike_while_patched(first):
    code = f"""
import fastmlp, numpy as np, onnxruntime
{first}
fastmlp.patch_sklearn()
import skl2onnx
from sklearn.neural_network import MLPClassifier, MLPRegressor
X, y = np.eye(4, dtype="float32"), [0, 1, 2, 1]
for ours in MLPClassifier(max_iter=2).fit(X.tolist(), y), MLPRegressor(max_iter=2).fit(X, y):
    results = []
    for model in ours, ours.to_sklearn():
        session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, X).SerializeToString())
        results.append([(output.name, output.type) for output in session.get_outputs()])
        assert np.allclose(session.run(None, dict(X=X))[0].ravel(), ours.predict(X), atol=1e-6)
    print(results[0] == results[1])"""
    assert run_python(code).split() == ["True", "True"]
