"""Turns a recipe into the tables of `kernels/recipe.cuh`, on the device."""

from contextlib import ExitStack
from functools import cache

import numpy as np

from elnas.runtime.backends.cuda import structs
from elnas.runtime.backends.cuda.driver import WARP, Cuda, round_up
from elnas.runtime.backends.cuda.weight_layout import STEP
from elnas.runtime.backends.stored import validity_rules, window_of, zero_levels
from elnas.scene.values.conversion import index_runs
from elnas.scene.values.recipe import Recipe

BAND = np.dtype(
    [("stored_index", "i2"), ("used_index", "i2"), ("zero", "f4"), ("gain", "f4"), ("offset", "f4")]
)
REPAIR = np.dtype(
    [("step", "i4"), ("slot", "i4"), ("before", "i4"), ("after", "i4"), ("weights", "f4", 3)]
)
NO_TABLE = np.empty(0, np.int32)


class RecipeTables:
    """A recipe for some columns of a scene, in device memory that `stack` frees.

    `columns` has the scene's column for each pixel of a line, and `centre` is subtracted from
    every pixel.

    Attributes:
        window: The scene's columns that the kernels need.
        aligned_column: The column of that window to align in memory, for wide loads.
        warps: The number of warps along a line.
    """

    def __init__(
        self, cuda: Cuda, stack: ExitStack, recipe: Recipe, columns: np.ndarray, centre: np.ndarray
    ) -> None:
        columns = np.append(columns, np.full(-len(columns) % WARP, columns[-1]))
        before, after, share = recipe.sides(columns)
        readings = 1 + (before != after).reshape(-1, WARP).any(1)
        columns, shares = before, 1 - share
        if readings.max() > 1:
            columns = np.concatenate([before, after])
            shares = np.concatenate([1 - share, share])
        count = len(recipe.bands)
        bands = np.minimum(np.arange(round_up(count, STEP)), count - 1)
        self.window = window_of(columns)
        middle = len(readings) // 2 * WARP
        self.aligned_column = int(columns[middle]) - self.window.start
        self.warps = len(readings)
        self.used_bands = count
        self.band_runs = index_runs(recipe.bands)
        tables = (
            _bands(recipe, bands, centre),
            (columns - self.window.start).astype(np.int32),
            readings.astype(np.int32),
            _scales(recipe, columns, shares, bands, centre),
            *_repairs(recipe, columns, shares, bands, centre),
        )
        self.nbytes = sum(table.nbytes for table in tables)
        self._fields = *cuda.upload(stack, *tables), len(bands) // STEP, self.warps
        self._rules = cache(lambda dtype: tuple(validity_rules(recipe, dtype).tolist()))

    def argument(self, dtype: np.dtype) -> structs.Recipe:
        """Return the kernels' `Recipe` for stored values of this type."""
        return structs.Recipe(*self._fields, self._rules(dtype))


def _bands(recipe: Recipe, bands: np.ndarray, centre: np.ndarray) -> np.ndarray:
    gain, offset = recipe.scale(np.array(0), bands)
    table = np.empty(len(bands), BAND)
    table["stored_index"] = recipe.bands[bands]
    table["used_index"] = bands
    table["zero"] = zero_levels(recipe)[bands]
    table["gain"] = gain
    table["offset"] = offset - centre[bands]
    return table


def _scales(
    recipe: Recipe, columns: np.ndarray, shares: np.ndarray, bands: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Return `[warps, bands, quads, gain or offset, pixel]`, if scales vary by column."""
    if not recipe.scales_by_column and recipe.dead_columns is None:
        return NO_TABLE
    gain, offset = recipe.scale(columns[:, None], bands)
    terms = np.stack([gain, offset - centre[bands]]) * shares[:, None]
    return terms.reshape(2, -1, WARP // 4, 4, len(bands)).transpose(1, 4, 2, 0, 3).astype("f4")


def _repairs(
    recipe: Recipe, columns: np.ndarray, shares: np.ndarray, bands: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the start of each thread's list of holes, and the lists."""
    if recipe.holes is None:
        return NO_TABLE, NO_TABLE
    holes = recipe.repairs(columns)
    copies = np.bincount(bands)[holes.band]  # the last band also fills its step
    pixel, band, before, after, weights = (field.repeat(copies, 0) for field in holes)
    weights[:, 2] -= centre[band]
    place = band + np.arange(len(band)) - (np.cumsum(copies) - copies).repeat(copies)
    entries = np.empty(len(band), REPAIR)
    entries["step"] = place // STEP
    entries["slot"] = 4 * (pixel % 4) + place % 4
    entries["before"] = before
    entries["after"] = after
    entries["weights"] = weights * shares[pixel, None]

    thread = pixel // 4 * 4 + place % STEP // 4
    lengths = np.bincount(thread, minlength=len(columns)) + 1  # plus the end marker
    lists = np.zeros(lengths.sum(), REPAIR)
    lists["step"] = -1
    order = np.lexsort((place, thread))
    lists[np.arange(len(order)) + thread[order]] = entries[order]
    return (np.cumsum(lengths) - lengths).astype(np.int32), lists
