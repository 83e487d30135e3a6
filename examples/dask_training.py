"""Train one model on a folder of Parquet files with Dask, and serve it without Dask.

For a cluster of several machines, connect with Client("tcp://scheduler:8786") instead.
"""

import tempfile

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.datasets import make_classification

import fastmlp
from fastmlp.dask import DaskMLPClassifier


def main() -> None:
    X, y = make_classification(210_000, n_informative=12, n_classes=4, random_state=0)
    features = [f"x{column}" for column in range(X.shape[1])]
    rows = pd.DataFrame(X.astype("float32"), columns=features).assign(label=y)
    test, train = rows[:10_000], rows[10_000:]

    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        for label, group in train.groupby("label"):  # one class in each file does no harm
            group.to_parquet(f"{folder}/{label}.parquet")
        table = dd.read_parquet(folder)

        model = DaskMLPClassifier((64, 64), early_stopping=True, n_iter_no_change=2, random_state=0)
        model.fit(table[features], table["label"])
        print(f"epochs: {model.n_iter_}")

        table = table.assign(predicted=model.predict(table[features]))  # lazy
        print(f"training accuracy: {(table['predicted'] == table['label']).mean().compute():.3f}")
        model.save(f"{folder}/model.npz")
        served = fastmlp.load(f"{folder}/model.npz")  # an ordinary MLPClassifier

    print(f"test accuracy: {served.score(test[features], test['label']):.3f}")


if __name__ == "__main__":
    main()
