"""Runners for fastmlp and for each peer in its best forms. Peers are imported on demand."""

from collections.abc import Callable, Collection
from functools import partial
from types import ModuleType
from typing import Any

from sklearn import neural_network
from threadpoolctl import threadpool_limits

import fastmlp

from ..suite.workloads import Workload
from .harness import Runner

SKLEARN, TORCH, JAX, ONNX = "scikit-learn", "PyTorch", "JAX", "ONNX Runtime"
OPENVINO = "OpenVINO"
PEERS = {"sklearn": SKLEARN, "torch": TORCH, "jax": JAX, "onnx": ONNX, "openvino": OPENVINO}


def fastmlp_fit(workload: Workload, name: str = "fastmlp", **config: str) -> Runner:
    """Return a runner of fastmlp's fit under `config`."""
    workload.load()
    return Runner(name, partial(workload.fit, fastmlp), partial(fastmlp.config_context, **config))


def sklearn_forms(run: Callable[[], Any]) -> list[Runner]:
    """Return runners of scikit-learn code on one BLAS thread and on all."""
    return [
        Runner(SKLEARN, run, partial(threadpool_limits, 1, "blas"), SKLEARN, "one BLAS thread"),
        Runner(SKLEARN, run, library=SKLEARN, form="all BLAS threads"),
    ]


def both_libraries(
    prepare: Callable[[ModuleType], Callable[[], Any]], peers: Collection[str]
) -> list[Runner]:
    """Return runners of one job, which `prepare` sets up for fastmlp and for scikit-learn."""
    ours = Runner("fastmlp", prepare(fastmlp))
    return [ours, *sklearn_forms(prepare(neural_network))] if SKLEARN in peers else [ours]


def peer_fits(workload: Workload, peers: Collection[str]) -> list[Runner]:
    """Return runners, already compiled, for those `peers` that can train the workload."""
    runners = sklearn_forms(partial(workload.fit, neural_network)) if SKLEARN in peers else []
    if TORCH in peers and workload.is_dense_minibatch:
        from .peer_torch import prepare_forms

        forms = prepare_forms(workload)
        runners += [Runner(TORCH, fit, library=TORCH, form=form) for form, fit in forms.items()]
    if JAX in peers and workload.is_dense_minibatch:
        from .peer_jax import prepare

        runners.append(Runner(JAX, prepare(workload), library=JAX, form="scan"))
    return runners
