"""Reads one real array of a MAT v5 file: mapped, or inflated straight into its memory.

scipy lists the variables and reads all others. For a cube it takes three times as long, with a
slower inflate and two more copies.
"""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

HEADER_BYTES = 128
TAG_BYTES = 8
CHUNK_BYTES = 256 << 10  # which stay in the cache between inflating and copying
MAX_EXTRA_BYTES = 4096  # of an array's flags, shape and name
COMPRESSED = 15
IS_COMPLEX = 0x800
BYTE_ORDERS = {b"\0\x01IM": "<", b"\x01\0MI": ">"}  # by the version and the mark that end a header
TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}


def read_real_array(path: Path, index: int, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the variable at this index in the file, or None if it is complex or the file is v4.

    Its type is the stored one, which may be narrower than its MATLAB class.
    """
    with path.open("rb") as file:
        order = BYTE_ORDERS.get(file.read(HEADER_BYTES)[-4:])
        if order is None:
            return None
        word = np.dtype(f"{order}u4")
        for _ in range(index):
            file.seek(int(np.frombuffer(file.read(TAG_BYTES), word)[1]), 1)
        kind, size = np.frombuffer(file.read(TAG_BYTES), word).tolist()
        if kind == COMPRESSED:
            # Only the pages that are filled become resident.
            buffer = np.empty(8 * math.prod(shape) + MAX_EXTRA_BYTES, np.uint8)
            content = _inflate(file, size, buffer)[TAG_BYTES:]
        else:
            content = np.asarray(np.memmap(file, np.uint8, "r", file.tell())[:size])
    (_, flags), _shape, _name, (kind, values) = islice(_elements(content, word), 4)
    if flags.view(word)[0] & IS_COMPLEX:
        return None
    return values.view(order + TYPES[kind]).reshape(shape, order="F")


def _inflate(file: BinaryIO, size: int, buffer: np.ndarray) -> np.ndarray:
    """Inflate the next `size` bytes into `buffer`, and return the part that was filled."""
    inflater = isal_zlib.decompressobj()
    filled = 0
    for left in range(size, 0, -CHUNK_BYTES):
        chunk = inflater.decompress(file.read(min(left, CHUNK_BYTES)), len(buffer) - filled)
        buffer[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
        if filled == len(buffer):
            break
    return buffer[:filled]


def _elements(content: np.ndarray, word: np.dtype) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the type and the bytes of each data element. A small one shares its tag's 8 bytes."""
    while len(content):
        kind, size = content[:TAG_BYTES].view(word).tolist()
        start = TAG_BYTES
        if kind >> 16:
            kind, size, start = kind & 0xFFFF, kind >> 16, TAG_BYTES // 2
        if start + size > len(content):
            break
        yield kind, content[start : start + size]
        content = content[-(-(start + size) // 8) * 8 :]
    raise EOFError("an array ends too early")
