"""Tells the C code how to read stored values: for the engine, and to fill other runtimes' input."""

from functools import lru_cache

import numpy as np

from elnas.runtime.backends.native.library import Kernels, aligned_zeros, available_kernels
from elnas.scene.base import Scene
from elnas.scene.values.conversion import Converter, Recipe, band_runs, fill_window, reflect
from elnas.scene.values.fill import FEWEST_FLAT_BANDS

SPAN = 32  # pixels that are read at once, at least: a cache line of uint16
NO_GAINS = np.empty((0, 1, 1), np.float32)
KEPT_READERS = 32  # for each lane; a row of tiles seldom has more


def is_readable(dtype: np.dtype) -> bool:
    """Return whether the C code reads this type. It takes all real ones but the long double."""
    return dtype.kind in "biuf" and dtype.itemsize <= 8


class Reader:
    """The arrays of a `Source` that stay the same for some columns of a scene, for one thread.

    Args:
        recipe: How stored values become the model's.
        columns: The scene's column for each pixel of a line, a whole number of blocks.
        block: Pixels in a block.
        centre: The spectrum that the engine subtracts.

    Attributes:
        window: The scene's columns that `source` is to be given.
    """

    def __init__(
        self, recipe: Recipe, columns: np.ndarray, block: int, centre: np.ndarray | None = None
    ) -> None:
        bands = len(recipe.bands)
        self.window = slice(int(columns.min()), int(columns.max()) + 1)
        runs = band_runs(np.arange(bands), recipe.bands)
        levels = [_rounded_down(recipe.zero_level), recipe.means, np.zeros(bands)]
        if centre is not None:
            levels[2] = centre
        self._arrays = (
            (columns - self.window.start).astype(np.int32),
            np.array([(run.start, run.stop - run.start) for _, run in runs], np.int32),
            np.array(levels, np.float32),
            _gains(recipe, columns, block),
        )
        self._rules = {is_float: _rules(recipe, is_float) for is_float in (False, True)}
        self._pixels = aligned_zeros(max(SPAN // block, 1), bands + 1, block)

    def source(self, stored: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the `Source` for these `rows` of `stored`, which has the columns `window`."""
        rules = self._rules[stored.dtype.kind == "f"]  # a masked scene's integers become floats
        return stored, rows.astype(np.int32), *self._arrays, rules, self._pixels


def read_lines(scene: Scene, top: int, stop: int, cols: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return stored values, and each line's row in them. Beyond the scene, lines are mirrored."""
    if top >= 0 and stop <= scene.grid.rows:
        return scene.read(slice(top, stop), cols), np.arange(stop - top)
    rows = reflect(top, stop, scene.grid.rows)
    first = int(rows.min())
    return scene.read(slice(first, int(rows.max()) + 1), cols), rows - first


class WindowFiller:
    """Does what `fill_window` does, in C wherever it can. One thread uses it at a time."""

    def __init__(self, kernels: Kernels | None = None) -> None:
        self._kernels = kernels or next(iter(available_kernels()), None)
        self._reader = lru_cache(KEPT_READERS)(_window_reader)

    def __call__(
        self, scene: Scene, converter: Converter, top: int, left: int, out: np.ndarray
    ) -> np.ndarray | None:
        """Fill the contiguous `out`. Returns which pixels are invalid, or None where none is."""
        if not (self._kernels and converter.recipe and is_readable(scene.meta.dtype)):
            return fill_window(scene, converter, top, left, out)
        height, width = out.shape[:2]
        reader = self._reader(converter.recipe, left, width, scene.grid.cols, self._kernels.block)
        source = reader.source(*read_lines(scene, top, top + height, reader.window))
        invalid = np.empty((height, width), bool)
        spectra = aligned_zeros(self._kernels.block, out.shape[2])
        self._kernels.run("convert", (*source, spectra, out, invalid))
        return invalid if invalid.any() else None


def _window_reader(recipe: Recipe, left: int, width: int, cols: int, block: int) -> Reader:
    """Return the reader of a window's columns. Its last block ends with the window."""
    starts = np.minimum(np.arange(0, width, block), max(width - block, 0))
    pixels = np.minimum(starts[:, None] + np.arange(block), width - 1)
    return Reader(recipe, reflect(left, left + width, cols)[pixels.ravel()], block)


def _rounded_down(levels: np.ndarray) -> np.ndarray:
    """Return float32 levels that a float32 is at or below exactly where it is for these."""
    with np.errstate(over="ignore"):
        nearest = levels.astype(np.float32)
    return np.where(nearest > levels, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _gains(recipe: Recipe, columns: np.ndarray, block: int) -> np.ndarray:
    """Return `[blocks, bands, 2 × block]`, a band's gains and then its offsets."""
    if recipe.gain is None and recipe.offset is None:
        return NO_GAINS
    blocks = len(columns) // block
    terms = recipe.gain, recipe.offset
    differs_by_column = any(term is not None and term.strides[0] for term in terms)
    if not differs_by_column:
        columns = columns[:block]
    table = aligned_zeros(len(columns) // block, len(recipe.bands), 2 * block)
    table[:, :, :block] = 1
    for term, half in zip(terms, np.split(table, 2, axis=2), strict=True):
        if term is not None:
            half[...] = term[columns.reshape(-1, block)].swapaxes(1, 2)
    return np.broadcast_to(table, (blocks, *table.shape[1:]))


def _rules(recipe: Recipe, is_float: bool) -> np.ndarray:
    """Return the `Rules` for floats or for integers."""
    checks_range = recipe.limits is not None and (is_float or recipe.limits_integers)
    floor, ceiling = recipe.limits or (0, 0)
    nodata = np.nan if recipe.nodata is None else recipe.nodata
    fill = [kind in recipe.fill_kinds for kind in ("zero", "flat", "negative")]
    flat_exists = len(recipe.bands) >= FEWEST_FLAT_BANDS
    with np.errstate(over="ignore"):
        return np.array([checks_range, floor, ceiling, nodata, *fill, flat_exists], "f4")
