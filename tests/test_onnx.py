"""ONNX Runtime reproduces the predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tasks import TARGETS, X, estimator, fitted, outputs

import fastmlp
from fastmlp._engine.kernels import ACTIVATIONS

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
