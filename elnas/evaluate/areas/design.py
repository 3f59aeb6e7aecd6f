"""Allocates a sample to the strata, and draws it."""

from collections.abc import Mapping

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.areas.strata import Strata, Stratum
from elnas.progress import track
from elnas.scene.labels.raster.stripwise import class_index, strips
from elnas.scene.sampling.samples import rank_in_group

MIN_POINTS = 2  # per stratum, to estimate a variance
DEFAULT_FLOOR = 50  # points per rare class; the low end of what Olofsson et al. advise


def allocate(sizes: Mapping[int, Stratum], count: int, floor: int | None = None) -> dict[int, int]:
    """Return each stratum's number of points: in proportion to its area, but at least `floor`.

    No stratum gets more points than it has pixels. The default floor is 50, or less where the
    floors would take over half of the sample.
    """
    pixels = np.array([stratum.pixels for stratum in sizes.values()])
    areas = np.array([stratum.area for stratum in sizes.values()])
    if floor is None:
        floor = max(min(DEFAULT_FLOOR, count // (2 * len(sizes))), MIN_POINTS)
    points = np.minimum(pixels, floor)
    if points.sum() > count:
        raise ElnasError(
            f"{count:,} points are too few to give {floor} to each of the map's {len(sizes)} "
            f"classes. Ask for at least {points.sum():,}."
        )
    if count > pixels.sum():
        raise ElnasError(f"The map has only {pixels.sum():,} pixels with data. Ask for fewer.")
    for _ in range(count - points.sum()):  # Sainte-Laguë's rule, as for seats in a parliament
        claims = np.where(points < pixels, areas / (points + 0.5), -1)
        points[claims.argmax()] += 1
    return dict(zip(sizes, points.tolist(), strict=True))


def draw(strata: Strata, points: Mapping[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return the rows and columns of `points[id]` distinct pixels per stratum, in random order.

    This is weighted reservoir sampling: each pixel gets an exponential key with its area as the
    rate, and only the smallest keys of each stratum are kept in memory.
    """
    ids = np.array(sorted(points))
    wanted = np.array([points[key] for key in ids.tolist()])
    thresholds = np.append(np.full(len(ids), np.inf), -np.inf)  # the last is for nodata
    keys = np.empty(0)
    owners = np.empty(0, int)
    pixels = np.empty(0, int)
    for rows in track(list(strips(strata.grid.shape)), "Drawing the sample"):
        index = class_index(strata[rows], ids).ravel()
        new_keys = rng.standard_exponential(len(index)) / strata.pixel_areas[rows].ravel()
        early = np.flatnonzero(new_keys < thresholds[index])
        keys = np.concatenate([keys, new_keys[early]])
        owners = np.concatenate([owners, index[early]])
        pixels = np.concatenate([pixels, early + rows.start * strata.grid.cols])

        order = np.lexsort((keys, owners))
        in_order = owners[order]
        ranks = rank_in_group(in_order)
        last = order[ranks == wanted[in_order] - 1]
        thresholds[owners[last]] = keys[last]
        kept = order[ranks < wanted[in_order]]
        keys, owners, pixels = keys[kept], owners[kept], pixels[kept]
    return np.column_stack(np.divmod(rng.permutation(pixels), strata.grid.cols))
