"""Turns a recipe into tables for the C code, which converts stored values for any back end."""

from functools import cache, partial

import numpy as np

from elnas.runtime.backends.native.library import Kernels, aligned_zeros, available_kernels
from elnas.runtime.backends.stored import as_readable, validity_rules, window_of, zero_levels
from elnas.scene.values.conversion import convert, index_runs
from elnas.scene.values.recipe import Recipe

SPAN = 32  # minimum pixels read at once: a cache line of uint16
NO_GAINS = np.empty((0, 1, 1), np.float32)


class Reader:
    """Builds the C `Source` for some columns of a scene. Not thread-safe.

    A block with a dead column is read twice: once with the live column before it in its place, and
    once with the one after it. In every table, the second reads come after the line's own blocks.

    Args:
        columns: The scene's column for each pixel of a line; a whole number of blocks.
        block: Pixels in a block.
        centre: The spectrum that the engine subtracts.
    """

    def __init__(
        self, recipe: Recipe, columns: np.ndarray, block: int, centre: np.ndarray | None = None
    ) -> None:
        bands = len(recipe.bands)
        before, after, shares = (side.reshape(-1, block) for side in recipe.sides(columns))
        is_blended = (before != after).any(1)
        columns = np.concatenate([before, after[is_blended]], axis=None)
        self.window = window_of(columns)
        places, weights, counts = _repairs(recipe, columns, block)
        partners = np.zeros(len(counts), int)
        partners[np.flatnonzero(is_blended)] = np.arange(len(before), len(counts))
        runs = [(run.start, run.stop - run.start) for _, run in index_runs(recipe.bands)]
        levels = [zero_levels(recipe), recipe.means, np.zeros(bands) if centre is None else centre]
        self._arrays = (
            (columns - self.window.start).astype(np.int32),
            np.array(runs, np.int32),
            np.array(levels, np.float32),
            _gains(recipe, columns, block),
            np.column_stack([np.cumsum(counts) - counts, counts, partners]).astype(np.int32),
            places,
            weights,
            shares[is_blended],
            aligned_zeros(max(SPAN // block, 1), bands + 1, block),
            aligned_zeros(bands + 1, block),
        )
        self._rules = cache(partial(validity_rules, recipe))  # masking may change the dtype
        self.nbytes = sum(array.nbytes for array in self._arrays)

    def source(self, stored: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the `Source` for these `rows` of `stored`, which holds the columns `window`."""
        stored = _line_by_line(as_readable(stored))
        return stored, rows.astype(np.int32), self._rules(stored.dtype), *self._arrays


class TileReader:
    """Converts tiles to float32. `columns` has the scene's column for each pixel of a line.

    It is not thread-safe. It uses NumPy if the native engine is not built, or to resample bands.
    """

    def __init__(self, recipe: Recipe, columns: np.ndarray, kernels: Kernels | None = None) -> None:
        self._recipe = recipe
        self._columns = columns
        self._kernels = (
            None if recipe.resampling else kernels or next(iter(available_kernels()), None)
        )
        self.width = len(columns)
        self.window = recipe.support(window_of(columns))
        self.nbytes = 0
        if self._kernels:  # the last block overlaps the one before, to end with the line
            block = self._kernels.block
            starts = np.minimum(np.arange(0, self.width, block), max(self.width - block, 0))
            pixels = np.minimum(starts[:, None] + np.arange(block), self.width - 1)
            self._reader = Reader(recipe, columns[pixels.ravel()], block)
            self.window = self._reader.window
            self.nbytes = self._reader.nbytes

    def read(self, stored: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill the contiguous `out` from these rows, and return which pixels are invalid."""
        if self._kernels is None:
            cols = window_of(self._columns)
            values = np.empty((len(stored), cols.stop - cols.start, out.shape[2]), np.float32)
            pixels = np.ix_(rows, self._columns - cols.start)
            invalid = convert(self._recipe, stored, cols, values)[pixels]
            out[...] = values[pixels]
            return invalid
        invalid = np.empty(out.shape[:2], bool)
        spectra = aligned_zeros(self._kernels.block, out.shape[2])
        self._kernels.run("convert", (*self._reader.source(stored, rows), spectra, out, invalid))
        return invalid


def _line_by_line(stored: np.ndarray) -> np.ndarray:
    """Copy a column-major array, such as MATLAB's, to BIL. Return any other unchanged."""
    rows, cols, bands = stored.shape
    if rows == 1 or abs(stored.strides[0]) > stored.itemsize:
        return stored
    lines = np.empty((bands, rows, cols), stored.dtype).transpose(1, 2, 0)
    for band in range(bands):  # a compact copy first, which is then transposed in the cache
        lines[:, :, band] = stored[:, :, band].copy("K")
    return lines


def _gains(recipe: Recipe, columns: np.ndarray, block: int) -> np.ndarray:
    """Return `[blocks, bands, 2 × block]`, a band's gains and then its offsets."""
    if recipe.gain is None and recipe.offset is None:
        return NO_GAINS
    blocks = len(columns) // block
    if not recipe.scales_by_column:
        columns = columns[:block]
    table = aligned_zeros(len(columns) // block, len(recipe.bands), 2 * block)
    table[:, :, :block] = 1
    for term, half in zip((recipe.gain, recipe.offset), np.split(table, 2, axis=2), strict=True):
        if term is not None:
            half[...] = term[columns.reshape(-1, block)].swapaxes(1, 2)
    return np.broadcast_to(table, (blocks, *table.shape[1:]))


def _repairs(
    recipe: Recipe, columns: np.ndarray, block: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the repairs' bands and weights, and the number of repairs in each block.

    Holes in one block with the same band and the same neighbours share one repair.
    """
    blocks = len(columns) // block
    if recipe.holes is None:
        return (
            np.empty((0, 3), np.int32),
            np.empty((0, 4, block), np.float32),
            np.zeros(blocks, int),
        )
    holes = recipe.repairs(columns)
    sizes = blocks, *[len(recipe.bands)] * 3
    keys = np.ravel_multi_index((holes.pixel // block, *holes[1:4]), sizes)
    keys, repair = np.unique(keys, return_inverse=True)
    owners, *places = np.unravel_index(keys, sizes)
    weights = np.zeros((len(keys), 4, block), np.float32)
    weights[repair, :, holes.pixel % block] = np.insert(holes.weights, 0, 1, axis=1)
    return np.column_stack(places).astype(np.int32), weights, np.bincount(owners, minlength=blocks)
