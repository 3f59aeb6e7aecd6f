"""Refuses a grey mask whose edges were smoothed, in which each grey level would be a class."""

from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.labels.raster.stripwise import count_ids, strips

MIN_GREY_LEVEL = 100  # a mask whose ids stay below this holds ids, not grey levels
SAMPLED_PIXELS = 20_000  # of each strip
MIN_SLOPE_SHARE = 0.9  # of a level's pixels must lie on a slope for it to count as smoothing


def refuse_soft_edges(path: Path, ids: np.ndarray) -> None:
    """Refuse ids of which most are rare, and occur only between a lower one and a higher one."""
    if ids.max() < MIN_GREY_LEVEL or min(ids.shape) < 3:
        return
    counts = count_ids(ids)
    between = sorted(counts.keys() - {0})[:-1]
    if len(between) < 2:
        return
    parts = [_slopes(ids[rows], between) for rows in strips(ids.shape)]
    levels, is_on_slope = map(np.concatenate, zip(*parts, strict=True))
    greys = [
        level
        for level in np.unique(levels)
        if is_on_slope[levels == level].mean() >= MIN_SLOPE_SHARE
    ]
    sizes = [counts[level] for level in greys]
    if len(greys) > len(between) / 2 and np.median(sizes) < counts[ids.max()] / 2:
        raise ElnasError(
            f"{path} has {len(greys)} grey levels that lie only along edges, so it has smoothed "
            "edges, which are not classes. Save the mask without smoothing, or threshold it."
        )


def _slopes(ids: np.ndarray, levels: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return some pixels of these levels, and which have a lower and a higher id close by."""
    places = np.argwhere(np.isin(ids, levels))
    rows, cols = places[:: len(places) // SAMPLED_PIXELS + 1].T
    own = ids[rows, cols]
    steps = np.arange(-2, 3)
    around = ids[
        (rows[:, None, None] + steps[:, None]).clip(0, ids.shape[0] - 1),
        (cols[:, None, None] + steps).clip(0, ids.shape[1] - 1),
    ]
    return own, (around.min((1, 2)) < own) & (own < around.max((1, 2)))
