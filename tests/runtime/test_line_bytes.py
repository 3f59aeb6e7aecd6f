"""The fault checks' readings of a line's bytes, against plain byte strings."""

import numpy as np
import pytest

from elnas.runtime.faults.camera import is_copy
from elnas.runtime.faults.layout import Layout


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">i2", "<f4", "<f8"])
@pytest.mark.parametrize("is_bil", [False, True])
def test_each_reading_begins_one_byte_later(dtype, is_bil):
    lines = np.random.default_rng(0).uniform(0, 200, (3, 5, 4)).astype(dtype)
    sent = (lines.swapaxes(1, 2) if is_bil else lines).tobytes()
    readings = Layout(5, 4, is_bil).readings(list(lines))
    assert len(readings) == lines.itemsize
    for skipped, values in enumerate(readings):
        assert values.dtype == lines.dtype
        assert values.tobytes() == sent[skipped:] + sent[:skipped]


def test_a_line_that_differs_in_any_one_value_is_no_copy():
    line = np.random.default_rng(0).random((5, 4))
    line[2, 1] = np.nan
    assert is_copy(line, line.copy())
    assert not is_copy(line, np.zeros((0, 0)))
    for place in np.ndindex(line.shape):
        other = line.copy()
        other[place] = -1
        assert not is_copy(line, other)
