"""Interleaved timing, and the options that every section takes."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import Any, TypeVar
from unittest.mock import patch

PAUSE_SECONDS = 0.15  # lets the previous library's spinning threads go to sleep
SAMPLE_SECONDS = 0.05  # shorter calls are repeated for this long and averaged
LOSS_TOLERANCE = 0.05

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The command line's choices."""

    workloads: list[str]
    peers: list[str]
    repeats: int
    seed: int

    def select(self, cases: Mapping[str, T]) -> Iterator[tuple[str, T]]:
        """Yield the chosen cases, reporting progress on stderr."""
        for name, case in cases.items():
            if not self.workloads or any(part in name for part in self.workloads):
                print(f"  {name}", file=sys.stderr, flush=True)
                yield name, case


@dataclass(frozen=True)
class Runner:
    """One way to do a job. Runners that share a name are forms of it: the fastest counts."""

    name: str
    run: Callable[[], Any]
    context: Callable[[], AbstractContextManager[Any]] = nullcontext  # entered outside the clock
    library: str = "fastmlp"
    form: str = ""


@dataclass
class Timing:
    """A runner's seconds per call in each round, and what it last returned."""

    runner: Runner
    samples: list[float] = field(default_factory=list)
    result: Any = None

    @property
    def seconds(self) -> float:
        """The best round."""
        return min(self.samples)

    def sample(self) -> None:
        """Time one more round."""
        run, calls, elapsed = self.runner.run, 0, 0.0
        with self.runner.context():
            start = time.perf_counter()
            while elapsed < SAMPLE_SECONDS:
                self.result = run()
                calls += 1
                elapsed = time.perf_counter() - start
        self.samples.append(elapsed / calls)


def race(runners: Iterable[Runner], repeats: int) -> dict[str, Timing]:
    """Run the runners in turn, `repeats` times over, and return each name's fastest form."""
    timings = [Timing(runner) for runner in runners]
    previous = timings[-1].runner.library
    for timing in timings * repeats:
        if timing.runner.library != previous:
            time.sleep(PAUSE_SECONDS)
        previous = timing.runner.library
        timing.sample()
    fastest: dict[str, Timing] = {}
    for timing in timings:
        name = timing.runner.name
        fastest[name] = min(fastest.get(name, timing), timing, key=lambda form: form.seconds)
    return fastest


def same_loss(timings: Mapping[str, Timing]) -> bool | None:
    """Return whether all fits ended at the same training loss; None for a single fit."""
    ours, *others = (float(timing.result.loss_) for timing in timings.values())
    if not others:
        return None
    return all(math.isclose(ours, loss, rel_tol=LOSS_TOLERANCE) for loss in others)


def speedup(timings: Mapping[str, Timing], *peers: str, ours: str = "fastmlp") -> float | None:
    """Return how many times faster we are than the fastest of those `peers` that ran."""
    seconds = [timings[peer].seconds for peer in peers if peer in timings]
    return min(seconds) / timings[ours].seconds if seconds else None


def in_fresh_process(function: Callable[..., T], *args: Any, **environment: str) -> T:
    """Call `function` in a new interpreter with extra environment variables."""
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
