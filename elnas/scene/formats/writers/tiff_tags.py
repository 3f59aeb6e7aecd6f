"""Reads and writes the directories of tags at the start of a little-endian TIFF or BigTIFF."""

from collections.abc import Sequence
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

LONG = 4
LONG8 = 16
TYPE_BYTES = {1: 1, 2: 1, 3: 2, LONG: 4, 5: 8, 7: 1, 11: 4, 12: 8, LONG8: 8}


class Field(NamedTuple):
    """A tag's values as they are stored, with TIFF's number for their type."""

    type: int
    data: bytes


Tags = dict[int, Field]


class Variant(NamedTuple):
    """What differs between TIFF and BigTIFF."""

    magic: bytes
    entry_count: Struct
    entry: Struct  # tag, type, count, and the values if they fit or else their offset
    offset: Struct
    offset_type: int


CLASSIC = Variant(b"II*\0", Struct("<H"), Struct("<HHI4s"), Struct("<I"), LONG)
BIG = Variant(b"II+\0\x08\0\0\0", Struct("<Q"), Struct("<HHQ8s"), Struct("<Q"), LONG8)


def integers(values: ArrayLike, field_type: int = LONG) -> Field:
    """Return a field of unsigned integers."""
    return Field(field_type, np.asarray(values).astype(f"<u{TYPE_BYTES[field_type]}").tobytes())


def read_tags(tiff: bytes) -> Tags:
    """Return the tags of the first image in a classic TIFF."""
    (start,) = CLASSIC.offset.unpack_from(tiff, len(CLASSIC.magic))
    (entries,) = CLASSIC.entry_count.unpack_from(tiff, start)
    start += CLASSIC.entry_count.size
    directory = tiff[start : start + entries * CLASSIC.entry.size]
    tags = {}
    for tag, field_type, count, data in CLASSIC.entry.iter_unpack(directory):
        size = count * TYPE_BYTES[field_type]
        if size > len(data):
            (offset,) = CLASSIC.offset.unpack(data)
            data = tiff[offset : offset + size]
        tags[tag] = Field(field_type, data[:size])
    return tags


def pack_header(images: Sequence[Tags], variant: Variant) -> bytes:
    """Return the start of a file: every image's directory, and then the values that they point to.

    The shortest values come first, so that a reader's first request gets all but the tile index.
    """
    starts = [len(variant.magic) + variant.offset.size]
    for tags in images:
        entries = len(tags) * variant.entry.size
        starts.append(starts[-1] + variant.entry_count.size + entries + variant.offset.size)

    stored = {(n, tag): field.data for n, tags in enumerate(images) for tag, field in tags.items()}
    values = bytearray()
    for key, data in sorted(stored.items(), key=lambda item: len(item[1])):
        if len(data) > variant.offset.size:
            stored[key] = variant.offset.pack(starts[-1] + len(values))
            values += data + bytes(len(data) % 2)  # offsets must be even

    header = bytearray(variant.magic)
    for number, tags in enumerate(images):
        header += variant.offset.pack(starts[number])
        header += variant.entry_count.pack(len(tags))
        for tag, field in sorted(tags.items()):
            count = len(field.data) // TYPE_BYTES[field.type]
            header += variant.entry.pack(tag, field.type, count, stored[number, tag])
    return bytes(header + variant.offset.pack(0) + values)
