"""Model files and pickles keep everything, and bad files are refused."""

import collections
import copy
import dataclasses
import datetime
import io
import json
import os
import pickle
import pickletools
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from models import monitor_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import NotFittedError
from tasks import TARGETS, X, estimator, fitted, outputs

import fastmlp
from fastmlp._storage import migrations

FIXTURES = Path(__file__).parent / "fixtures"


class Subclass(fastmlp.MLPRegressor):
    def __init__(self, width=3):
        super().__init__(hidden_layer_sizes=width, max_iter=2, random_state=0)
        self.width = width

    def __getstate__(self):
        state = super().__getstate__()
        del state["handle"]
        return state


def ones(fan_in, fan_out, random):
    return np.ones((fan_in, fan_out))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture(params=["file", "pickle"])
def reload(request, path):
    def through_file(model):
        model.save(path)
        return fastmlp.load(path)

    return through_file if request.param == "file" else lambda m: pickle.loads(pickle.dumps(m))


def assert_same(a, b):
    """Compare values and types, all the way down."""
    assert type(a) is type(b)
    if isinstance(a, np.random.RandomState):
        assert_same(a.get_state(legacy=False), b.get_state(legacy=False))
    elif isinstance(a, dict):
        assert_same(*(sorted(d.items(), key=lambda item: str(item[0])) for d in (a, b)))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray):
        assert a.dtype == b.dtype
        assert_same(a.tolist(), b.tolist())
    else:
        assert a == b or (a != a and b != b)


def assert_same_model(a, b):
    assert type(a) is type(b)
    assert vars(a).keys() == vars(b).keys()
    assert_same(*({k: v for k, v in vars(m).items() if k != "_progress"} for m in (a, b)))


@pytest.mark.parametrize("task", TARGETS)
def test_every_attribute_returns(reload, task, dtype):
    model = fitted(task, dtype=dtype, activation="prelu", early_stopping=True)
    loaded = reload(model)
    assert_same_model(loaded, model)
    assert_array_equal(outputs(loaded), outputs(model))


def test_the_state_covers_all_that_a_fit_leaves():
    model = fitted("binary", activation="prelu", early_stopping=True)
    assert model._split_state()[1] == {}
    assert {field.name for field in dataclasses.fields(model._progress)} == {
        "random", "seed", "optimizer", "split_random", "stale_epochs", "rate_cuts", "curvature",
    }  # fmt: skip


@pytest.mark.parametrize(
    "parameters",
    [
        {"dropout": 0.2, "activation": "prelu", "weight_decay": 0.1},
        {"solver": "sgd", "learning_rate": "invscaling", "dtype": "float32"},
        {"solver": "sgd", "momentum": 0},
        {"solver": "lbfgs"},
        {"early_stopping": True, "random_state": None},
        {"random_state": np.random.RandomState(3)},
    ],
)
def test_a_warm_fit_resumes_bit_for_bit(reload, parameters):
    model = fitted("multiclass", warm_start=True, **parameters)
    loaded = reload(model)
    for each in (model, loaded):
        each.fit(X, TARGETS["multiclass"])
    assert_same_model(loaded, model)


def test_an_adaptive_rate_resumes_in_the_middle_of_its_patience(reload):
    y = TARGETS["regression"]
    model = estimator("regression", solver="sgd", learning_rate="adaptive", tol=9)
    model.set_params(n_iter_no_change=2)
    for _ in range(6):
        model.partial_fit(X, y)
    loaded = reload(model)
    for _ in range(4):
        assert_same_model(loaded.partial_fit(X, y), model.partial_fit(X, y))


def test_parameters_keep_their_types(reload):
    model = fitted("binary")
    for name, values in {
        "hidden_layer_sizes": [(), [7, 4], (np.int8(7), 4), np.array([7, 4], np.uint16), 7],
        "n_iter_no_change": [np.inf, np.float32("inf"), np.int64(3)],
        "alpha": [1, 0.1 + 0.2, np.float32(0.1), np.float64(0.1), 5e-324],
        "shuffle": [np.True_],
        "solver": [np.str_("adam")],
        "dtype": ["float64", np.float64, np.dtype("float32")],
        "class_weight": [{}, {1: 2, "1": 0.5}, {True: 1.0}, {"$type": 2, np.int32(4): 3}, {"a": 1}],
        "random_state": [np.random.RandomState(1), np.random.RandomState(np.random.PCG64(1))],
    }.items():
        for value in values:
            assert_same(getattr(reload(model.set_params(**{name: value})), name), value)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
        np.array([-1, 1], np.float32),
        np.array([b"a", b"\xff"]),
        np.array(["", '"</>\n\U0001f600'], object),
        np.array([2**70, 2**71], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([4, 4]),
    ],
)
def test_labels_and_feature_names_return(reload, labels):
    frame = pd.DataFrame(X, columns=["a", "$type", "ü", "", "../e"])
    model = estimator("binary").fit(frame, labels[TARGETS["binary"].astype(int)])
    loaded = reload(model)
    assert_same_model(loaded, model)
    assert_same(loaded.predict(frame), model.predict(frame))


def test_attributes_of_the_user_return(reload):
    model = fitted("binary")
    model.notes = {"threshold": 0.3, "columns": ("a", "b"), "means": X.mean(axis=0)}
    assert_same_model(reload(model), model)


def test_what_a_file_cannot_hold_is_refused_but_pickles(path):
    dates = np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)])
    subclass = Subclass(width=4).fit(X, TARGETS["regression"])
    subclass.handle = sys.stdout
    fitted("binary").save(path)
    before = path.read_bytes()
    for model, cause in [
        (fitted("binary", init=ones), "parameters.init"),
        (estimator("binary").fit(X, dates[TARGETS["binary"].astype(int)]), "classes_"),
        (subclass, "Subclass"),
    ]:
        with pytest.raises(TypeError, match=f"{cause}.*pickle"):
            model.save(path)
        loaded = pickle.loads(pickle.dumps(model))
        vars(model).pop("handle", None)
        assert_same_model(loaded, model)
    with pytest.raises(NotFittedError):
        estimator("binary").save(path)
    broken = fitted("binary")
    broken.coefs_[1] = np.ones((2, 2))
    with pytest.raises(ValueError, match="shape"):
        broken.save(path)
    assert path.read_bytes() == before


def test_pickles_keep_callbacks_and_metadata_requests_and_files_warn(path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = estimator("binary").set_fit_request(sample_weight="w")
    model.set_callbacks(monitor_of("accuracy"))
    unfitted = pickle.loads(pickle.dumps(model))
    assert unfitted.get_params() == model.get_params()
    assert unfitted.get_metadata_routing().consumes("fit", ["w", "other"]) == {"w"}
    assert [type(callback) for callback in unfitted._skl_callbacks] == [ScoringMonitor]
    with pytest.warns(UserWarning, match="leaves out .*callbacks"):
        model.fit(X, TARGETS["binary"]).save(path)
    assert_array_equal(outputs(fastmlp.load(path)), outputs(model))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_name_no_private_module_of_ours(protocol):
    model = fitted("binary", early_stopping=True)
    data = pickle.dumps(model, protocol)
    assert not [arg for _, arg, _ in pickletools.genops(data) if "fastmlp." in str(arg)]
    assert_same_model(pickle.loads(data), model)


@pytest.mark.parametrize("optimizer", [fastmlp.SGD(0.1), fastmlp.Adam(0.1)])
def test_pickles_of_the_low_level_classes_are_versioned_and_public(optimizer, monkeypatch):
    network = fastmlp.Network([5, 3, 1], activation="prelu")
    gradients = network.loss_and_gradients(X, TARGETS["regression"])[1]
    network.step(optimizer, gradients)
    data = pickle.dumps((network, optimizer, gradients))
    assert b"fastmlp." not in data
    assert_same(list(map(vars, pickle.loads(data)[:2])), [vars(network), vars(optimizer)])
    stored = pickle.dumps(network), pickle.dumps(optimizer)
    monkeypatch.setattr(migrations, "VERSION", 1)
    for data in stored:
        with pytest.raises(ValueError, match="Upgrade fastmlp"):
            pickle.loads(data)


def test_a_memory_mapped_model_predicts_and_trains_on(path):
    model, y = fitted("regression", activation="prelu"), TARGETS["regression"]
    joblib.dump(model, path)
    before = path.read_bytes()
    loaded = joblib.load(path, mmap_mode="r")
    assert_array_equal(loaded.predict(X), model.predict(X))
    loaded.save(path.with_name("other.npz"))
    assert_array_equal(loaded.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X))
    assert path.read_bytes() == before


def test_a_shallow_copy_shares_weights_but_keeps_its_history():
    model, y = fitted("regression"), TARGETS["regression"]
    deep, shallow = copy.deepcopy(model), copy.copy(model)
    assert shallow.coefs_ is model.coefs_
    shallow.coefs_, shallow.intercepts_ = copy.deepcopy((model.coefs_, model.intercepts_))
    model.partial_fit(X, y)
    assert_same_model(shallow.partial_fit(X, y), model)
    assert_same_model(deep.partial_fit(X, y), model)


@pytest.mark.parametrize("name", ["version_1.npz", "version_1.pickle"])
def test_stored_models_open_whole(name, isa):
    stored = FIXTURES / name
    model = fastmlp.load(stored) if name.endswith("npz") else pickle.loads(stored.read_bytes())
    expected = json.loads((FIXTURES / "version_1.json").read_text())
    frame = pd.DataFrame(X, columns=list("abcde"))
    assert model.hidden_layer_sizes == (7, 4)
    assert model.class_weight == {"ant": 2.0}
    assert model.n_iter_no_change == np.inf
    assert model.feature_names_in_.tolist() == list("abcde")
    assert model.classes_.tolist() == ["ant", "bee", "çat"]
    assert model.loss_curve_ == expected["loss_curve"]
    assert_allclose(model.predict_proba(frame[:3]), expected["probabilities"], rtol=1e-12)
    model.fit(frame, TARGETS["multiclass"])
    assert_allclose(model.predict_proba(frame[:3]), expected["after_a_warm_fit"], rtol=1e-9)


def test_older_versions_migrate_and_newer_ones_are_refused(path, monkeypatch):
    model = fitted("binary")
    model.save(path)
    old_pickle = pickle.dumps(model)
    with monkeypatch.context() as later_release:
        version = migrations.VERSION

        def step(state):
            return state | {"parameters": state["parameters"] | {"alpha": 7}}

        later_release.setitem(migrations.MIGRATIONS, version, step)
        later_release.setattr(migrations, "VERSION", version + 1)
        assert fastmlp.load(path).alpha == pickle.loads(old_pickle).alpha == 7
        model.save(path)
        new_pickle = pickle.dumps(model)
    with pytest.raises(ValueError, match="Upgrade fastmlp"):
        fastmlp.load(path)
    with pytest.raises(ValueError, match="Upgrade fastmlp"):
        pickle.loads(new_pickle)


def test_numpy_alone_reads_the_file(path):
    model = fitted("regression", activation="identity", hidden_layer_sizes=())
    model.save(path)
    with np.load(path, allow_pickle=False) as file:
        assert json.loads(file["fastmlp.json"])["estimator"] == "MLPRegressor"
        z = X @ file["attributes.coefs_.0"] + file["attributes.intercepts_.0"]
    assert_allclose(z.ravel(), model.predict(X))


def test_a_failed_save_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left")

    fitted("binary").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fitted("regression").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file(path):
    fitted("binary").save(path)
    before = path.read_bytes()
    script = (
        "import os, sys, numpy, fastmlp; model = fastmlp.load(sys.argv[1]); model.alpha = 1; "
        "numpy.lib.format.write_array = lambda *_, **__: os._exit(9); model.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, path], cwd=path.parent).returncode == 9
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and links")
def test_saving_again_keeps_permissions_and_links(path):
    fitted("binary").save(path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    fitted("regression").save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert type(fastmlp.load(path)) is fastmlp.MLPRegressor


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root may give a file away")
def test_saving_again_keeps_the_owner_and_the_group(path):
    fitted("binary").save(path)
    os.chown(path, 1234, 5678)
    fitted("regression").save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder")
def test_the_folder_is_synced_once_the_file_is_in_it(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    fitted("binary").save(path)
    assert synced == [(path.stat().st_ino, False), (path.parent.stat().st_ino, True)]


@pytest.mark.parametrize(
    "form",
    [
        lambda sizes: range(7, 3, -3),
        lambda sizes: np.array(sizes, object),
        lambda sizes: dict.fromkeys(sizes).keys(),
        lambda sizes: collections.namedtuple("Sizes", "first second")(*sizes),
        collections.deque,
        pd.Series,
    ],
)
def test_a_file_takes_every_container_that_fit_does(form, path):
    class_weight = collections.Counter([True, True, False])
    model = fitted("binary", hidden_layer_sizes=form([7, 4]), class_weight=class_weight)
    model.save(path)
    loaded = fastmlp.load(path)
    assert (list(loaded.hidden_layer_sizes), loaded.class_weight) == ([7, 4], class_weight)


def test_truncated_and_foreign_files_are_refused(path):
    model, foreign = fitted("binary"), io.BytesIO()
    model.save(path)
    whole = path.read_bytes()
    np.savez(foreign, weights=X)
    for data in [foreign.getvalue(), pickle.dumps(model), whole[:-1]] + [
        whole[:size] for size in range(0, len(whole), 499)
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match="not a fastmlp model file"):
            fastmlp.load(path)
    with pytest.raises(FileNotFoundError):
        fastmlp.load(path.with_name("absent"))


def test_a_changed_byte_never_gives_another_model(path):
    model, refused = fitted("binary"), 0
    model.save(path)
    whole = path.read_bytes()
    for position in np.random.RandomState(0).choice(len(whole), 150):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 16]) + whole[position + 1 :])
        try:
            loaded = fastmlp.load(path)
        except ValueError:
            refused += 1
        else:
            assert_same_model(loaded, model)
    assert refused > 100


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def huge_npy():
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**20, 2**20)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def rewrite(path, name, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for member, data in members.items():
            archive.writestr(member, data)


@pytest.mark.parametrize(
    ("member", "data", "cause"),
    [
        ("attributes.coefs_.0", huge_npy(), "does not hold"),
        ("attributes.coefs_.1", as_npy(np.ones((3, 3))), "shape"),
        ("attributes.classes_", as_npy(np.array([0, None])), "dtype object"),
        ("attributes.classes_", as_npy(np.arange(5)), "classes_"),
        ("training.optimizer.moments.mean_square", as_npy(np.ones(2)), "training state"),
    ],
    ids=["huge", "coefs", "pickle", "classes", "moments"],
)
def test_bad_arrays_are_refused(path, member, data, cause):
    fitted("binary").save(path)
    rewrite(path, f"{member}.npy", lambda _: data)
    with pytest.raises(ValueError, match=cause):
        fastmlp.load(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"MLPClassifier"', b'"load"', "unknown estimator"),
        (b'"alpha"', b'"omega"', "omega"),
        (b'"t_"', b'"predict"', "unknown attributes"),
        (b'"extras": {}', b'"extras": {"_dtype": 1}', "unknown attributes"),
        (b'"pos": ', b'"pos": 9999', "random state"),
        (b'"steps": ', b'"steps": -', "training state"),
        (b'"tuple"', b'"eval"', "unknown type"),
        (b'"version"', b'"release"', "format version"),
        (b'"extras": {}', b'"extras": ' + b"[" * 10**5, "recursion"),
    ],
    ids=range(9),
)
def test_bad_headers_are_refused(path, old, new, cause):
    fitted("binary").save(path)
    rewrite(path, "fastmlp.json", lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=cause):
        fastmlp.load(path)


@pytest.mark.parametrize(("padding", "cause"), [(0, "compressed"), (2**26, "64 MiB")])
def test_a_file_cannot_unpack_to_more_than_its_size(path, padding, cause):
    fitted("binary").save(path)
    rewrite(path, "fastmlp.json", lambda text: text + b" " * padding, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match=cause):
        fastmlp.load(path)
