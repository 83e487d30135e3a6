"""What the estimators offer beyond scikit-learn's, against the reference."""

import copy

import numpy as np
import pytest
from models import assert_identical, classifier, regressor, task, weights
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.utils.class_weight import compute_sample_weight

from fastmlp import Network, reference

X, labels, target = task()
SHARED = [
    *({"activation": name} for name in reference.ACTIVATIONS),
    {"dropout": 0.3},
    {"l1_alpha": 0.5},
    {"weight_decay": 0.5},
    {"learning_rate": "cosine"},
    {"init": "he"},
]
CASES = [
    *((classifier, labels, "softmax_cross_entropy", settings) for settings in SHARED),
    (classifier, labels, "softmax_cross_entropy", {"label_smoothing": 0.2}),
    (classifier, labels > 0, "binary_cross_entropy", {"label_smoothing": 0.2}),
    (classifier, X[:, :2] > 0, "binary_cross_entropy", {"label_smoothing": 0.2}),
    (regressor, target, "absolute_error", {"loss": "absolute_error"}),
    (regressor, X[:, :2], "huber", {"loss": "huber", "huber_delta": 0.3}),
    (regressor, target, "quantile", {"loss": "quantile", "quantile": 0.9}),
]


def twin_of(model, **settings):
    arrays = copy.deepcopy((model.coefs_, model.intercepts_, getattr(model, "slopes_", [])))
    return reference.Network(*arrays, activation=model.activation, **settings)


@pytest.mark.parametrize(("make", "y", "loss", "settings"), CASES)
@pytest.mark.parametrize("solver", ["SGD", "Adam"])
def test_a_fit_follows_the_reference(make, y, loss, settings, solver):
    model = make(solver=solver.lower(), learning_rate_init=0.02, **settings).fit(X, y)
    random, order = np.random.RandomState(0), np.arange(60)
    sizes = [4, 7, 5, model.n_outputs_]
    start = Network(sizes, activation=model.activation, init=model.init, random_state=random)
    objective = {"alpha": model.alpha, "loss": loss} | settings
    for name in ("weight_decay", "learning_rate", "init"):
        objective.pop(name, None)
    twin = reference.Network(start.coefs, start.intercepts, start.slopes, **objective)
    optimizer = getattr(reference, solver)(0.02, weight_decay=model.weight_decay)
    for epoch in range(3):
        random.shuffle(order)
        seed = int(random.randint(2**32, dtype=np.uint32)) if model.dropout else None

        def annealing(step, done=4 * epoch):
            cosine = model.learning_rate == "cosine"
            return reference.cosine_annealing(done + step, 12) if cosine else 1

        expected = twin.train_epoch(X, y, optimizer, 16, order, seed=seed, annealing=annealing)
        assert model.loss_curve_[epoch] == pytest.approx(expected, rel=1e-9)
    expected = np.concatenate([*twin.coefs, *twin.intercepts, *twin.slopes], None)
    np.testing.assert_allclose(weights(model), expected, atol=1e-9)


def test_lbfgs_minimises_the_same_objective():
    settings = {"loss": "huber", "l1_alpha": 0.1, "alpha": 0.2}
    model = regressor(solver="lbfgs", activation="prelu", max_iter=20, **settings).fit(X, target)
    assert model.loss_ == pytest.approx(twin_of(model, **settings).loss_and_gradients(X, target)[0])
    assert (model.slopes_[0] != 0.25).all()


def test_the_quantile_loss_finds_the_quantile():
    y = np.random.default_rng(0).random(500)
    model = regressor(loss="quantile", quantile=0.9, solver="lbfgs", max_iter=100)
    predicted = model.fit(np.ones((500, 1)), y).predict([[1]])
    assert predicted[0] == pytest.approx(np.quantile(y, 0.9), abs=0.01)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "b": 0.5}])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"solver": "lbfgs"}, {"early_stopping": True}], ids=str)
def test_class_weight_equals_sample_weight(class_weight, classes, settings):
    y = np.array(["a", "b", "c"])[labels % classes]
    model = classifier(class_weight=class_weight, **settings).fit(X, y)
    expected = classifier(**settings).fit(X, y, compute_sample_weight(class_weight, y))
    np.testing.assert_allclose(weights(model), weights(expected), atol=1e-12)


def test_class_weight_multiplies_sample_weight_in_partial_fit():
    rows = np.linspace(1, 2, 60)
    model = classifier(class_weight={0: 4}).partial_fit(X, labels, rows, [0, 1, 2])
    expected = classifier().partial_fit(X, labels, rows * np.where(labels, 1, 4), [0, 1, 2])
    assert_identical(model, expected)


def test_initial_weights():
    def untrained(init):
        model = regressor(init=init, hidden_layer_sizes=(300, 200))
        return model.partial_fit(X, target, np.zeros(60))

    assert untrained("he").coefs_[1].std() == pytest.approx((2 / 300) ** 0.5, rel=0.02)
    model = untrained(lambda fan_in, fan_out, random: random.rand(fan_in, fan_out))
    np.testing.assert_array_equal(model.coefs_[0], np.random.RandomState(0).rand(4, 300))
    assert not np.concatenate(model.intercepts_).any()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: classifier(solver="lbfgs", dropout=0.1).fit, "dropout"),
        (lambda: classifier(solver="lbfgs", weight_decay=0.1).fit, "weight_decay"),
        (lambda: classifier(solver="lbfgs", learning_rate="cosine").fit, "cosine"),
        (lambda: classifier(solver="lbfgs", early_stopping=True, scoring="loss").fit, "scoring"),
        (lambda: classifier(scoring="loss").fit, "early_stopping"),
        (lambda: classifier(hidden_layer_sizes=(), dropout=0.1).fit, "hidden layer"),
        (lambda: classifier(class_weight={0: -1}).fit, "class_weight"),
        (lambda: classifier(class_weight={7: 2}).fit, "class_weight"),
        (lambda: lambda X, y: classifier(class_weight={0: 2}).fit(X, X > 0), "multilabel"),
        (lambda: classifier(class_weight="balanced").fit(X, labels).partial_fit, "balance"),
        (lambda: regressor(learning_rate="cosine").partial_fit, "cosine"),
        (lambda: regressor(quantile=0.9).fit, "quantile"),
        (lambda: regressor(huber_delta=2).fit, "huber_delta"),
    ],
)
def test_nonsense_is_refused(call, cause):
    method = call()
    with pytest.raises(ValueError, match=cause):
        method(X, labels)


def test_new_parameters_work_in_a_grid_search():
    grid = [{name: [value] for name, value in settings.items()} for settings in SHARED[-6:]]
    grid += [{"class_weight": ["balanced"]}, {"label_smoothing": [0.1]}, {}]
    search = GridSearchCV(classifier(), grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert len(set(search.fit(X, labels).cv_results_["mean_test_score"])) == len(grid)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_hidden_activations(layout):
    model = classifier(activation="prelu", dropout=0.5).fit(X, labels)
    for layer in (0, 1, -1, -2):
        expected = twin_of(model).hidden_activations(X, layer)
        np.testing.assert_allclose(model.hidden_activations(layout(X), layer), expected)
    with pytest.raises(ValueError, match="layer 2"):
        model.hidden_activations(X, 2)


@pytest.mark.parametrize(
    ("model", "y", "default"),
    [
        (classifier(label_smoothing=0.1, dropout=0.5), labels, "predicted"),
        (classifier(), labels > 0, 1),
        (classifier(), X[:, :3] > 0, None),
        (regressor(), target, 0),
        (regressor(loss="poisson"), X[:, :2] ** 2, None),
    ],
)
def test_input_gradient(model, y, default):
    model.set_params(activation="tanh").fit(X, y)
    predict = getattr(model, "predict_proba", model.predict)
    slopes = [(predict(X + step) - predict(X - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    slopes = np.stack(slopes, axis=-1).reshape(60, -1, 4)  # (rows, outputs, features)
    for output in range(slopes.shape[1]):
        gradient = model.input_gradient(sparse.csr_array(X), output)
        np.testing.assert_allclose(gradient, slopes[:, output], atol=1e-8)
    with pytest.raises(ValueError, match="output"):
        model.input_gradient(X, None if default is None else 3)
    if default is not None:
        chosen = model.predict(X) if default == "predicted" else default
        np.testing.assert_allclose(model.input_gradient(X), slopes[range(60), chosen], atol=1e-8)
