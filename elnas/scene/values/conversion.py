"""Follows a recipe in NumPy. Training reads its windows here, and it is the engines' reference."""

from collections.abc import Sequence

import numpy as np

from elnas.scene.base import Scene
from elnas.scene.values.fill import find_fill
from elnas.scene.values.recipe import Recipe

GATHER_BYTES = 128 << 10


def convert(recipe: Recipe, stored: np.ndarray, cols: slice, out: np.ndarray) -> np.ndarray:
    """Fill `out` with the columns `cols`, from the stored values of `recipe.support(cols)`.

    Returns which pixels are invalid.
    """
    wide = recipe.support(cols)
    is_direct = recipe.dead_columns is None and recipe.resampling is None
    values = out if is_direct else np.empty((*stored.shape[:2], len(recipe.bands)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        invalid = _convert_each_pixel(recipe, stored, wide, values)
    values[invalid] = recipe.means
    if recipe.dead_columns:
        before, after, share = recipe.dead_columns.at(cols)
        left = values[:, before - wide.start]
        values = left + share[:, None] * (values[:, after - wide.start] - left)
        invalid = invalid[:, before - wide.start] | invalid[:, after - wide.start]
    if recipe.resampling:
        values = values @ recipe.resampling.matrix + recipe.resampling.bias
    if not is_direct:
        out[...] = values
        out[invalid] = recipe.model_means
    return invalid


def convert_lines(recipe: Recipe, lines: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return whole `[cols, bands]` lines in the model's units, and which pixels are invalid."""
    cols = len(lines[0])
    values = np.empty((len(lines), cols, len(recipe.model_means)), np.float32)
    return values, convert(recipe, np.array(lines), slice(0, cols), values)


def _convert_each_pixel(
    recipe: Recipe, stored: np.ndarray, cols: slice, values: np.ndarray
) -> np.ndarray:
    """Take the recipe's steps 1 to 4, and return which pixels are invalid."""
    _copy_bands(stored, recipe.bands, values)
    pixel, band, before, after, weights = recipe.repairs(np.arange(cols.start, cols.stop))
    values[:, pixel, band] = stand_ins = values[:, pixel, before]
    invalid = _missing_or_saturated(recipe, values, stored.dtype)
    fill = find_fill(values, recipe.fill_kinds, recipe.zero_level, recipe.least_flat)
    if fill is not None:
        invalid |= fill
    values[:, pixel, band] = (
        weights[:, 0] * stand_ins + weights[:, 1] * values[:, pixel, after] + weights[:, 2]
    )
    if recipe.gain is not None:
        values *= recipe.gain[cols]
    if recipe.offset is not None:
        values += recipe.offset[cols]
    return invalid


def _copy_bands(stored: np.ndarray, bands: np.ndarray, values: np.ndarray) -> None:
    """Copy the used bands. Spread ones go through small compact copies, which stay cached."""
    runs = index_runs(bands)
    is_spread = stored.strides[2] > stored.strides[1]
    step = max(GATHER_BYTES // stored[0].nbytes, 1) if is_spread else len(stored)
    for top in range(0, len(stored), step):
        part = stored[top : top + step].copy("K") if is_spread else stored
        for target, source in runs:
            np.copyto(values[top : top + step, :, target], part[:, :, source], casting="unsafe")


def _missing_or_saturated(recipe: Recipe, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return those pixels. Two reductions clear most windows without a mask."""
    invalid = np.zeros(values.shape[:2], bool)
    if not (recipe.limits and recipe.checks_range(dtype)):
        return invalid
    floor, ceiling = recipe.limits
    low = values.min()
    high = values.max()
    if recipe.nodata is not None and not (recipe.nodata < low or recipe.nodata > high):
        invalid |= (values == recipe.nodata).any(2)
    if not (low > floor and high < ceiling):
        invalid |= ~((values > floor) & (values < ceiling)).all(2)
    return invalid


def reflect(start: int, stop: int, size: int) -> np.ndarray:
    """Return the indices `start` to `stop` on an axis that is mirrored about its end pixels."""
    period = max(2 * size - 2, 1)
    index = np.arange(start, stop) % period
    return np.minimum(index, period - index)


def fill_window(scene: Scene, recipe: Recipe, top: int, left: int, out: np.ndarray) -> np.ndarray:
    """Fill `out` with the window at (top, left), reflected where it leaves the scene.

    The window must hold the pixels that it reflects, as one with a symmetric halo does. Returns
    which of its pixels are invalid.
    """
    height, width = out.shape[:2]
    rows, cols = scene.grid.shape
    down = slice(max(top, 0), min(top + height, rows))
    across = slice(max(left, 0), min(left + width, cols))
    inner = slice(down.start - top, down.stop - top), slice(across.start - left, across.stop - left)
    invalid = np.zeros((height, width), bool)
    invalid[inner] = convert(recipe, scene.read(down, recipe.support(across)), across, out[inner])
    for array in (out, invalid):
        mirror(array[inner[0]].swapaxes(0, 1), left, cols)
        mirror(array, top, rows)
    return invalid


def mirror(array: np.ndarray, start: int, size: int) -> None:
    """Along the first axis, which begins at `start`, copy reflections into what lies outside."""
    if start < 0 or start + len(array) > size:
        sources = reflect(start, start + len(array), size) - start
        for index in np.flatnonzero(sources != np.arange(len(array))):
            array[index] = array[sources[index]]


def index_runs(indices: np.ndarray) -> list[tuple[slice, slice]]:
    """Return each run of consecutive indices: its place in the list, and its values as a slice."""
    starts = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1).tolist()]
    return [
        (slice(start, stop), slice(int(indices[start]), int(indices[stop - 1]) + 1))
        for start, stop in zip(starts, [*starts[1:], len(indices)], strict=True)
    ]
