"""Writes a Tabular model as an ONNX graph: in float64, but for its networks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastmlp._export.onnx_graph import Graph, Signature, logistic, logits, onnx_labels, outputs
from fastmlp._export.onnx_raw_columns import DOUBLE, features, is_nan, take
from fastmlp._network import Network
from fastmlp.tabular._inputs import Clipped, Gaps, Lookups, Matches, Ramps, Scaled
from fastmlp.tabular._members import Member
from fastmlp.tabular._model import Ensemble
from fastmlp.tabular._regressor import COVERAGE

Results = dict[str, tuple[str, Signature]]  # by the output's name


def _line(g: Graph, x: str, group: Clipped, origin: Any) -> str:
    return g("Mul", g("Sub", g("Min", g("Max", x, group.low), group.high), origin), group.slope)


def _ramps(g: Graph, x: str, group: Ramps) -> str:
    return g("Where", is_nan(g, x), 0, g("Sub", _line(g, x, group, group.low), group.mean))


def _scaled(g: Graph, x: str, group: Scaled) -> str:
    z = _line(g, x, group, group.median)
    bent = g("Div", z, g("Sqrt", g("Add", g("Mul", z, z), 1)))
    return g("Where", is_nan(g, x), 0, g("Mul", bent, group.height))


def _lookups(g: Graph, x: str, group: Lookups) -> str:
    return g(
        "Gather", g.constant(group.entries, np.float32), g.cast(g("Add", x, group.starts), int)
    )


# A sort of input -> a function of (graph, its features, its settings)
INPUTS: dict[type, Callable[[Graph, str, Any], str]] = {
    Ramps: _ramps,
    Scaled: _scaled,
    Lookups: _lookups,
    Gaps: lambda g, x, group: g("Mul", g.cast(is_nan(g, x), DOUBLE), group.height),
    Matches: lambda g, x, group: g("Where", g("Equal", x, group.code), group.hit, group.miss),
}


def _logits(g: Graph, network: Network, inputs: str) -> str:
    g.dtype = network.dtype  # of the constants
    z = logits(g, network, inputs)
    g.dtype = DOUBLE
    return g.cast(z, DOUBLE)


def _network_outputs(g: Graph, estimator: Any, inputs: str) -> str:
    z = _logits(g, estimator._network(), inputs)
    if estimator.out_activation_ == "logistic":
        return logistic(g, g("Concat", g("Neg", z), z, axis=1))
    return outputs(g, z, estimator.out_activation_, getattr(estimator, "quantiles_", None))


def _member_outputs(g: Graph, member: Member, values: str) -> tuple[list[str], str]:
    """Return the two networks' outputs, and the plain inputs."""
    groups = [group for group in member.encoder.groups if len(group.sources)]
    parts = [INPUTS[type(group)](g, take(g, values, group.sources), group) for group in groups]
    inputs = g("Concat", *(g.cast(part, np.float32) for part in parts), axis=1)
    plain = take(g, inputs, np.arange(member.encoder.n_plain))
    pairs = zip(member.networks, (plain, inputs), strict=True)
    return [_network_outputs(g, network, view) for network, view in pairs], plain


def _classes(g: Graph, model: Any, pooled: str) -> Results:
    ensemble, labels = model._ensemble, onnx_labels(model.classes_)
    powers = g("Pow", pooled, ensemble.sharpness)
    learned = g("Div", powers, g("ReduceSum", powers, g.constant([1], np.int64)))
    is_learned = np.isin(np.arange(len(labels)), ensemble.class_positions)
    probabilities = g("Mul", take(g, learned, (is_learned.cumsum() - 1).clip(0)), is_learned)
    best = g("ArgMax", probabilities, axis=1, keepdims=0)
    return {
        "label": (g("Gather", g.constant(labels, labels.dtype), best), (labels.dtype, [None])),
        "probabilities": (probabilities, (DOUBLE, [None, len(labels)])),
    }


def _interval(
    g: Graph, ensemble: Ensemble, parts: list[tuple[list[str], str]], pooled: str, coverage: float
) -> tuple[str, Signature]:
    scores, terms = ensemble.score_bounds(coverage), []
    for member, share, (pair, plain) in zip(ensemble.members, ensemble.scales, parts, strict=True):
        assert member.spread is not None
        inputs = g("Concat", plain, g.cast(pair[1], np.float32), axis=1)
        terms.append(g("Mul", _logits(g, member.spread, inputs), np.tile(share, 2)))
    assert ensemble.lowest is not None
    assert ensemble.base_half_width is not None
    spread, twice = g("Sum", *terms), np.arange(len(scores)).repeat(2)  # once for each bound
    middle = g("Add", take(g, pooled, twice), take(g, spread, twice))
    half_width = g("Max", take(g, spread, len(scores) + twice), 0)
    offsets = g("Mul", g("Add", half_width, ensemble.base_half_width[twice]), scores.ravel())
    bounds = g("Max", g("Add", middle, offsets), np.minimum(ensemble.lowest, 0)[twice])
    shape = [len(scores), 2] if len(scores) > 1 else [2]
    return g("Reshape", bounds, g.constant([-1, *shape], np.int64)), (DOUBLE, [None, *shape])


def _check_phases(ensemble: Ensemble) -> None:
    """Release 0.1.0 could put a ramp between two sines that differ only by NumPy's rounding."""
    reader = ensemble.reader
    for member in ensemble.members:
        ramps: Any = member.encoder.groups[-1]
        narrow = (ramps.sources >= len(reader.names)) & (ramps.high - ramps.low < 1e-12)
        if narrow.any():
            name = reader.names[reader.feature_columns[ramps.sources[narrow][0]]]
            raise ValueError(f"ONNX cannot express this model's column {name!r}. Fit it again.")


def ensemble_to_onnx(model: Any, X: Any, target_opset: int | None, coverage: float | None) -> Any:
    check_is_fitted(model)
    ensemble: Ensemble = model._ensemble
    _check_phases(ensemble)
    g = Graph(DOUBLE)
    values, inputs = features(g, ensemble.reader, X)
    parts = [_member_outputs(g, member, values) for member in ensemble.members]
    terms = [
        g("Mul", output, share * weight)
        for (pair, _), share in zip(parts, ensemble.scales, strict=True)
        for output, weight in zip(pair, ensemble.blend, strict=True)
    ]
    pooled = g("Add", g("Sum", *terms), ensemble.centre)

    if ensemble.class_positions is not None:
        results = _classes(g, model, pooled)
    else:
        floored = pooled if ensemble.lowest is None else g("Max", pooled, ensemble.lowest)
        results = {"variable": (floored, (DOUBLE, [None, model.networks_[0].n_outputs_]))}
        if coverage is not None or ensemble.has_intervals:
            coverage = 0.9 if coverage is None else coverage
            COVERAGE.check("coverage", coverage)
            results["interval"] = _interval(g, ensemble, parts, pooled, coverage)
    signatures = {
        g("Identity", result, output=f"{name}_1" if name in inputs else name): signature
        for name, (result, signature) in results.items()
    }
    return g.model(inputs, signatures, target_opset)
