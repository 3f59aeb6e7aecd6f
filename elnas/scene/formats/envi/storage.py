"""ENVI data files that have padded frames or are compressed."""

import gzip
import math
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import check_whole
from elnas.scene.formats.memory_map import MappedArray


class FramedArray:
    """An array in a file that has other bytes before and after each of its outermost slices."""

    def __init__(
        self,
        path: Path,
        shape: tuple[int, ...],
        dtype: np.dtype,
        offset: int,
        padding: tuple[int, int],
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        size = math.prod(shape[1:]) * dtype.itemsize
        self._payload = slice(padding[0], padding[0] + size)
        self._frames = MappedArray(path, (shape[0], size + sum(padding)), np.dtype("u1"), offset)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        frames = np.array(self._frames[index[0], self._payload])
        return frames.view(self.dtype).reshape(-1, *self.shape[1:])[(slice(None), *index[1:])]

    def close(self) -> None:
        self._frames.close()


def read_compressed(path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int) -> np.ndarray:
    """Return the whole array of a gzip file."""
    size = offset + math.prod(shape) * dtype.itemsize
    check_whole(path, size, "a compressed ENVI file")
    with gzip.open(path) as file:
        content = file.read(size + 1)
    if len(content) != size:
        amount = "more" if len(content) > size else f"{len(content):,}"
        raise ElnasError(
            f"{path}: its header describes {size:,} bytes, and it unpacks to {amount}."
        )
    return np.frombuffer(content, dtype, offset=offset).reshape(shape)
