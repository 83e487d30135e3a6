"""Compiled shortcuts give what NumPy would, or decline."""

import numpy as np
import pytest

from fastmlp._engine.lookups import matrix_of
from fastmlp._estimators.labels import encode

DTYPES = ["i1", "u2", "i4", "i8", ">i8", "f4", "f8", "g", "U3", "U11", "S5", "O", "M8[D]", "T"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count", [1, 2, 100])
def test_labels_become_their_positions(dtype, count):
    labels = np.random.default_rng(0).integers(count, size=999).astype(dtype)[::-3]
    classes, expected = np.unique(labels, return_inverse=True)
    np.testing.assert_array_equal(encode(labels, classes), expected.astype(np.int32), strict=True)
    with pytest.raises(ValueError, match="not among the classes"):
        encode(np.array([101]).astype(dtype), classes)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([1.0, -0.0], [0, 1]),
        ([True, False], [0.0, 1.0]),
        (["b", "a"], ["a", "b", "longer"]),
        (np.array([2**60 + 1, 2**60], "u8"), [2**60, 2**60 + 1]),
        (np.array([24, 0], "M8[h]"), np.array([0, 1], "M8[D]")),
    ],
)
def test_labels_of_another_dtype_are_found_by_value(labels, classes):
    assert encode(np.array(labels), np.array(classes)).tolist() == [1, 0]


def test_a_longer_label_is_not_cut_to_a_class():
    with pytest.raises(ValueError, match="'ab'"):
        encode(np.array(["ab"]), np.array(["a", "b"]))


def test_lists_of_numbers_become_a_matrix():
    rows = [[1, 2.5, True], [-(2**70), np.inf, False]]
    np.testing.assert_array_equal(matrix_of(rows), np.array(rows, float), strict=True)


@pytest.mark.parametrize(
    "rows", [[], [1], [[1], [1, 2]], [[1], (1,)], [["1"]], [[None]], [[[1]]], [[1j]]]
)
def test_other_lists_are_declined(rows):
    assert matrix_of(rows) is None
