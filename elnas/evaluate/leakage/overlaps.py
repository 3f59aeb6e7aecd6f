"""Finds where the scenes of a list overlap or are adjacent.

Georeferenced scenes are compared by position, in any CRS. Any two scenes are also linked where they
hold identical spectra, as two crops of one cube do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import coo_matrix

from elnas.evaluate.geometry import any_within, near
from elnas.evaluate.leakage.footprints import box_outline, footprint, intersects, reproject
from elnas.evaluate.leakage.spectrum_hashes import SpectrumHashes, hash_spectra
from elnas.scene.base import Grid, Scene
from elnas.scene.labels.reading import Labels
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions

MAX_HASHED_PIXELS = 5_000_000  # of all scenes; beyond this, a sample is compared
MIN_MATCHES = 3  # identical spectra needed to link two scenes


class HasLabels(Protocol):
    """A scene, how to read it, and its labels."""

    @property
    def scene(self) -> SceneSource: ...
    @property
    def read(self) -> ReadOptions: ...
    @property
    def labels(self) -> Labels: ...


class SceneLabels(NamedTuple):
    """A minimal `HasLabels`."""

    scene: SceneSource
    read: ReadOptions
    labels: Labels


@dataclass(frozen=True)
class Link:
    """Pixels of the scene `target`, with their positions in the scene `source`."""

    source: int
    target: int
    source_places: np.ndarray  # [N, 2]; they may lie outside that scene
    target_places: np.ndarray  # [N, 2]
    source_reach: int  # windows overlap if one centre is this near the place in the source
    target_reach: int  # and the other this near the place in the target
    by_spectra: bool

    def reached(self, mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return the target's pixels whose windows overlap those of the source's `mask`."""
        found = np.zeros(shape, bool)
        hits = any_within(mask, self.source_places, self.source_reach)
        found[tuple(self.target_places[hits].T)] = True
        return near(found, self.target_reach) if self.target_reach and hits.any() else found


@dataclass(frozen=True)
class SceneOverlaps:
    """The links between the scenes of a list, in both directions, for one radius."""

    links: tuple[Link, ...] = ()

    @cached_property
    def links_from(self) -> dict[int, list[Link]]:
        """The links, grouped by source scene."""
        found: dict[int, list[Link]] = {}
        for link in self.links:
            found.setdefault(link.source, []).append(link)
        return found

    def near(self, masks: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each scene's labelled pixels whose windows overlap another scene's masked ones."""
        found = [np.zeros(mask.shape, bool) for mask in masks]
        for link in self.links:
            found[link.target] |= link.reached(masks[link.source], masks[link.target].shape)
        return found

    def align(self, parts: Sequence[np.ndarray], maps: Sequence[np.ndarray]) -> None:
        """Where two scenes share a pixel and its class, copy the first scene's role or fold.

        Otherwise one scene would test what the other trains on, and both would lose the pixel.
        """
        for link in sorted(self.links, key=lambda link: link.target):
            if link.source > link.target:
                continue
            inside = (link.source_places >= 0) & (link.source_places < maps[link.source].shape)
            source = link.source_places[inside.all(1)].T
            target = link.target_places[inside.all(1)].T
            same = maps[link.source][tuple(source)] == maps[link.target][tuple(target)]
            parts[link.target][tuple(target[:, same])] = parts[link.source][tuple(source[:, same])]


def find_overlaps(scenes: Sequence[HasLabels], radius: int) -> SceneOverlaps:
    """Return how the windows around labelled pixels overlap from one scene to another."""
    if len(scenes) < 2:
        return SceneOverlaps()
    return SceneOverlaps((*_links_by_place(scenes, radius), *_links_by_spectra(scenes, radius)))


def open_labelled(item: HasLabels) -> Scene:
    """Open the scene, using the labels' grid to infer its axis order."""
    return open_scene(item.scene, item.read, grid=item.labels.grid.shape)


def _links_by_place(scenes: Sequence[HasLabels], radius: int) -> Iterator[Link]:
    boxes = [footprint(item.labels.grid, item.labels.ids >= 0, radius + 1) for item in scenes]
    placed = [number for number, box in enumerate(boxes) if box]
    corners = np.array([boxes[number] for number in placed])
    for source, box in zip(placed, corners, strict=True):
        for target in np.setdiff1d(np.compress(intersects(corners, box), placed), source).tolist():
            found = _places_near(scenes[source].labels.grid, scenes[target].labels, radius)
            if found:
                yield Link(source, target, *found, target_reach=0, by_spectra=False)


def _places_near(
    grid: Grid, labels: Labels, radius: int
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """Return the labelled pixels near `grid`: their places on it, their own places, and the reach.

    The reach is 2r where both have pixels of one size.
    """
    centre = np.array(labels.grid.shape) // 2
    steps = reproject(centre + np.array([[0, 0], [1, 0], [0, 1]]), labels.grid, grid)
    pixel_size = np.linalg.norm(steps[1:] - steps[0], axis=1).max()
    if not np.isfinite(pixel_size):
        return None
    reach = int((radius + 0.5) * (1 + pixel_size) - 0.5)
    outline = box_outline(-reach - 1, -reach - 1, grid.rows + reach, grid.cols + reach)
    outline = reproject(outline, grid, labels.grid)
    if not np.isfinite(outline).all():
        return None
    top, left = np.clip(outline.min(0) - 1, 0, labels.grid.shape).astype(int)
    bottom, right = np.clip(outline.max(0) + 2, 0, labels.grid.shape).astype(int)
    own = np.argwhere(labels.ids[top:bottom, left:right] >= 0) + np.array([top, left])
    if not len(own):
        return None
    there = np.floor(reproject(own, labels.grid, grid) + 0.5)
    is_near = ((there >= -reach) & (there < np.add(grid.shape, reach))).all(1)
    if not is_near.any():
        return None
    return there[is_near].astype(np.int32), own[is_near].astype(np.int32), reach


def _links_by_spectra(scenes: Sequence[HasLabels], radius: int) -> Iterator[Link]:
    window = (2 * radius + 1) ** 2
    pixels = sum(
        min(int(np.count_nonzero(item.labels.ids >= 0)) * window, item.labels.ids.size)
        for item in scenes
    )
    found = []
    for item in scenes:
        with open_labelled(item) as scene:
            one_in = pixels // MAX_HASHED_PIXELS + 1
            found.append(hash_spectra(scene, item.labels.ids >= 0, radius, one_in))
    hashes = np.unique(np.concatenate([own.hashes for own in found]), return_inverse=True)[1]
    owners = np.repeat(np.arange(len(found)), [len(own.hashes) for own in found])
    holds = coo_matrix(
        (np.ones(len(owners), bool), (owners, hashes)), (len(found), len(owners) + 1)
    ).tocsr()
    is_shared = np.bincount(holds.indices, minlength=holds.shape[1])[hashes] > 1
    ends = np.cumsum([len(own.hashes) for own in found])[:-1]
    candidates = [
        SpectrumHashes(own.hashes[kept], own.places[kept])
        for own, kept in zip(found, np.split(is_shared, ends), strict=True)
    ]
    for source, target in sorted(np.transpose((holds @ holds.T).nonzero()).tolist()):
        if source == target:
            continue
        source_places, target_places = _matches(candidates[source], candidates[target])
        if len(source_places) >= MIN_MATCHES:
            yield Link(source, target, source_places, target_places, radius, radius, True)


def _matches(first: SpectrumHashes, second: SpectrumHashes) -> tuple[np.ndarray, np.ndarray]:
    """Return the places in each scene of every pair of equal hashes."""
    order = np.argsort(first.hashes)
    starts = np.searchsorted(first.hashes[order], second.hashes, "left")
    counts = np.searchsorted(first.hashes[order], second.hashes, "right") - starts
    in_second = np.repeat(np.arange(len(counts)), counts)
    offsets = np.arange(len(in_second)) - np.repeat(np.cumsum(counts) - counts, counts)
    return first.places[order[starts[in_second] + offsets]], second.places[in_second]
