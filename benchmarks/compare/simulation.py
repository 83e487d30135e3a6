"""Replays a traced call on cores that the machine may lack."""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from statistics import median
from typing import Any, Self

import numpy as np

from fastmlp._engine import tracing

# As in the pool:
CHILDREN = 7
LINGER_NS = 1e6


def _patience(worked_ns: float, tasks: int) -> float:
    return 3000 + min(worked_ns, 2e6) / max(8, tasks // 2)


@dataclass(frozen=True)
class Costs:
    """Between two cores of this machine, in nanoseconds."""

    wake: float
    meeting: float
    read: float  # extra, for a cache line that the other core wrote
    write: float  # extra, for one that the other core holds

    @classmethod
    def measure(cls) -> Self:
        """Take the medians of some short probes."""
        probes = [time.sleep(0.01) or tracing.probe_cores(100) for _ in range(9)]
        return cls(*(max(0, median(chain(*times))) for times in zip(*probes, strict=True)))


def _job_ns(task_ns: list[float], threads: int, costs: Costs, asleep: bool) -> float:
    """Each thread runs its own range of tasks and then, after a wait, steals from the others."""
    if threads == 1:
        return sum(task_ns)
    count = len(task_ns)
    ranges = [
        deque(task_ns[count * i // threads : count * (i + 1) // threads]) for i in range(threads)
    ]
    depths = (math.ceil(math.log((CHILDREN - 1) * i + 1, CHILDREN) - 1e-9) for i in range(threads))
    # A parent wakes its children one after another.
    delays = (depth + (i - 1) % CHILDREN / CHILDREN if i else 0 for i, depth in enumerate(depths))
    free = sorted((asleep * costs.wake * delay, i, False) for i, delay in enumerate(delays))
    end = 0.0
    while count:
        now, thread, steals = heapq.heappop(free)
        if ranges[thread]:
            now += ranges[thread].popleft()
        elif steals:
            now += next(filter(None, ranges[thread:] + ranges[:thread])).pop()
        else:
            heapq.heappush(free, (now + _patience(now, len(task_ns) // threads), thread, True))
            continue
        count, end = count - 1, max(end, now)
        heapq.heappush(free, (now, thread, steals))
    # A meeting of two moves a line four times, and each further thread moves it once more.
    return end + costs.meeting * (threads + 2) / 4


def simulate(
    call: Callable[[], Any], costs: Costs, plan: list[dict], moved_lines: list[list[np.ndarray]]
) -> float:
    """Return the call's seconds on its largest team. `plan` is its step's, or empty."""
    jobs, total = tracing.trace(call)
    stepper, phase, last_function, idle = jobs[0][1], -1, None, math.inf
    for function, context, threads, before_ns, task_ns in jobs:
        lines = np.zeros((len(task_ns), 2))
        if plan and context == stepper:
            if not (function == last_function and plan[phase]["cut"] == "shards"):  # a new round
                phase = (phase + 1) % len(plan)
                lines = moved_lines[phase]
            last_function = function
        task_ns = (task_ns + np.dot(lines, [costs.read, costs.write])).tolist()
        job_ns = _job_ns(task_ns, threads, costs, idle + before_ns > LINGER_NS)
        idle = 0 if threads > 1 else idle + before_ns + job_ns
        total += before_ns + job_ns
    return total / 1e9
