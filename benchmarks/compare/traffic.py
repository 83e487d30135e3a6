"""Counts the cache lines that each task of a plan must get from other cores."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

LINE_VALUES = 16  # float32

# (whether it writes, the array's name, its rows, its columns)
Access = tuple[bool, tuple[Any, ...], range, range]


def _operation(
    action: str, level: int, rows: range, units: range, sizes: list[int], slabs: dict[int, list]
) -> Iterator[Access]:
    below, above = (range(sizes[min(max(at, 0), len(sizes) - 1)]) for at in (level - 1, level + 1))
    if action == "slab":
        yield False, ("coefs", level), units, above
        yield True, ("sums", level + 1, units.start), rows, above
    elif action == "forward" and level - 1 in slabs:
        yield from ((False, ("sums", level, slab), rows, units) for slab in slabs[level - 1])
    elif action in ("forward", "all slabs"):
        yield False, ("values", level - 1), rows, below
        yield False, ("coefs", level - 1), below, units
    elif action == "backward":
        yield False, ("deltas", level + 1), rows, above
        yield False, ("coefs", level), units, above
        yield False, ("values", level), rows, units
    if action in ("gather", "forward"):
        yield True, ("values", level), rows, units
    elif action in ("loss", "backward"):
        yield True, ("deltas", level), rows, units


def _accesses(plan: list[dict], phase: dict, index: int, sizes: list[int]) -> Iterator[Access]:
    task, first = phase["tasks"][index], plan[0]
    shards = range(len(first["tasks"]) if first["cut"] == "shards" else 0)
    if phase["cut"] == "shards":  # its values and deltas never leave its core
        for layer in range(len(sizes) - 1):
            whole = range(sizes[layer]), range(sizes[layer + 1])
            yield False, ("coefs", layer), *whole
            yield True, ("gradient", layer, index), *whole
    elif phase["cut"] != "blocks":
        slabs = {
            other["operations"][-1][1]: sorted({units.start for _, units in other["tasks"]})
            for other in plan[:-1]
            if other["operations"][-1][0] == "slab"
        }
        for action, level in phase["operations"]:
            units = task[1] or range(sizes[level])
            yield from _operation(action, level, task[0], units, sizes, slabs)
    elif task and task[0] == "coefs":
        _, layer, rows, columns = task
        batch = range(max(rows.stop for rows, _ in first["tasks"]))
        yield from ((False, ("gradient", layer, shard), rows, columns) for shard in shards)
        if not shards:
            yield False, ("values", layer), batch, rows
            yield False, ("deltas", layer + 1), batch, columns
        yield True, ("coefs", layer), rows, columns


def moved_lines(plan: list[dict], sizes: list[int], density: np.ndarray) -> list[list[np.ndarray]]:
    """Return, for each phase, the lines that each task must (fetch, take over) in a later step.

    `density` is the share of each input column that is stored. With sparse input, the passes touch
    only those of the first layer's weights that their rows name.
    """
    batch_rows = 0 if plan[0]["cut"] == "shards" else max(r.stop for r, _ in plan[0]["tasks"])

    def untouched(name: tuple[Any, ...]) -> np.ndarray:
        weights = name[0] in ("coefs", "gradient")
        rows, columns = sizes[name[1] : name[1] + 2] if weights else (batch_rows, sizes[name[1]])
        return np.zeros((rows, -(-columns // LINE_VALUES)), np.uint64)

    named = cache(lambda rows: np.mean(1 - (1 - density) ** rows))
    holders: dict[tuple[Any, ...], np.ndarray] = {}  # one bit for each core, in each line
    for _step in range(2):
        moved: dict[int, list[np.ndarray]] = defaultdict(list)
        for number, phase in enumerate(plan):
            count = len(phase["tasks"])
            threads = min(phase["threads"], count)
            for index in range(count):
                core, total = np.uint64(1 << ((index + 1) * threads - 1) // count), np.zeros(2)
                for writes, name, rows, columns in _accesses(plan, phase, index, sizes):
                    if name not in holders:
                        holders[name] = untouched(name)
                    first, stop = columns.start // LINE_VALUES, -(-columns.stop // LINE_VALUES)
                    lines = holders[name][rows.start : rows.stop, first:stop]
                    share = density.mean() if name == ("values", 0) else 1
                    if name == ("coefs", 0) and plan[0]["cut"] == "nothing":
                        share = named(batch_rows if writes else len(phase["tasks"][index][0]))
                    is_foreign = lines != core if writes else lines & core == 0
                    total[int(writes)] += share * np.count_nonzero(is_foreign & (lines != 0))
                    lines[...] = core if writes else lines | core
                moved[number].append(total)
    return list(moved.values())
