"""Train from a memory-mapped file that is far larger than the memory the process may take.

Usage: python examples/out_of_core.py [FILE_MIB]. The cap needs Linux; the training does not.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastmlp import MLPClassifier

MIB = 2**20
FEATURES = 1024
ROWS_PER_MIB = MIB // (4 * FEATURES)
ALLOWANCE = 96 * MIB


def write_data(path: Path, mebibytes: int) -> NDArray[np.bool_]:
    """Write float32 rows piece by piece, and return their labels."""
    random, labels = np.random.default_rng(0), []
    with path.open("wb") as file:
        for _ in range(mebibytes):
            rows = random.random((ROWS_PER_MIB, FEATURES), np.float32) - np.float32(0.5)
            labels.append(rows[:, :8].sum(axis=1) > 0)
            rows.tofile(file)
    return np.concatenate(labels)


def cap_memory() -> int:
    """Allow ALLOWANCE beyond what Python and its libraries hold, and return the whole cap.

    Pages of a read-only map do not count: the system reads and drops them as it needs to.
    """
    status = Path("/proc/self/status").read_text()
    cap = int(status.partition("VmData:")[2].split()[0]) * 1024 + ALLOWANCE
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    return cap


def main(mebibytes: int) -> None:
    # In the working folder, as the system's temporary one may itself be in memory.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = Path(folder, "rows.float32")
        y = write_data(path, mebibytes)
        X = np.memmap(path, np.float32, mode="r", shape=(len(y), FEATURES))
        print(f"file: {X.nbytes // MIB} MiB")
        print(f"cap: {cap_memory() // MIB} MiB")
        try:
            np.array(X)
        except MemoryError:
            print("copy: does not fit")

        model = MLPClassifier(
            (16,), learning_rate="cosine", learning_rate_init=0.01, max_iter=2,
            early_stopping=True, n_threads=2, random_state=0,
        )  # fmt: skip
        model.fit(X, y)
        print(f"validation accuracy: {model.best_validation_score_:.3f}")
        print(f"accuracy on all rows: {model.score(X, y):.3f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2048)
