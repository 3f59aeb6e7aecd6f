"""Lays out a cloud-optimised GeoTIFF: all tags, the overviews from the smallest up, the image.

Each tile is compressed and halved once, as its rows arrive. GDAL's own COG driver needs the whole
image first, and its overviews by majority take half as long as a small model takes for the map.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
from isal import isal_zlib

from elnas.closing import Closing
from elnas.scene.formats.writers.tiff_tags import BIG, CLASSIC, Tags, Variant, integers, pack_header

BLOCK = 256
DEFLATE_LEVEL = 1
SPOOL_BYTES = 1 << 20  # a level's compressed tiles wait in memory up to this size, then on disk
MAX_CLASSIC_BYTES = 2**32 - 1

SUBFILE_TYPE = 254
WIDTH = 256
LENGTH = 257
COMPRESSION = 259
TILE_WIDTH = 322
TILE_LENGTH = 323
TILE_OFFSETS = 324
TILE_BYTE_COUNTS = 325
FIRST_PRIVATE_TAG = 32768  # from here on: georeferencing and GDAL's metadata
GDAL_NODATA = 42113
UNCOMPRESSED = b"\1\0"
REDUCED_RESOLUTION = 1

Halve = Callable[[np.ndarray], np.ndarray]


class _Level:
    """The image or one overview, with a buffer for one row of tiles."""

    file: IO[bytes]  # takes the tiles by row, then band, then column
    position = 0  # of the next one in that file

    def __init__(self, rows: int, cols: int, bands: int, dtype: np.dtype) -> None:
        self.rows = rows
        self.cols = cols
        # Validators take a tall image that is exactly one tile wide for an untiled one.
        self.block = BLOCK // 2 if cols == BLOCK and rows > BLOCK else BLOCK
        self.buffer = np.empty((bands, min(self.block, rows), cols), dtype)
        self.top = 0  # rows written
        self.held = 0  # rows buffered since
        tiles = (-(-rows // self.block), bands, -(-cols // self.block))
        self.tile_bytes = np.full(tiles, self.block**2 * dtype.itemsize, np.int64)

    @property
    def room(self) -> int:
        """The rows that are missing from the current row of tiles."""
        return min(self.block, self.rows - self.top) - self.held

    def tile(self, band: int, column: int, nodata: np.generic) -> np.ndarray:
        """Return a copy of one buffered tile, with nodata where it lies beyond the level."""
        left = column * self.block
        part = self.buffer[band, : self.held, left : left + self.block]
        if part.shape == (self.block, self.block):
            return part.copy()
        tile = np.full((self.block, self.block), nodata)
        tile[: part.shape[0], : part.shape[1]] = part
        return tile

    def tags(self, start: int, variant: Variant) -> Tags:
        """Return the level's size and its tile index, for tiles that begin at byte `start`."""
        ends = start + self.tile_bytes.cumsum().reshape(self.tile_bytes.shape)
        return {
            WIDTH: integers(self.cols),
            LENGTH: integers(self.rows),
            TILE_WIDTH: integers(self.block),
            TILE_LENGTH: integers(self.block),
            TILE_OFFSETS: integers((ends - self.tile_bytes).swapaxes(0, 1), variant.offset_type),
            TILE_BYTE_COUNTS: integers(self.tile_bytes.swapaxes(0, 1)),
        }


class CogWriter(Closing):
    """Takes rows from the top down. Its buffers add up to two rows of the image's tiles.

    Args:
        path: The file, which is whole after `finish`.
        tags: Those of a tiled TIFF of any size with separate bands, in deflate or uncompressed.
        shape: The rows, columns and bands.
        nodata: The value that fills tiles beyond the image. Its type is the image's.
        halve: Returns a tile at half its resolution. Without it there are no overviews.
    """

    def __init__(
        self,
        path: Path,
        tags: Tags,
        shape: tuple[int, int, int],
        nodata: np.generic,
        halve: Halve | None,
    ) -> None:
        self._tags = tags
        self._nodata = nodata
        self._halve = halve
        self._compresses = tags[COMPRESSION].data != UNCOMPRESSED
        rows, cols, bands = shape
        self._levels = [_Level(rows, cols, bands, nodata.dtype)]
        while halve and max(rows, cols) > BLOCK:
            rows, cols = (rows + 1) // 2, (cols + 1) // 2
            self._levels.append(_Level(rows, cols, bands, nodata.dtype))
        self._file = path.open("wb")
        if self._compresses:  # a level's place is known only when the smaller ones are done
            for level in self._levels:
                level.file = SpooledTemporaryFile(SPOOL_BYTES, dir=str(path.parent))  # noqa: SIM115
        else:
            for level, start in zip(self._levels, self._layout()[1], strict=True):
                level.file = self._file
                level.position = start

    def append(self, rows: np.ndarray) -> None:
        """Add the next rows, `[n, cols]` or `[n, cols, bands]`."""
        image = self._levels[0]
        rows = np.atleast_3d(rows)
        if image.top + image.held + len(rows) > image.rows:
            raise ValueError(f"got more than the raster's {image.rows} rows")
        while len(rows):
            part, rows = np.split(rows, [image.room])
            free = image.buffer[:, image.held : image.held + len(part)].transpose(1, 2, 0)
            if len(image.buffer) == 1:
                free[:] = part
            else:
                for target, row in zip(free, part, strict=True):  # each is transposed in the cache
                    target[:] = row
            self._advance(0, len(part))

    def finish(self) -> None:
        """Write the tags, and after them the tiles that have waited."""
        image = self._levels[0]
        if image.top != image.rows:
            raise ValueError(f"got {image.top + image.held} of the raster's {image.rows} rows")
        self._file.seek(0)
        self._file.write(self._layout()[0])
        if self._compresses:
            for level in reversed(self._levels):
                level.file.seek(0)
                shutil.copyfileobj(level.file, self._file)
        self._file.close()

    def close(self) -> None:
        """Close the files. Data that is still buffered belongs to a file that has failed."""
        for file in (self._file, *(level.file for level in self._levels)):
            with suppress(OSError):
                file.close()

    def _advance(self, number: int, rows: int) -> None:
        """Count new rows in a level's buffer. If it is full, write and halve its tiles."""
        level = self._levels[number]
        level.held += rows
        if level.room:
            return
        smaller = self._levels[number + 1] if number + 1 < len(self._levels) else None
        half_rows = (level.held + 1) // 2
        level.file.seek(level.position)
        for band, column in np.ndindex(level.tile_bytes.shape[1:]):
            tile = level.tile(band, column, self._nodata)
            data = isal_zlib.compress(tile.data, DEFLATE_LEVEL) if self._compresses else tile.data
            level.tile_bytes[level.top // level.block, band, column] = level.file.write(data)
            if smaller and self._halve:
                left = column * level.block // 2
                free = smaller.buffer[band, smaller.held :, left : left + level.block // 2]
                free[:half_rows] = self._halve(tile)[:half_rows, : free.shape[1]]
        level.position = level.file.tell()
        level.top += level.held
        level.held = 0
        if smaller:
            self._advance(number + 1, half_rows)

    def _layout(self) -> tuple[bytes, list[int]]:
        """Return the header for the tiles' present sizes, and the byte where each level starts."""
        sizes = [int(level.tile_bytes.sum()) for level in self._levels]
        for variant in (CLASSIC, BIG):
            header_bytes = len(self._header([0] * len(sizes), variant))
            if header_bytes + sum(sizes) <= MAX_CLASSIC_BYTES:
                break
        starts = [header_bytes + sum(sizes[number + 1 :]) for number in range(len(sizes))]
        return self._header(starts, variant), starts

    def _header(self, starts: list[int], variant: Variant) -> bytes:
        overview_tags = {
            tag: field
            for tag, field in self._tags.items()
            if tag < FIRST_PRIVATE_TAG or tag == GDAL_NODATA
        }
        overview_tags[SUBFILE_TYPE] = integers(REDUCED_RESOLUTION)
        images = [
            (overview_tags if number else self._tags) | level.tags(starts[number], variant)
            for number, level in enumerate(self._levels)
        ]
        return pack_header(images, variant)
