"""Helpers shared by the C and CUDA converters of stored values."""

import numpy as np

from elnas.scene.values.recipe import Recipe


def as_readable(stored: np.ndarray) -> np.ndarray:
    """Cast long doubles to float32. The engines read every other real type as it is."""
    if stored.itemsize <= 8:
        return stored
    with np.errstate(over="ignore"):
        return stored.astype(np.float32)


def window_of(columns: np.ndarray) -> slice:
    """Return the smallest slice that covers these columns."""
    return slice(int(columns.min()), int(columns.max()) + 1)


def zero_levels(recipe: Recipe) -> np.ndarray:
    """Round the recipe's zero levels down to float32, so that comparisons stay exact."""
    with np.errstate(over="ignore"):
        nearest = recipe.zero_level.astype(np.float32)
    lower = np.nextafter(nearest, np.float32(-np.inf))
    return np.where(nearest > recipe.zero_level, lower, nearest)


def validity_rules(recipe: Recipe, dtype: np.dtype) -> np.ndarray:
    """Return the kernels' `Rules` for values of this type."""
    floor, ceiling = recipe.limits or (0, 0)
    nodata = np.nan if recipe.nodata is None else recipe.nodata
    fill = [kind in recipe.fill_kinds for kind in ("zero", "flat", "negative")]
    with np.errstate(over="ignore"):
        rules = [recipe.checks_range(dtype), floor, ceiling, nodata, *fill, recipe.least_flat]
        return np.array(rules, np.float32)
