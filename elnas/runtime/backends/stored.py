"""What the C and the CUDA converter share: a recipe's rules as float32, and the types they read."""

import numpy as np

from elnas.scene.values.recipe import Recipe


def as_readable(stored: np.ndarray) -> np.ndarray:
    """Return the values in a type that the engines read: any real one but the long double."""
    if stored.itemsize <= 8:
        return stored
    with np.errstate(over="ignore"):
        return stored.astype(np.float32)


def window_of(columns: np.ndarray) -> slice:
    """Return the least run of columns that holds these."""
    return slice(int(columns.min()), int(columns.max()) + 1)


def zero_levels(recipe: Recipe) -> np.ndarray:
    """Return float32 levels that a float32 is at or below exactly where it is for the recipe's."""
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
