"""The engine's shuffle against NumPy's."""

import numpy as np
import pytest

from fastmlp._engine.shuffling import shuffle


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
@pytest.mark.parametrize("rows", [0, 1, 2000, 2001, 2048, 2049, 2050, 16385, 16386, 65537, 300_001])
def test_same_order_and_same_stream_afterwards(rows, bits):
    ours, theirs = (np.random.RandomState(bits(rows)) for _ in range(2))
    order, expected = np.arange(rows), np.arange(rows)
    for _ in range(3):
        shuffle(order, ours)
        theirs.shuffle(expected)
    np.testing.assert_array_equal(order, expected)
    assert ours.bytes(32) == theirs.bytes(32)


def test_a_subclass_keeps_its_own_shuffle():
    class Reversing(np.random.RandomState):
        def shuffle(self, x):
            x[:] = x[::-1].copy()

    order = np.arange(5000)
    shuffle(order, Reversing(0))
    np.testing.assert_array_equal(order, np.arange(5000)[::-1])


def test_a_false_length_is_ignored():
    class Boasting(np.ndarray):
        def __len__(self):
            return 10**8 if self.size == 5000 else self.size

    order = np.arange(5000)
    shuffle(order.view(Boasting), np.random.RandomState(0))
    np.testing.assert_array_equal(order, np.random.RandomState(0).permutation(5000))


@pytest.mark.parametrize("order", [np.arange(9000)[::2], np.zeros(9000), np.zeros((99, 99), int)])
def test_other_arrays_are_refused(order):
    with pytest.raises(ValueError, match="64-bit integers"):
        shuffle(order, np.random.RandomState(0))
