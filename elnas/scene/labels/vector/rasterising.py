"""Rasterises a drawing onto the grids of scenes, and reports mismatches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.scene.base import Grid, reading_errors
from elnas.scene.georeferencing import DEGREES, gdal
from elnas.scene.labels.raster.id_raster import UNLABELLED
from elnas.scene.labels.vector.drawings import Drawing
from elnas.scene.labels.vector.features import LEFT_OUT, Geometry

MIN_EXTENT = 1.0  # pixels; features that all lie closer together are in degrees


def rasterise(
    drawing: Drawing, grids: Sequence[Grid], ids: Mapping[str, int], may_miss: bool = False
) -> list[np.ndarray]:
    """Return class ids on each grid: `UNLABELLED` outside all features, `LEFT_OUT` in conflicts.

    `ids` gives each class name's id. Features outside all grids are reported. With `may_miss`, a
    drawing may cover no pixel at all, provided that the grids have a CRS.
    """
    maps = []
    conflicts = []
    is_used = np.zeros(len(drawing.shapes), bool)
    placed = drawing.reprojections
    with gdal(), reading_errors(drawing.path):
        for grid in grids:
            if grid.crs not in placed:
                placed[grid.crs] = _reprojected(drawing, grid)
            labels, is_conflict = _paint(drawing, *placed[grid.crs], grid, ids, is_used)
            maps.append(labels)
            conflicts.append(np.argwhere(is_conflict))
        if not is_used.any() and not (may_miss and all(grid.crs for grid in grids)):
            raise nothing_covered(drawing, grids[0])
    report_assumptions(drawing, grids)
    _report_conflicts(drawing, conflicts)
    if missed := (np.flatnonzero(~is_used) + 1).tolist():
        log.warning(f"{drawing.path}: {len(missed)} features cover no pixel: {missed[:10]}.")
    if blank := sum(bool((part == UNLABELLED).all()) for part in maps):
        log.warning(f"{drawing.path} has no feature in {blank} of its {len(grids)} scenes.")
    return maps


def place(drawing: Drawing, grid: Grid) -> tuple[list[Geometry], Any, np.ndarray, np.ndarray]:
    """Return where a drawing's features lie on a grid.

    That is the geometries in the grid's CRS, the transform from its pixels to their coordinates,
    and the first and the end row and column of a window around each.
    """
    geometries, bounds = _reprojected(drawing, grid)
    transform = _pixel_transform(drawing, bounds, grid)
    return geometries, transform, *_pixel_bounds(bounds, transform, grid)


def locate_points(drawing: Drawing, grid: Grid) -> np.ndarray:
    """Return the row and column of each of a drawing's points, or -1 for one beyond the grid."""
    with gdal(), reading_errors(drawing.path):
        bounds = _reprojected(drawing, grid)[1]
        cols, rows = ~_pixel_transform(drawing, bounds, grid) * (bounds[:, 0], bounds[:, 1])
        places = np.floor(np.column_stack([rows, cols]))
        is_inside = ((places >= 0) & (places < grid.shape)).all(1)
        if not is_inside.any():
            raise nothing_covered(drawing, grid)
    report_assumptions(drawing, [grid])
    return np.where(is_inside[:, None], places, -1).astype(int)


def _paint(
    drawing: Drawing,
    geometries: list[Geometry],
    bounds: np.ndarray,
    grid: Grid,
    ids: Mapping[str, int],
    is_used: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids on one grid and where they conflict. Mark the features seen in `is_used`."""
    from rasterio import Affine, features

    transform = _pixel_transform(drawing, bounds, grid)
    labels = np.full(grid.shape, UNLABELLED, np.int32)
    conflicts = np.zeros(grid.shape, bool)
    first, last = _pixel_bounds(bounds, transform, grid)
    for index in np.flatnonzero((first < last).all(1)):
        rows, cols = map(slice, first[index], last[index])
        window = labels[rows, cols]
        corner = transform * Affine.translation(cols.start, rows.start)
        inside = features.geometry_mask([geometries[index]], window.shape, corner, invert=True)
        is_used[index] |= inside.any()
        value = drawing.shapes[index][1]
        class_id = ids[value] if isinstance(value, str) else value
        if not drawing.is_layered and class_id != LEFT_OUT:
            inside &= window != LEFT_OUT
            conflicts[rows, cols] |= inside & (window >= 0) & (window != class_id)
        window[inside] = class_id
    labels[conflicts] = LEFT_OUT
    return labels, conflicts


def _report_conflicts(drawing: Drawing, conflicts: Sequence[np.ndarray]) -> None:
    if count := sum(map(len, conflicts)):
        scene = next(number for number, places in enumerate(conflicts) if len(places))
        row, col = conflicts[scene][0]
        of_scene = f" of its scene {scene + 1}" if len(conflicts) > 1 else ""
        log.warning(
            f"{drawing.path}: {count:,} pixels lie in features of different classes and stay "
            f"unlabelled; the first is at row {row}, column {col}{of_scene}."
        )


def _bounds(geometries: Sequence[Geometry]) -> np.ndarray:
    """Return each geometry's west, south, east and north."""
    from rasterio import features

    return np.array([features.bounds(geometry) for geometry in geometries])


def _crs_of(drawing: Drawing, bounds: np.ndarray) -> str | None:
    """Return the declared CRS, or else degrees where the coordinates could be those."""
    if drawing.in_pixels:
        return None
    in_degrees = (np.abs(bounds) <= [360, 90, 360, 90]).all()
    return drawing.crs or (DEGREES if in_degrees else None)


def _reprojected(drawing: Drawing, grid: Grid) -> tuple[list[Geometry], np.ndarray]:
    """Return the geometries in the scene's CRS, and their bounds."""
    from rasterio import warp
    from rasterio._err import CPLE_BaseError

    geometries = [geometry for geometry, _ in drawing.shapes]
    bounds = _bounds(geometries)
    source = _crs_of(drawing, bounds)
    if not (source and grid.crs):
        return geometries, bounds
    try:
        geometries = warp.transform_geom(source, grid.crs, geometries)
    except CPLE_BaseError as error:
        raise nothing_covered(drawing, grid) from error
    return geometries, _bounds(geometries)


def _pixel_transform(drawing: Drawing, bounds: np.ndarray, grid: Grid) -> Any:
    """Return the transform from the grid's pixels to the drawing's coordinates."""
    from rasterio import Affine

    if drawing.image_shape not in (None, (0, 0), grid.shape):
        raise ElnasError(
            f"{drawing.path} was drawn on a picture of the shape {drawing.image_shape}, and the "
            f"scene has {grid.shape}. Draw on a picture of the scene's own size and orientation."
        )
    if drawing.in_pixels:
        return Affine.identity()
    if grid.transform is not None:
        return grid.transform
    extent = (bounds[:, 2:].max(0) - bounds[:, :2].min(0)).max()
    is_tiny = extent < MIN_EXTENT and (len(bounds) > 1 or drawing.crs)
    if is_tiny or drawing.crs == DEGREES:
        raise nothing_covered(drawing, grid)
    return Affine.scale(1, -1 if bounds[:, [1, 3]].mean() < 0 else 1)


def _pixel_bounds(bounds: np.ndarray, transform: Any, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the end row and column of a window around each geometry."""
    cols, rows = ~transform * (bounds[:, [0, 0, 2, 2]], bounds[:, [1, 3, 1, 3]])
    corners = np.nan_to_num(np.stack([rows, cols], axis=1))
    first = np.clip(np.floor(corners.min(2)) - 1, 0, grid.shape).astype(int)
    last = np.clip(np.ceil(corners.max(2)) + 1, 0, grid.shape).astype(int)
    return first, last


def report_assumptions(drawing: Drawing, grids: Sequence[Grid]) -> None:
    """Warn if the drawing has a CRS and a grid has none."""
    if drawing.in_pixels or not drawing.crs:
        return
    for has_transform in dict.fromkeys(bool(grid.transform) for grid in grids if not grid.crs):
        assumption = (
            f"The scene has no CRS, so it is taken to have that of {drawing.path}."
            if has_transform
            else f"{drawing.path} has a CRS and the scene is not georeferenced, so its "
            "coordinates are taken as columns and rows."
        )
        log.warning(f"{assumption} Check that they agree.")


def nothing_covered(drawing: Drawing, grid: Grid) -> ElnasError:
    """Return the error for a drawing that misses the grid, with the likely cause."""
    bounds = _bounds([geometry for geometry, _ in drawing.shapes])
    west, south = bounds[:, :2].min(0)
    east, north = bounds[:, 2:].max(0)
    extent = f"x from {west:.8g} to {east:.8g} and y from {south:.8g} to {north:.8g}"
    crs = _crs_of(drawing, bounds)
    fix: tuple[str | Option, ...] = ()
    if drawing.in_pixels:
        cause = f"The scene has {grid.cols} columns and {grid.rows} rows. Is it the right one?"
    elif grid.transform is None:
        cause = (
            f"The scene is not georeferenced, so x must be a column up to {grid.cols} and y minus "
            f"a row up to {grid.rows}. Draw on the scene as it is, or give a rectified one."
        )
    elif grid.crs is None:
        cause = (
            "The scene has no CRS, so they cannot be reprojected. Give it one (gdal_edit -a_srs, "
            "or 'coordinate system string' in an ENVI header), or save them in its coordinates."
        )
    else:
        x, y = grid.transform * (grid.cols / 2, grid.rows / 2)
        cause = (
            f"They are taken to be in {str(crs or grid.crs)[:60]}, and the scene's centre is at "
            f"{x:.8g}, {y:.8g} in {str(grid.crs)[:60]}."
        )
        fix = (" If it is the right scene, give their true CRS with ", Option("label_crs"), ".")
    return ElnasError(
        f"No feature of {drawing.path} covers a pixel of the scene. They have {extent}. {cause}",
        *fix,
    )
