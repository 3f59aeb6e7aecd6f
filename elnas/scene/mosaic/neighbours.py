"""Finds which scenes of a batch are tiles of one larger scene.

Tiles have the same bands, lie on one pixel lattice, and are within a model's radius of each other.
A scene that covers the same ground as another with other values is another capture, and no tile.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import shapely

from elnas.errors import ElnasError
from elnas.scene.base import Grid, Metadata, Scene
from elnas.scene.mosaic.alignment import aligned_corner
from elnas.scene.mosaic.boxes import Box
from elnas.scene.mosaic.padding import Neighbourhood
from elnas.scene.options import ReadOptions
from elnas.scene.values.recipe import missing

PROBE_SIDE = 8  # of the window in which two overlapping scenes are compared

Links = dict[Path, dict[Path, Box]]  # each scene's neighbours, counted from its first pixel


def find_neighbourhoods(
    metas: Mapping[Path, Metadata], radius: int, agree: Callable[[Path, Path, Box], bool]
) -> dict[Path, Neighbourhood]:
    """Return the neighbourhood of each scene that has one, row by row for each whole scene.

    `agree` says whether a scene holds the same values as another, which lies at the box.
    """
    places = {path: (meta.grid.transform, meta.grid.shape) for path, meta in metas.items()}
    copies = Counter(places.values())
    single = {path: metas[path] for path, place in places.items() if copies[place] == 1}
    links = _links(single, radius)
    own = {path: Box.at((0, 0), metas[path].grid.shape) for path in links}
    captures = set()
    for path, neighbours in links.items():
        other, box = max(neighbours.items(), key=lambda item: (item[1] & own[path]).pixels)
        if (box & own[path]).pixels and not agree(path, other, box):
            captures |= {path, other}
    links = {
        path: {other: box for other, box in neighbours.items() if other not in captures}
        for path, neighbours in links.items()
        if path not in captures
    }
    found = {}
    for boxes in _whole_scenes(links, own):
        whole = Box.around(list(boxes.values()))
        for path in sorted(boxes, key=boxes.__getitem__):
            frame = (boxes[path].grown(radius) & whole).relative_to(boxes[path])
            if frame != own[path]:
                found[path] = Neighbourhood(frame, links[path])
    return found


def hold_same_values(scene: Scene, other: Scene, place: Box, read: ReadOptions) -> bool:
    """Compare two scenes in the middle of their overlap. `place` is the other's in the first."""
    shared = place & Box.at((0, 0), scene.grid.shape)
    middle = (shared.top + shared.bottom) // 2, (shared.left + shared.right) // 2
    probe = Box.at(middle, (0, 0)).grown(PROBE_SIDE // 2) & shared
    try:
        own = scene.read(*probe.slices)
        theirs = other.read(*probe.relative_to(place).slices)
    except ElnasError:  # mapping the damaged one reports it
        return False
    is_missing = missing(own, scene.meta, read) | missing(theirs, other.meta, read)
    return bool(((own == theirs) | is_missing).all())


def any_overlap(grids: Sequence[Grid | None]) -> bool:
    """Return whether the bounding boxes of two georeferenced grids overlap."""
    boxes = [_bounds(grid, -0.25) for grid in grids if grid and grid.transform]
    tree = shapely.STRtree(boxes)
    return any(len(tree.query(box)) > 1 for box in boxes)


def _links(metas: Mapping[Path, Metadata], radius: int) -> Links:
    """Return the aligned scenes with the same bands that each scene's windows reach."""
    paths = list(metas)
    links: Links = defaultdict(dict)
    if not paths:
        return links
    tree = shapely.STRtree([_bounds(metas[path].grid, 0) for path in paths])
    reaches = [_bounds(metas[path].grid, radius) for path in paths]
    for first, second in sorted(tree.query(reaches).T.tolist()):
        meta, other = metas[paths[first]], metas[paths[second]]
        if first >= second or not _same_bands(meta, other):
            continue
        if (corner := aligned_corner(other.grid, meta.grid)) is None:
            continue
        own = Box.at((0, 0), meta.grid.shape)
        box = Box.at(corner, other.grid.shape)
        if (box & own.grown(radius)).pixels:
            links[paths[first]][paths[second]] = box
            links[paths[second]][paths[first]] = own.relative_to(box)
    return links


def _bounds(grid: Grid, margin: float) -> shapely.Polygon:
    assert grid.transform is not None
    corners = product((-margin, grid.cols + margin), (-margin, grid.rows + margin))
    x, y = zip(*(grid.transform * corner for corner in corners), strict=True)
    return shapely.box(min(x), min(y), max(x), max(y))


def _same_bands(first: Metadata, second: Metadata) -> bool:
    return (
        first.bands == second.bands
        and first.band_names == second.band_names
        and np.array_equal(first.wavelengths, second.wavelengths)  # type: ignore[arg-type]
    )


def _whole_scenes(links: Links, own: Mapping[Path, Box]) -> Iterator[dict[Path, Box]]:
    """Yield each group of connected tiles, with their boxes on one grid."""
    placed: set[Path] = set()
    for start in links:
        if start in placed:
            continue
        boxes = {start: own[start]}
        queue = [start]
        for path in queue:
            top, left = boxes[path][:2]
            for other, box in links[path].items():
                if other not in boxes:
                    boxes[other] = Box.at((top + box.top, left + box.left), box.shape)
                    queue.append(other)
        placed.update(boxes)
        yield boxes
