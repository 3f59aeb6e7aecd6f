"""Uncompressed arrays on disk, read by window without keeping their pages resident."""

import math
import mmap
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from elnas.scene.base import check_length

CACHE_LINE = 64  # bytes


class MappedArray:
    """A C-ordered array in a file. Each slice has its own mapping, which is freed with it.

    A plane is a slice along the first axis. `padding` is the bytes before and after each plane.
    """

    def __init__(
        self,
        path: Path,
        shape: tuple[int, ...],
        dtype: np.dtype,
        offset: int,
        padding: Sequence[int] = (0, 0),
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._offset = offset
        self._plane = slice(padding[0], padding[0] + math.prod(shape[1:]) * dtype.itemsize)
        self._stride = self._plane.stop + padding[1]
        self._is_padded = any(padding)
        check_length(path, offset + shape[0] * self._stride)
        self._file = path.open("rb")

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        first, last, _ = index[0].indices(self.shape[0])
        if last - first > 1 and self._is_sparse(index):
            if hasattr(os, "preadv") and self._is_contiguous(index):
                return self._read_rows(first, last, range(self.shape[1])[index[1]])
            planes = [self._slab(i, i + 1)[0][index[1:]].copy() for i in range(first, last)]
            return np.stack(planes)
        return self._slab(first, last)[(slice(None), *index[1:])]

    def _is_sparse(self, index: tuple[slice, ...]) -> bool:
        """Return whether the window is a small part of large planes, as in a band-sequential file.

        The kernel maps whole runs of cached pages around each one that is touched, so reading
        such planes through one mapping would make much of the file resident.
        """
        is_large = self._stride > mmap.PAGESIZE * 64
        return is_large and 2 * len(range(self.shape[1])[index[1]]) < self.shape[1]

    def _is_contiguous(self, index: tuple[slice, ...]) -> bool:
        """Return whether the window's values are adjacent in each plane."""
        lengths = tuple(
            len(range(size)[part]) for size, part in zip(self.shape, index, strict=False)
        )
        return index[1].step is None and lengths[2:] == self.shape[2:]

    def _read_rows(self, first: int, last: int, rows: range) -> np.ndarray:
        """Read these rows of each plane. Planes are padded to avoid cache aliasing."""
        row_bytes = math.prod(self.shape[2:]) * self.dtype.itemsize
        size = len(rows) * row_bytes
        planes = np.empty((last - first, size + CACHE_LINE), np.uint8)[:, :size]
        for plane, buffer in enumerate(planes, first):
            start = self._offset + plane * self._stride + self._plane.start + rows.start * row_bytes
            while len(buffer):
                if not (count := os.preadv(self._file.fileno(), [buffer.data], start)):
                    raise EOFError("the file has shrunk")
                buffer = buffer[count:]
                start += count
        return planes.view(self.dtype).reshape(len(planes), len(rows), *self.shape[2:])

    def _slab(self, first: int, last: int) -> np.ndarray:
        start = self._offset + first * self._stride
        lead = start % mmap.ALLOCATIONGRANULARITY
        length = lead + (last - first) * self._stride
        pages = mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_READ, offset=start - lead)
        planes = np.frombuffer(pages, np.uint8, offset=lead).reshape(last - first, self._stride)
        if self._is_padded:
            planes = planes[:, self._plane].copy()
        return planes.view(self.dtype).reshape(last - first, *self.shape[1:])

    def close(self) -> None:
        self._file.close()
