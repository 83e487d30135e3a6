"""Input as people hold it gives the model that a clean array gives, and is left alone."""

import pickle
import sys
import warnings

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import assert_identical, classifier, regressor, task, weights
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

from fastmlp import SGD, Network, TabularRegressor
from fastmlp._estimators.labels import as_targets

_, labels, target = task()
X = np.random.default_rng(0).integers(2, size=(60, 4)).astype(float)  # exact in every dtype


def contents(held):
    return held.to_csv() if isinstance(held, pd.DataFrame) else pickle.dumps(held)


def unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def wide_indices(array):
    matrix = sparse.csr_array(array)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def unsorted_with_duplicates(array, dtype=float):
    rows, columns = array.shape
    halves = np.tile(array[:, ::-1] / 2, 2).astype(dtype)
    indices, starts = np.tile(np.arange(columns)[::-1], 2 * rows), np.arange(rows + 1) * 2 * columns
    return sparse.csr_array((halves.ravel(), indices, starts))


ARRAYS = {
    "list": np.ndarray.tolist,
    "sliced": lambda a: a.repeat(2, axis=0)[::2],
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "flipped": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "object": lambda a: a.astype(object),
    "long double": lambda a: a.astype(np.longdouble),
}
COLUMNS = ARRAYS | {"pandas": pd.Series, "polars": pl.Series}
COLUMNS["nullable"] = lambda a: pd.Series(a, index=np.arange(len(a))[::-1]).convert_dtypes()
DENSE = ARRAYS | {
    "fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "nullable": lambda a: pd.DataFrame(a).astype({0: "Int8", 1: "boolean", 2: "Float32"}),
    "mixed": lambda a: pd.DataFrame(a).astype({0: bool, 1: "uint8", 2: "category"}),
    "polars": lambda a: pl.DataFrame(a).cast({"column_0": pl.Int8, "column_1": pl.Boolean}),
    **{code: lambda a, code=code: a.astype(code) for code in "?bBhHiIlLqQe"},
}
SPARSE = {
    **{
        name: getattr(sparse, name)
        for kind in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
        for name in (f"{kind}_array", f"{kind}_matrix")
    },
    "64-bit": wide_indices,
    "duplicates": unsorted_with_duplicates,
    "long double duplicates": lambda a: unsorted_with_duplicates(a, np.longdouble),
    "sparse bool": lambda a: sparse.csr_array(a.astype(bool)),
    "sparse pandas": lambda a: pd.DataFrame(a).astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("form", DENSE | SPARSE)
def test_forms_of_x(form):
    held = (DENSE | SPARSE)[form](X)
    before = contents(held)
    model, clean = (
        regressor(early_stopping=True, scoring="r2").fit(rows, target) for rows in (held, X)
    )
    tolerance = {"rtol": 0, "atol": 1e-13 if form in SPARSE else 0}
    np.testing.assert_allclose(weights(model), weights(clean), strict=True, **tolerance)
    np.testing.assert_allclose(model.predict(held), clean.predict(X), **tolerance)
    network = Network([4, 3, 2])
    np.testing.assert_allclose(network.forward(held), network.forward(X), **tolerance)
    assert contents(held) == before


@pytest.mark.parametrize("form", COLUMNS)
def test_forms_of_y_and_sample_weight(form):
    row_weights = np.linspace(0.5, 2, 60)
    for make, y in ((classifier, labels), (regressor, target)):
        held = COLUMNS[form](y), COLUMNS[form](row_weights)
        assert_identical(make().fit(X, *held), make().fit(X, y, row_weights))


@pytest.mark.parametrize("form", [*DENSE, "csr_array", "coo_matrix", "lil_array"])
def test_forms_of_a_y_with_several_columns(form):
    for make in (classifier, regressor):
        assert_identical(make().fit(X, (DENSE | SPARSE)[form](X)), make().fit(X, X))


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pl.Series,
        lambda y: pd.Categorical(y, ["c", "unused", "b", "a"]),
        lambda y: pl.Series(y, dtype=pl.Categorical),
        lambda y: y.astype("T"),
    ],
)
def test_forms_of_text_labels(form):
    names = np.array(["a", "b", "c"])
    model = classifier().fit(X, form(names[labels])).partial_fit(X, form(names[labels]))
    clean = classifier().fit(X, labels).partial_fit(X, labels)
    assert_identical(model, clean)
    np.testing.assert_array_equal(model.predict(X), names[clean.predict(X)])


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_identical(regressor().fit(mapped, target), regressor().fit(X, target))


@pytest.mark.skipif(sys.platform == "win32", reason="the file would not be sparse on disk")
def test_offsets_past_2_to_the_32(tmp_path):
    huge = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(2**22 + 60, 2**10))
    huge[-60:, :4] = X
    y, order = np.arange(len(huge), dtype=np.float32) % 3, np.arange(len(huge) - 60, len(huge))
    network, small = (Network([2**10, 3, 1], dtype="float32", random_state=0) for _ in range(2))
    loss = network.train_epoch(huge, y, SGD(), 16, order)
    assert loss == small.train_epoch(np.array(huge[-60:]), y[-60:], SGD(), 16)
    np.testing.assert_array_equal(network.coefs[0], small.coefs[0])
    spread = huge[59 :: 2**20]
    np.testing.assert_array_equal(network.forward(spread), small.forward(np.array(spread)))


def test_predicting_more_than_2_to_the_31_elements():
    rows = np.eye(3, 2**12, dtype=np.float32)
    model = regressor(hidden_layer_sizes=(), batch_size=3).fit(rows, [0, 1, 2])
    predicted = model.predict(np.broadcast_to(rows[2], (2**19 + 1, 2**12)))
    np.testing.assert_allclose(predicted, model.predict(rows)[2], rtol=1e-6)


@pytest.mark.parametrize("make", [classifier, regressor])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, np.int8, np.bool_])
def test_indicator_targets(make, form):
    y = (np.random.default_rng(0).random((len(X), 3)) < 0.4).astype(float)
    assert_identical(make().fit(X, form(y)), make().fit(X, y))


@pytest.mark.parametrize("form", [sparse.csr_array, np.int8])
@pytest.mark.parametrize("value", [2, -1])
def test_other_values_are_no_indicators(form, value):
    with pytest.raises(ValueError, match="only 0 and 1"):
        classifier().fit(X, form(np.eye(len(X), 3) * value))


def test_sparse_indicators_take_one_byte_each():
    assert as_targets(sparse.eye_array(50, format="csr")).nbytes == 50 * 50


NAMES = list("abcd")
FRAMES = {
    "one array": lambda a: pd.DataFrame(a, columns=NAMES),
    "rows in one array": lambda a: pd.DataFrame(a, columns=NAMES, copy=False),
    "every other row": lambda a: pd.DataFrame(a.repeat(2, axis=0), columns=NAMES)[::2],
    "mixed": lambda a: pd.DataFrame(a, columns=NAMES).astype({"a": bool, "b": "i1", "c": "f4"}),
    "nullable": lambda a: pd.DataFrame(a, columns=NAMES).convert_dtypes(),
    "arrow": lambda a: pd.DataFrame(a, columns=NAMES).convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda a: pd.DataFrame(a, columns=NAMES).astype({"a": "category"}),
    "polars": lambda a: pl.DataFrame(a, NAMES, orient="row").cast({"a": pl.Boolean, "b": pl.Int8}),
    "polars in chunks": lambda a: pl.concat(
        [pl.DataFrame(part, NAMES, orient="row") for part in (a[:1], a[1:])], rechunk=False
    ),
}


@pytest.mark.parametrize("rows", [1, 60, 600, 4200])
@pytest.mark.parametrize("form", FRAMES)
def test_frames_of_any_length_are_read_and_checked(form, rows):
    values, y = np.resize(X, (rows, 4)), np.resize(labels, rows)
    frame = FRAMES[form](values)
    model = classifier(batch_size="auto").fit(pd.DataFrame(X, columns=NAMES), labels)
    clean = classifier(batch_size="auto").fit(X, labels)
    np.testing.assert_array_equal(model.predict_proba(frame), clean.predict_proba(values))
    assert model.score(frame, y) == np.mean(clean.predict(values) == y)
    assert_identical(model.partial_fit(frame, y), clean.partial_fit(values, y))
    for columns in (NAMES[::-1], NAMES[:3]):
        with pytest.raises(ValueError, match="feature names"):
            model.predict(frame[columns])
    with pytest.warns(UserWarning, match="feature names"):
        clean.predict(frame)
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(frame[:0])
    values[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(FRAMES[form](values))


@pytest.mark.parametrize("shape", [(1, 4), (9, 4), (4200, 4), (4200, 40)])
@pytest.mark.parametrize("others", ["int64", "bool", "float32", "Int8", "category"])
@pytest.mark.parametrize(
    "last",
    ["category", pd.CategoricalDtype([False, True]), "Int64", "boolean", "double[pyarrow]"],
    ids=str,
)
def test_a_missing_cell_is_found_whatever_the_frames_shape_and_types(last, others, shape):
    values = np.resize(X, shape)
    model = regressor(batch_size="auto").fit(np.resize(X, (60, shape[1])), target)
    frame = pd.DataFrame(values.astype(int)).astype(others)
    cells = values[:, -1].astype(int if isinstance(last, str) else bool)
    frame[shape[1] - 1] = pd.Series(cells).astype(last)
    np.testing.assert_array_equal(model.predict(frame), model.predict(values))
    frame.iloc[-1, -1] = None
    for call in (model.predict, lambda rows: model.partial_fit(rows, np.zeros(len(rows)))):
        with pytest.raises(ValueError, match="NaN"):
            call(frame)


@pytest.mark.parametrize("categories", ["int64", "Int64"])
@pytest.mark.parametrize("others", ["int64", "bool", "category"])
def test_a_missing_category_is_never_taken_for_a_number(others, categories):
    frame = pd.DataFrame(X.astype(int)).astype(others)
    frame[3] = pd.Categorical([*X[1:, 3].astype(int), None], pd.Index([0, 1], categories))
    network = Network([4, 4])
    for call in (
        lambda: regressor().fit(frame, target),
        lambda: regressor().fit(X, frame),
        lambda: regressor().fit(X, X).score(X, frame),
        lambda: classifier().fit(X, frame),
        lambda: network.forward(frame),
        lambda: network.loss_and_gradients(X, frame),
    ):
        with pytest.raises(ValueError, match="NaN"):
            call()
    held, clean = (TabularRegressor(random_state=0).fit(X, y) for y in (frame, frame.astype(float)))
    np.testing.assert_array_equal(held.predict(X), clean.predict(X))


@pytest.mark.parametrize(
    "hold",
    [
        lambda frame: frame.astype(pd.SparseDtype(float)),
        lambda frame: frame.astype({0: pd.SparseDtype(bool)}),
        nw.from_native,
    ],
    ids=["sparse, filled with NaN", "partly sparse", "narwhals"],
)
def test_other_small_frames_predict_without_a_warning(hold):
    frame = pd.DataFrame(X)
    model = regressor().fit(frame, target)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(model.predict(hold(frame)), model.predict(frame))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([1, 2, 3, 4], "2D"),
        ([[1, 2, 3]], "features"),
        ([[1, 2, 3, 4], [1]], "sequence"),
        ([], "2D"),
    ],
)
def test_bad_lists_get_scikit_learns_errors(rows, cause):
    with pytest.raises(ValueError, match=cause):
        regressor().fit(X, target).predict(rows)


@pytest.mark.parametrize("row_weights", [None, np.linspace(0, 2, 60)])
def test_scores_are_scikit_learns(row_weights):
    names = np.array(["a", "b", "c", "unseen"])
    for make, metric, y, asked in [
        (classifier, accuracy_score, names[labels], pd.Series(names[labels])),
        (classifier, accuracy_score, names[labels], names[labels + 1]),
        (classifier, accuracy_score, labels, labels[:, None] * 1.0),
        (classifier, accuracy_score, X, sparse.csr_array(X)),
        (regressor, r2_score, target, target.tolist()),
        (regressor, r2_score, X, X * [0, 1, 2, 3]),
    ]:
        model = make().fit(X, y)
        expected = metric(asked, model.predict(X), sample_weight=row_weights)
        assert model.score(X, asked, row_weights) == pytest.approx(expected, rel=1e-12)
        with pytest.raises(ValueError, match=r"samples|shape|rows"):
            model.score(X[1:], asked)
