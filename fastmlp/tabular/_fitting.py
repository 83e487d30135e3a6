"""Runs a fit's splits side by side."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from threading import Event

import numpy as np
from sklearn import config_context, get_config

from fastmlp._typing import Array
from fastmlp.tabular._goals import Goal
from fastmlp.tabular._reader import Reader, Table
from fastmlp.tabular._splits import validation_masks
from fastmlp.tabular._trials import SEED_LIMIT, Sample, Trainer, Trial, Watcher

_MEMORY_BUDGET = 2**31  # bytes, for all the splits that train at once


def splits_at_once(table: Table, n_splits: int, n_threads: int) -> int:
    """A split holds a copy of its rows, up to 256 ramps, and a few inputs for each feature."""
    split_bytes = len(table) * (1024 + 64 * table.values.shape[1])
    return max(1, min(n_splits, n_threads, _MEMORY_BUDGET // split_bytes))


def run_splits(
    reader: Reader,
    goal: Goal,
    data: Sample,
    validation: Sample | None,
    *,
    n_splits: int,
    n_threads: int,
    seed: int,
    begin_split: Callable[[], Watcher],
) -> Generator[Trial, None, None]:
    """Yield each split's trial, in order. Closing the generator stops those that still train."""
    random, config = np.random.RandomState(seed), get_config()
    n_workers = splits_at_once(data.table, n_splits, n_threads)
    trainer = Trainer(reader, goal, n_threads // n_workers, Event())
    masks = validation_masks(goal, data.y, data.groups, random)

    def run(held: Array | None, seed: int, watcher: Watcher) -> Trial:
        with config_context(**config):  # each thread has its own
            if held is not None and held.any():
                return trainer.run(data[~held], data[held], np.flatnonzero(held), seed, watcher)
            # With one row for each class, the training rows have to pick the epoch.
            judged = validation or data
            return trainer.run(data, judged, np.arange(len(judged.y)), seed, watcher)

    # A task is drawn, in this thread, only when a worker is free for it.
    tasks: Iterator[Callable[[], Trial]] = (
        partial(run, None if validation else next(masks), random.randint(SEED_LIMIT), begin_split())
        for _ in range(n_splits)
    )
    if n_workers == 1:  # in this thread, Ctrl-C reaches the engine
        yield from (task() for task in tasks)
        return
    pool, is_interrupted = ThreadPoolExecutor(n_workers), False
    try:
        running = deque(pool.submit(task) for task in islice(tasks, n_workers))
        while running:
            yield running.popleft().result()
            running.extend(pool.submit(task) for task in islice(tasks, 1))
    except KeyboardInterrupt:
        is_interrupted = True  # the user need not wait while the workers finish their epochs
        raise
    finally:
        trainer.cancelled.set()
        pool.shutdown(wait=not is_interrupted)
