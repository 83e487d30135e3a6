"""One fit's use of a Dask client. Dask schedules, moves and retries; this only submits and waits.

Tasks never change their arguments and get every seed from the client, so Dask may run them
anywhere and again. Nothing is scattered, as Dask could not make that anew when a worker dies.
"""

import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Self, TypeAlias

import distributed

Future: TypeAlias = "distributed.Future[Any]"

POLL_SECONDS = 1.0
PATIENCE_SECONDS = 60.0  # without a running worker; a nanny restarts one in a few seconds


class Cluster:
    """As a context manager, it withdraws all its tasks and data on an error."""

    def __init__(self, client: Any) -> None:
        self.client = distributed.get_client() if client is None else client
        if not isinstance(self.client, distributed.Client) or self.client.asynchronous:
            raise TypeError(f"client must be a synchronous distributed.Client, not {client!r}.")
        self.futures: weakref.WeakSet[Any] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if error[0] is not None:  # its traceback would keep the futures alive
            for future in list(self.futures):
                future.release()

    def workers(self) -> dict[str, int]:
        """Return the threads of each worker that takes tasks, by its address."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        running = (address for address in workers if workers[address]["status"] == "running")
        return {address: workers[address]["nthreads"] for address in sorted(running)}

    def submit(
        self, function: Callable[..., Any], *arguments: Any, on: str | None = None
    ) -> Future:
        """Start a task. The worker `on` is only a preference."""
        where = {} if on is None else {"workers": [on], "allow_other_workers": True}
        return self.own([self.client.submit(function, *arguments, pure=False, **where)])[0]

    def map(
        self, function: Callable[..., Any], *columns: Iterable[Any], **same: Any
    ) -> list[Future]:
        return self.own(self.client.map(function, *map(list, columns), pure=False, **same))

    def compute(self, delayed: Sequence[Any]) -> list[Future]:
        return self.own(self.client.compute(list(delayed), optimize_graph=False))

    def send(self, value: Any) -> Future:
        """Put a value on the cluster as a task, which the scheduler can run again."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # it advises scattering
            return self.submit(identity, value)

    def own(self, futures: list[Future]) -> list[Future]:
        self.futures.update(futures)
        return futures

    def result(self, future: Future) -> Any:
        """Wait for a value or its error. Unlike Dask, give up if no worker is left to make it."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not future.done():
            with suppress(TimeoutError):
                future.exception(POLL_SECONDS)  # waits without fetching the value
            if future.done() or self.workers():
                deadline = time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                raise RuntimeError(
                    f"The cluster has had no running worker for {PATIENCE_SECONDS:g} seconds. Its "
                    "workers have died, have not started, or have paused for lack of memory."
                )
        return future.result(PATIENCE_SECONDS)

    def results(self, futures: list[Future]) -> list[Any]:
        """Wait for small values, and raise the first error as soon as there is one."""
        return list(self.result(self.submit(identity, futures)))


def identity(value: Any) -> Any:
    return value
