"""The time stamps of a stream's records."""

import time

import numpy as np


def utc_stamps(moments: np.ndarray) -> list[str]:
    """Return times of the monotonic clock in ISO 8601, in UTC and to the millisecond."""
    seconds = moments + (time.time() - time.monotonic())
    stamps = np.datetime_as_string((1000 * seconds).astype("datetime64[ms]"))
    return [f"{stamp}+00:00" for stamp in stamps.tolist()]
