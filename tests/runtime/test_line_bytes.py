"""The fault checks' readings of a line's bytes, against plain byte strings."""

import numpy as np
import pytest

from elnas.runtime.streaming.faults.camera import is_copy
from elnas.runtime.streaming.faults.layout import Layout


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">i2", "<f4", "<f8"])
@pytest.mark.parametrize("is_bil", [False, True])
def test_each_reading_begins_one_byte_later(dtype, is_bil):
    line = np.random.default_rng(0).uniform(0, 200, (5, 4)).astype(dtype)
    sent = (line.T if is_bil else line).tobytes()
    for start in range(len(sent)):
        values = Layout(5, 4, is_bil).values(line, start)
        assert values.dtype == line.dtype
        assert values.tobytes() == sent[start:] + sent[:start]


def test_a_line_that_differs_in_any_one_value_is_no_copy():
    line = np.random.default_rng(0).random((5, 4))
    line[2, 1] = np.nan
    assert is_copy(line, line.copy())
    assert not is_copy(line, np.zeros((0, 0)))
    for place in np.ndindex(line.shape):
        other = line.copy()
        other[place] = -1
        assert not is_copy(line, other)
