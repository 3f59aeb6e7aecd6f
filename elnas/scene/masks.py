"""Which pixels of a scene are mapped: those inside an area, or outside clouds."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.scene.base import Grid, Scene
from elnas.scene.labels.raster.id_raster import NoOverlapError
from elnas.scene.labels.raster.nearest import ids_on
from elnas.scene.labels.raster.stripwise import strips
from elnas.scene.labels.sources import open_labels, report_placement
from elnas.scene.labels.vector.drawings import Drawing, is_drawing, read_outlines
from elnas.scene.labels.vector.rasterising import rasterise
from elnas.scene.opening import SceneSource, input_files


def read_mask(
    source: SceneSource, grid: Grid, invert: bool = False, may_miss: bool = False
) -> np.ndarray:
    """Return which pixels of the grid are to be mapped.

    `source` is polygons, or a raster that marks pixels with values above 0. If both the raster and
    the grid are georeferenced, they may differ. `invert` maps the pixels that are not marked.
    With `may_miss`, a georeferenced mask need not mark any pixel, as over one tile of many.
    """
    if is_drawing(source):
        drawing = _outlines(str(source), grid)
        name = drawing.path
        marked = rasterise(drawing, [grid], {}, may_miss=invert or may_miss)[0] > 0
    else:
        with open_labels(source, grid.shape) as raster:
            name = raster.path
            marked = _marked_pixels(raster, grid, may_miss)
    if invert:
        log.info(f"Leaving out the {marked.mean():.1%} of the pixels that {name} marks.")
        return ~marked
    if not marked.any() and not may_miss:
        raise ElnasError(
            f"{name} marks no pixel to map. If it marks clouds, pass ",
            Option("invert_mask", True),
            ".",
        )
    log.info(f"Mapping only the {marked.mean():.1%} of the pixels that {name} marks.")
    return marked


def _outlines(source: str, grid: Grid) -> Drawing:
    """Return the scene's polygons. A batch reads them once, unless they may be a COCO file's."""
    if ".json" in Path(source).name.lower():
        return read_outlines(source, scene=grid.source)
    files = (file.stat() for file in input_files(source))
    version = tuple((status.st_ino, status.st_size, status.st_ctime_ns) for status in files)
    return _shared_outlines(source, version)


@lru_cache(maxsize=1)
def _shared_outlines(source: str, version: object) -> Drawing:
    return read_outlines(source)


def _marked_pixels(raster: Scene, grid: Grid, may_miss: bool) -> np.ndarray:
    try:
        reader = ids_on(raster, grid)
    except NoOverlapError:
        if not may_miss:
            raise
        return np.zeros(grid.shape, bool)
    report_placement(raster.meta, grid)
    return np.concatenate([reader[rows] > 0 for rows in strips(grid.shape)])
