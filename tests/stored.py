"""The data behind tests/fixtures, and what each stored object is asked to do.

The fixtures record these functions' results, so neither the data nor the calls may change.
"""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

FIXTURES = Path(__file__).parent / "fixtures"


def unpickle(name):
    return pickle.loads(lzma.decompress((FIXTURES / f"{name}.pickle.xz").read_bytes()))


def numbers():
    """Returns X, labels from 0 to 2, and two numeric targets."""
    X = np.random.RandomState(0).normal(size=(60, 4))
    return X, X[:, :3].argmax(axis=1), np.column_stack([X[:, 0] * X[:, 1], X[:, 2] - X[:, 3]])


def table(rows=240, seed=0):
    """Returns a table with every kind of column, three-class text labels, and a numeric target."""
    random = np.random.RandomState(seed)
    size, town = random.normal(size=rows), random.randint(40, size=rows)
    days = pd.to_timedelta(random.randint(900 * 24, size=rows), unit="h")
    frame = pd.DataFrame(
        {
            "size": np.where(random.rand(rows) < 0.1, np.nan, size.round(1)),
            "count": random.poisson(1, rows),
            "flag": random.rand(rows) < 0.5,
            "numeral": random.choice(["1.5", "2", "-3e1"], rows),
            "colour": random.choice(np.array(["red", "Red", "blue", None]), rows),
            "grade": pd.Categorical(random.choice([1, 2, 3], rows)),
            "postcode": random.choice(["02134", "10001", "00501"], rows),
            "town": [f"town {number}" for number in town],
            "when": pd.Timestamp("2020-01-01") + days,
            "day": random.choice(["2021-03-04", "2021-07-19", "2022-01-02"], rows),
            "wait": pd.to_timedelta(random.randint(3, size=rows), unit="m"),
            "constant": 7.0,
            "same": "always",
            "empty": np.nan,
        }
    )
    target = size + town % 3 + frame["flag"].to_numpy() + (frame["colour"] == "red").to_numpy()
    return frame, np.array(["low", "mid", "top"])[np.digitize(target, [1, 2.5])], 100 + 10 * target


def new_table():
    """Returns rows that no stored model has seen, with unknown levels and missing cells."""
    frame = table(30, seed=1)[0]
    frame.loc[0, ["colour", "town", "postcode"]] = "green", "nowhere", "99999"
    frame.loc[1, ["town", "when", "day", "numeral"]] = None
    frame.loc[2, ["size", "constant"]] = 1e6, 8.0
    return frame


def predictions(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def estimator_results(model):
    """Returns predictions before and after a warm fit."""
    X, labels, targets = numbers()
    before = predictions(model, X[:5])
    if hasattr(model, "quantiles_"):
        targets = targets[:, 0]
    model.fit(X, labels if hasattr(model, "predict_proba") else targets)
    return [before, predictions(model, X[:5])]


def network_results(network, optimizer, gradients):
    """Returns predictions before and after a step along the gradients and an epoch."""
    X, labels, _ = numbers()
    before = network.predict(X[:5])
    network.step(optimizer, gradients)
    network.train_epoch(X, labels, optimizer, batch_size=16, seed=5)
    return [before, network.predict(X[:5])]


def written(frame):
    """Adds what only format 2 reads: prices and days as people write them, and free text."""
    size = frame["size"].fillna(0).clip(-9, 9).to_numpy()
    return frame.assign(
        price=[f"${1000 + 100 * value:,.2f}" for value in size],
        due=[f"{row % 28 + 1:02}/03/2024" for row in range(len(frame))],
        note=[
            f"a very {'big' if x > 0 else 'small'} thing, number {i}" for i, x in enumerate(size)
        ],
    )


def ensemble_results(model):
    """Returns predictions, importances and a regressor's intervals, as one vector."""
    rows = written(new_table())[:6]
    intervals = model.predict_interval(rows) if hasattr(model, "predict_interval") else []
    return np.concatenate([predictions(model, rows), model.feature_importances_, intervals], None)
