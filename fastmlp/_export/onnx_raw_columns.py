"""Writes how a Tabular model reads its columns as ONNX nodes."""

from typing import Any

import numpy as np

from fastmlp._export.onnx_graph import Graph, Signature
from fastmlp._typing import Array
from fastmlp.tabular._cells import PLACEHOLDERS, TRUTH_VALUES, is_null, is_placeholder, tidy
from fastmlp.tabular._dates import DATE_TYPES, DateReading
from fastmlp.tabular._frames import Column
from fastmlp.tabular._kinds import Reading
from fastmlp.tabular._levels import CategoryReading, TruthReading
from fastmlp.tabular._numbers import NUMBER_TYPES, NumberReading
from fastmlp.tabular._reader import DATE_CYCLES, Reader
from fastmlp.tabular._words import TextReading

TEXT = np.dtype(object)
DOUBLE = np.dtype(np.float64)


def take(g: Graph, x: str, columns: Any) -> str:
    return g("Gather", x, g.constant(columns, np.int64), axis=1)


def is_nan(g: Graph, x: str) -> str:
    return g("IsNaN", g.cast(x, np.float32))


def _refusal(column: Column, cause: str) -> ValueError:
    return ValueError(f"ONNX cannot express the column {column.name!r}: {cause}.")


def _input_dtype(reading: Reading, column: Column) -> np.dtype[Any]:
    """Choose by the sample's cells. Dates and durations go in as seconds."""
    if isinstance(reading, TextReading):
        raise _refusal(column, "it is free text. Fit with its kind as 'ignore' in column_kinds")
    cells = [cell for cell in column.distinct[0] if not is_null(cell)]
    texts = [cell for cell in cells if isinstance(cell, str | bytes)]
    if isinstance(reading, NumberReading | DateReading):
        if written := [text for text in texts if not is_placeholder(tidy(text))]:
            raise _refusal(
                column,
                f"it cannot parse text such as {written[0]!r}. Convert this column of X to "
                f"{reading.kind}s; the model need not be fitted again",
            )
        if isinstance(reading, DateReading):
            if not all(isinstance(cell, DATE_TYPES) for cell in cells if cell not in texts):
                raise _refusal(column, "its dates need a datetime type in X")
            return DOUBLE
    elif texts or not cells:
        return TEXT
    elif column.values.dtype.kind in "mM" or not all(isinstance(c, NUMBER_TYPES) for c in cells):
        raise _refusal(column, "its levels are neither text nor numbers")
    return column.values.dtype if column.values.dtype.kind in "biuf" else DOUBLE


def _levels(reading: CategoryReading | TruthReading) -> list[str]:
    return [*(reading.codes if isinstance(reading, CategoryReading) else ()), *TRUTH_VALUES]


def _text_codes(g: Graph, x: str, reading: CategoryReading | TruthReading, column: Column) -> str:
    """ONNX cannot tidy text, so the graph lists the spellings that are likely to come."""
    known = [*_levels(reading), *PLACEHOLDERS, "<NA>", "NaN"]
    spellings = {spell(text) for text in known for spell in (str, str.upper, str.title)}
    spellings |= {str(cell) for cell in column.distinct[0] if not isinstance(cell, bytes)}
    unknown = float(reading.cell(object()))
    codes = {text: float(reading.cell(text)) for text in sorted(spellings)}
    # The sample's rare levels, such as IDs, stay out of the graph.
    codes = {text: code for text, code in codes.items() if code == code != unknown}
    node = g(
        "LabelEncoder",
        x,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_floats=list(codes.values()),
        default_float=unknown,
    )
    return g.cast(node, DOUBLE)


def _number_codes(
    g: Graph, x: str, dtype: np.dtype[Any], reading: CategoryReading | TruthReading, column: Column
) -> str:
    if isinstance(reading, TruthReading):
        x = g.cast(x, DOUBLE)
        return g("Where", g("Or", g("Equal", x, 0), g("Equal", x, 1)), x, np.nan)
    is_float = dtype.kind == "f"
    numerals = [text for text in reading.codes if text.lstrip("-").replace(".", "", 1).isdecimal()]
    if is_float:
        keys = np.unique(np.array(numerals, float).astype(dtype))
    else:
        whole = {int(text) for text in numerals if "." not in text}
        keys = np.array(sorted(key for key in whole if abs(key) < 2**63), np.int64)
    try:
        codes = np.array([reading.cell(key) for key in keys])
    except ValueError:
        raise _refusal(column, "floats merge its levels. Give it as integers or text") from None
    unknown, wide = reading.cell(object()), DOUBLE if is_float else np.int64
    hits = g.cast(g("Equal", g.cast(x, wide), g.constant(np.r_[keys, 0], wide)), DOUBLE)
    found = g("Add", g("MatMul", hits, np.r_[codes - unknown, 0][:, None]), unknown)
    return g("Where", is_nan(g, x), reading.cell(None), found) if is_float else found


def _with_phases(g: Graph, reader: Reader, values: str) -> str:
    if not reader.dates:
        return values
    cycles: Array = np.tile(DATE_CYCLES, 2 * len(reader.dates))
    dates = take(g, values, reader.feature_columns[len(reader.names) :])
    angles = g("Div", g("Mul", g("Mod", dates, cycles, fmod=1), 2 * np.pi), cycles)
    # ONNX Runtime's cosine is for float32 only.
    shifts = np.tile(np.repeat([0, np.pi / 2], len(DATE_CYCLES)), len(reader.dates))
    return g("Concat", values, g("Sin", g("Add", angles, shifts)), axis=1)


def features(g: Graph, reader: Reader, X: Any) -> tuple[str, dict[str, Signature]]:
    """Return the table's features, as Reader.read gives them, and the graph's inputs."""
    columns = reader.columns(X)
    matrix = np.asarray(X) if isinstance(X, np.ndarray | list | tuple) else None
    is_joined = matrix is not None and matrix.ndim == 2 and matrix.dtype.kind in "biuf"
    inputs: dict[str, Signature] = {}
    parts = {}
    for j, column in zip(reader.used, columns, strict=True):
        reading = reader.readings[j]
        dtype = _input_dtype(reading, column)
        if is_joined:
            dtype = np.dtype(np.float32) if dtype == np.float32 else DOUBLE
            inputs["X"], x = (dtype, [None, len(reader.names)]), take(g, "X", [j])
        else:
            x = str(column.name) or f"column_{j}"  # in ONNX, an empty name is an absent input
            if x in inputs:
                raise _refusal(column, f"another column's input is named {x!r} too. Rename one")
            inputs[x] = dtype, [None, 1]
        if not isinstance(reading, CategoryReading | TruthReading):
            parts[j] = g.cast(x, DOUBLE)
        elif dtype == TEXT:
            parts[j] = _text_codes(g, x, reading, column)
        else:
            parts[j] = _number_codes(g, x, dtype, reading, column)
    if not parts:
        raise ValueError("The model uses no column, so its graph would have no input.")
    unused = g("Add", parts[reader.used[0]], np.nan)
    values = g("Concat", *(parts.get(j, unused) for j in range(len(reader.names))), axis=1)
    return _with_phases(g, reader, values), inputs
