"""Dask clusters that listen only on loopback."""

import logging
from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def loopback_cluster(workers, *, default=True, **settings):
    """Yields a client. Workers are processes with one thread, unless the settings say otherwise."""
    settings = {"threads_per_worker": 1, "silence_logs": logging.CRITICAL} | settings
    with (
        LocalCluster(
            n_workers=workers,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            **settings,
        ) as cluster,
        Client(cluster, set_as_default=default) as client,
    ):
        yield client
