"""Our L-BFGS against SciPy's L-BFGS-B, and its memory across fits."""

import copy
import pickle
from functools import partial

import joblib
import numpy as np
import pytest
from models import assert_identical, classifier, regressor, task, weights
from scipy import optimize
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier

import fastmlp
from fastmlp._engine.lbfgs import Lbfgs

X, labels, target = task()


def rosenbrock(x):
    return optimize.rosen(x), optimize.rosen_der(x)


def ripples(x):
    return np.sum(x**2 / 50 + np.sin(5 * x)), x / 25 + 5 * np.cos(5 * x)


def nearly_a_kink(x):
    heights = np.hypot(x - 3, 1e-2)
    return heights.sum(), (x - 3) / heights


def steep_wall(x):
    return np.sum(np.exp(8 * x) - 3 * x), 8 * np.exp(8 * x) - 3


def far_bowl(x):
    scales = np.arange(1, len(x) + 1)
    return np.sum(scales * (x - 1e4) ** 2) / 2, scales * (x - 1e4)


def misleading(x):
    """The gradient is far steeper than the loss, so that no step lowers the loss enough."""
    return np.sum(x**2) / 1e4, 2 * x


def wrong_way(x):
    return np.sum(x**2), -2 * x


FUNCTIONS = [rosenbrock, ripples, nearly_a_kink, steep_wall, far_bowl, misleading, wrong_way]


def recording(function, points):
    def evaluate(x):
        if not (points and np.array_equal(points[-1], x)):  # SciPy caches its last point
            points.append(x.copy())
        return function(x)

    return evaluate


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("size", [2, 3, 9])
def test_every_trial_point_is_scipys(function, size):
    for seed in range(12):
        x, theirs, ours = np.random.default_rng(seed).normal(size=size), [], []
        result = optimize.minimize(
            recording(function, theirs), x, method="L-BFGS-B", jac=True, options={"maxiter": 6}
        )
        solver = Lbfgs([x[:1], x[1:]], partial(recording(function, ours), x), 1)
        assert all(solver.iterate() for _ in range(result.nit))
        if result.status == 2:
            assert not solver.iterate()
        np.testing.assert_allclose(x, result.x, rtol=1e-7, atol=1e-7)
        if function is not wrong_way:  # whose last trials differ only by rounding
            np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3)])
def test_long_vectors_follow_scipy_past_ten_pairs_on_any_threads(dtype, tolerance):
    scales = np.random.default_rng(0).uniform(1, 300, 30_001)

    def bowl(x):
        return np.sum(scales * (x - 1.0) ** 2) / 2, (scales * (x - 1.0)).astype(x.dtype)

    def solve(threads):
        x = np.zeros(len(scales), dtype)
        solver = Lbfgs(np.split(x, [5, 4101, 9000]), lambda: bowl(x), threads)
        assert all(solver.iterate() for _ in range(25))
        assert solver.largest_gradient == np.abs(bowl(x)[1]).max()
        return x

    start = np.zeros(len(scales))
    expected = optimize.minimize(bowl, start, method="L-BFGS-B", jac=True, options={"maxiter": 25})
    np.testing.assert_allclose(solve(1), expected.x, atol=tolerance)
    np.testing.assert_array_equal(solve(1), solve(3))


@pytest.mark.parametrize("overflow", [(np.nan, 0.0), (np.inf, 1.0), (1.0, np.inf), (1.0, 1e200)])
def test_a_trial_that_overflows_is_shortened(overflow):
    x, overflows = np.zeros(1), []

    def evaluate():
        if x[0] > 0.02:
            overflows.append(x[0])
            return overflow[0], np.array(overflow[1:])
        return (x[0] - 0.01) ** 2, 2 * (x - 0.01)

    solver = Lbfgs([x], evaluate, 1)
    while solver.largest_gradient > 1e-9:
        assert solver.iterate()
    assert overflows
    assert x[0] == pytest.approx(0.01)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_error_in_a_trial_puts_the_weights_back(error):
    x, failing = np.array([-1.0, 2.0]), False

    def evaluate():
        if failing:
            raise error
        return rosenbrock(x)

    solver = Lbfgs([x], evaluate, 1)
    solver.iterate()
    accepted, failing = x.copy(), True
    with pytest.raises(error):
        solver.iterate()
    np.testing.assert_array_equal(x, accepted)


@pytest.mark.parametrize("gradient", [np.ones(3), np.ones(2, "float32"), np.ones(4)[::2], None])
def test_an_unreadable_gradient_is_refused(gradient):
    with pytest.raises(ValueError, match="gradient must be"):
        Lbfgs([np.ones(2)], lambda: (1.0, gradient), 1)


@pytest.mark.parametrize(
    "damage",
    [
        {"steps": []},
        {"changes": [np.ones(1)] * 3},
        {"steps": [None] * 3},
        {"products": np.ones((2, 2, 2))},
        {"products": np.full((3, 3, 2), np.nan)},
    ],
)
def test_a_damaged_memory_is_dropped(damage):
    x = np.array([-1.0, 2.0])
    first = Lbfgs([x], lambda: rosenbrock(x), 1)
    assert all(first.iterate() for _ in range(3))
    second = Lbfgs([x], lambda: rosenbrock(x), 1, first.memory() | damage)
    assert second.iterate()
    assert second.loss < first.loss
    assert len(second.memory()["steps"]) == 1


def test_later_steps_leave_a_memory_alone():
    x = np.linspace(-2, 2, 30)
    solver = Lbfgs([x], lambda: rosenbrock(x), 1)
    assert all(solver.iterate() for _ in range(14))
    memory = solver.memory()
    kept = copy.deepcopy(memory)
    assert all(solver.iterate() for _ in range(14))
    np.testing.assert_equal(memory, kept)


def warm(**parameters):
    return regressor(**{"solver": "lbfgs", "warm_start": True, "max_iter": 12} | parameters)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_300_warm_fits_of_one_iteration_are_one_fit(dtype):
    stepwise = warm(max_iter=1, tol=0, dtype=dtype, activation="tanh")
    whole = clone(stepwise).set_params(max_iter=300).fit(X, target)
    for _ in range(300):
        stepwise.fit(X, target)
    assert whole.n_iter_ == 300
    assert_identical(stepwise, whole)


def through_a_file(model, folder):
    model.save(folder / "model.npz")
    return fastmlp.load(folder / "model.npz")


def through_a_memory_map(model, folder):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", mmap_mode="r")


@pytest.mark.parametrize(
    "carry", [through_a_file, through_a_memory_map, lambda m, _: pickle.loads(pickle.dumps(m))]
)
@pytest.mark.parametrize(("width", "warm_from_the_start"), [(7, False), (1500, True)])
def test_the_memory_is_stored(carry, width, warm_from_the_start, tmp_path):
    model = warm(hidden_layer_sizes=width, warm_start=warm_from_the_start).fit(X, target)
    model = carry(model, tmp_path).set_params(warm_start=True).fit(X, target)
    assert_identical(model, warm(hidden_layer_sizes=width, max_iter=24).fit(X, target))


def test_a_large_model_keeps_no_memory_unless_it_is_warm():
    model = warm(hidden_layer_sizes=1500, warm_start=False).fit(X, target)
    assert len(pickle.dumps(model)) < 1.2 * weights(model).nbytes


def edit_a_weight(model):
    model.intercepts_[-1] += 0.5


def swap_units(model):
    """Leaves the loss as it was."""
    model.coefs_[0], model.coefs_[1] = model.coefs_[0][:, ::-1], model.coefs_[1][::-1]
    model.intercepts_[0] = model.intercepts_[0][::-1]


def prune_a_unit(model):
    model.coefs_[0], model.coefs_[1] = model.coefs_[0][:, 1:], model.coefs_[1][1:]
    model.intercepts_[0], model.hidden_layer_sizes = model.intercepts_[0][1:], (6, 5)


def run_adam(model):
    model.set_params(solver="adam", learning_rate_init=1e-300).fit(X, target)
    model.set_params(solver="lbfgs")


@pytest.mark.parametrize(
    "change",
    [
        edit_a_weight,
        swap_units,
        prune_a_unit,
        run_adam,
        lambda model: model.set_params(alpha=1),
        lambda model: model.fit(X * 1e3, target),
    ],
)
def test_after_a_change_a_warm_fit_starts_afresh(change):
    model, without_memory = warm().fit(X, target), warm()
    change(model)
    without_memory.set_params(**model.get_params())
    for name in ("coefs_", "intercepts_", "n_features_in_", "n_outputs_", "out_activation_"):
        setattr(without_memory, name, copy.deepcopy(getattr(model, name)))
    np.testing.assert_array_equal(
        weights(model.fit(X, target)), weights(without_memory.fit(X, target))
    )


def test_the_memory_outlasts_a_new_order_of_rows():
    model = warm().fit(X, target).set_params(max_iter=3).fit(X[::-1], target[::-1])
    np.testing.assert_allclose(weights(model), weights(warm(max_iter=15).fit(X, target)), 1e-7)


class Failing:
    """A callback that raises after the model's 25th iteration."""

    def __init__(self, error):
        self.error = error

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context):
        if len(estimator.loss_curve_) == 25:
            raise self.error


@pytest.mark.parametrize(("error", "kept"), [(ValueError, 12), (KeyboardInterrupt, 25)])
def test_a_failed_fit_leaves_the_memory_and_ctrl_c_keeps_its_gains(error, kept):
    model = warm().fit(X, target).set_params(max_iter=20).set_callbacks(Failing(error))
    with pytest.raises(error):
        model.fit(X, target)
    model.set_callbacks().fit(X, target)
    assert_identical(model, warm(max_iter=kept + 20).fit(X, target))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"tol": 1e3}, "converged"),
        ({"tol": 2e-2}, "converged"),
        ({"tol": 0, "hidden_layer_sizes": (), "alpha": 1}, "converged"),
        ({"max_fun": 1}, "max_fun"),
        ({"max_fun": 9}, "max_fun"),
        ({"max_iter": 7}, "max_iter"),
    ],
    ids=str,
)
def test_it_stops_where_scikit_learn_does(settings, reason):
    ours = classifier(solver="lbfgs", activation="tanh", max_iter=100).set_params(**settings)
    names = MLPClassifier().get_params()
    theirs = MLPClassifier(**{name: getattr(ours, name) for name in names}).fit(X, labels)
    assert (ours.fit(X, labels).stop_reason_, ours.n_iter_) == (reason, theirs.n_iter_)
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-7)


def test_a_float32_gradient_whose_square_overflows_still_leads_down():
    scales, x = np.linspace(1, 9, 200, dtype="float32") * np.float32(1e25), np.ones(200, "float32")
    solver = Lbfgs([x], lambda: (float(scales @ x.astype(float) ** 2) / 2, scales * x), 1)
    assert all(solver.iterate() for _ in range(20))
    assert np.abs(x).max() < 1e-3
