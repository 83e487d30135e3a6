"""How a step is divided, and that threads really share it."""

import operator
import time

import numpy as np
import pytest
from oracle import make_data, weights_of
from scipy import sparse
from test_splits import SPLITS

import fastmlp
from fastmlp._engine import inference, tracing
from fastmlp._engine.fastmlp_threads import worker_tasks
from fastmlp._engine.layers import Layers
from fastmlp._engine.rows import Rows
from fastmlp._engine.training import Trainer

KINDS = (("coefs", True), ("intercepts", False), ("slopes", False))


def trainer_of(network, X, y, weights=None):
    """Treats all rows as one batch."""
    layers = Layers(network.coefs, network.intercepts, [], "relu", network.dtype, True)
    return Trainer(layers, KINDS, Rows(X), y, weights, network, len(y), 1e9, network.n_threads)


def plan_of(sizes, batch_size, n_threads=2, layout=np.asarray, dtype="float64"):
    X, y = make_data(batch_size, sizes)
    return trainer_of(fastmlp.Network(sizes, dtype=dtype, n_threads=n_threads), layout(X), y).plan


def cuts(plan):
    return [phase["cut"] for phase in plan]


EXPECTED_CUTS = {
    "rows": "rows blocks",
    "slabs": "slabs slabs rows units blocks",
    "slabs of a large batch": "slabs rows blocks",
    "four slabs": "slabs rows blocks",
    "slabs between light layers": "rows slabs rows units rows blocks",
    "slabs of few inputs": "slabs rows blocks",
    "slabs into one unit": "slabs rows blocks",
    "one row": "slabs slabs rows units blocks",
    "shards": "shards blocks",
    "shards of several chunks": "shards blocks",
    "wide": "rows units rows units blocks",
    "chunks in shards": "shards blocks",
    "chunks": "rows units rows blocks",
    "blas": "rows slabs rows units blocks",
}


@pytest.mark.parametrize("split", SPLITS)
def test_each_case_takes_the_split_that_it_is_named_for(split):
    sizes, _, batch_size = SPLITS[split]
    assert " ".join(cuts(plan_of(sizes, batch_size))) == EXPECTED_CUTS[split]


def test_phases_are_named_for_their_operations():
    assert [phase["name"] for phase in plan_of([784, 100, 10], 200)] == [
        "gather 0, slab 0",
        "forward 1, forward 2, loss 2, backward 1",
        "update",
    ]
    assert cuts(plan_of([784, 100, 10], 200, layout=sparse.csr_array))[0] == "nothing"


def test_the_numbers_of_slabs_shards_and_chunks():
    def distinct(split, axis):
        sizes, _, batch_size = SPLITS[split]
        return {task[axis] for task in plan_of(sizes, batch_size)[0]["tasks"]}

    assert len(distinct("four slabs", 1)) == 4
    assert distinct("shards", 0) == {range(100), range(100, 200)}
    assert max(rows.stop for rows in distinct("chunks", 0)) == 1100 // 3


@pytest.mark.parametrize("n_threads", [1, 2, 7, 64])
@pytest.mark.parametrize("split", SPLITS)
def test_tasks_cover_each_value_and_parameter_once(split, n_threads):
    sizes, _, batch_size = SPLITS[split]
    *passes, update = plan_of(sizes, batch_size, n_threads)
    for phase in passes:
        width = sizes[phase["operations"][0][1]]
        areas = [(rows, units or range(width)) for rows, units in phase["tasks"]]
        assert (coverage(areas) == 1).all()
    for layer, fan_in in enumerate(sizes[:-1]):
        for kind, height in ("coefs", fan_in), ("intercepts", 1):
            blocks = filter(None, update["tasks"])
            counts = coverage([block[2:] for block in blocks if block[:2] == (kind, layer)])
            np.testing.assert_array_equal(counts, np.ones((height, sizes[layer + 1])))


def coverage(areas):
    counts = np.zeros([max(area[axis].stop for area in areas) for axis in (0, 1)])
    for rows, columns in areas:
        counts[rows.start : rows.stop, columns.start : columns.stop] += 1
    return counts


@pytest.mark.parametrize("products", ["auto", "blas"], indirect=True)
@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [([16, 256, 256, 256, 26], 200), ([784, 1024, 1024, 10], 512), ([784, 100, 10], 400)],
)
def test_most_arithmetic_has_a_task_for_each_of_eight_cores(sizes, batch_size, products):
    for phase in plan_of(sizes, batch_size, 8, dtype="float32"):
        widths = [sizes[level] for action, level in phase["operations"] if action != "gather"]
        if phase["name"] == "update" or (sum(widths) >= 256 and phase["cut"] != "rows"):
            assert len(list(filter(None, phase["tasks"]))) >= 8, phase["name"]
        elif products == "auto" and sum(widths) >= 512:
            assert len(phase["tasks"]) >= 8, phase["name"]


def test_a_team_that_outnumbers_the_shards_or_slabs_cuts_further():
    assert cuts(plan_of([16, 256, 256, 256, 26], 200, 2, dtype="float32")) == ["shards", "blocks"]
    assert cuts(plan_of([16, 256, 256, 256, 26], 200, 8, dtype="float32")) == ["rows", "blocks"]
    widest = plan_of([784, 1000, 10], 4, 16)[1]
    assert (widest["name"], len(widest["tasks"]) > 8) == ("all slabs 1, forward 1", True)


@pytest.mark.parametrize("call", ["train_epoch", "predict"])
def test_workers_run_tasks(call):
    sizes = [200, 300, 3]
    X, y = make_data(4000, sizes)

    def tasks_by_workers(n_threads):
        network, before = fastmlp.Network(sizes, n_threads=n_threads), worker_tasks()
        getattr(network, call)(*([X, y, fastmlp.SGD()] if call == "train_epoch" else [X]))
        return worker_tasks() - before

    assert tasks_by_workers(1) == 0
    # On a busy machine the caller rightly does all the work for a while.
    assert any(tasks_by_workers(2) or time.sleep(0.05) for _ in range(200))


def random_step(seed):
    """Returns a function of the thread count, which takes some steps on the largest team."""
    rng = np.random.default_rng(seed)
    *sizes, batch_size = np.exp(rng.uniform(0, 6.6, rng.integers(3, 7))).astype(int).tolist()
    sizes = [size if rng.random() < 0.6 else int(rng.integers(130, 600)) for size in sizes]
    settings = {
        "dtype": rng.choice(["float32", "float64"]),
        "activation": rng.choice(["relu", "relu", "tanh", "prelu"]),
        "dropout": rng.choice([0, 0, 0.2]),
        "l1_alpha": rng.choice([0, 0, 0.1]),
    }
    rows = int(batch_size * rng.uniform(1, 2.5))
    X, y = make_data(rows, sizes, density=rng.choice([0.1, 0.5, 1]))
    X = [X, X, X - 0.5, sparse.csr_array(X)][rng.integers(4)]
    name, bfloat16 = rng.choice(["SGD", "Adam"]), rng.random() < 0.3

    def step(n_threads, through=tracing.trace):
        network = fastmlp.Network(sizes, alpha=1, random_state=0, **settings)
        arrays = network.coefs, network.intercepts, network.slopes
        layers = Layers(*arrays, network.activation, network.dtype, True, bfloat16)
        results = []

        def call():
            bound = layers, KINDS, Rows(X), y, None, network, batch_size, 1e9, n_threads
            with Trainer(*bound) as trainer:
                results.append(trainer.epoch(getattr(fastmlp, name)(1e-4), None, 1))
                results.extend([trainer.loss(), inference.values(layers, X, n_threads)])

        through(call)
        return [*results, *weights_of(network)]

    return step


@pytest.mark.parametrize("seed", range(40))
def test_the_same_bits_from_1_to_64_threads(seed):
    step = random_step(seed)
    with fastmlp.config_context(isa=["avx512", "avx512", "avx2", "baseline"][seed % 4]):
        expected = step(1)
        for n_threads in (2, 3, 8, 21, 64):
            np.testing.assert_equal(step(n_threads), expected)
        np.testing.assert_equal(step(64, through=operator.call), expected)
