"""From a scene and its model to a file of patches to label next."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.evaluate.proposals.candidates import Squares, find_candidates
from elnas.evaluate.proposals.selection import choose_patches
from elnas.pipeline.areas import SeedOptions, check_count
from elnas.pipeline.output.claims import claim_outputs
from elnas.progress import log, track
from elnas.records import Frozen
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.card import PROBABILITIES
from elnas.scene.base import Scene
from elnas.scene.labels.labelled import labelled_pixels
from elnas.scene.labels.reading import label_files
from elnas.scene.labels.vector.blank_files import Mark, check_suffix, write_squares
from elnas.scene.masks import read_mask
from elnas.scene.opening import SceneSource, input_files, open_scene
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.regions import regions
from elnas.scene.schema import ClassInfo
from elnas.scene.tables import is_list
from elnas.scene.values.conversion import fill_window
from elnas.scene.values.recipe import Recipe

PATCHES_PER_CLASS = 3
FEWEST_PATCHES = 10  # by default
MOST_PATCHES = 300
REGION_LINES = 256

Reason = Literal["novel", "edge", "uncertain"]


class PatchOptions(SeedOptions):
    """What the proposed patches are like."""

    model_config = ConfigDict(title="Patches for training")

    patch_size: int = Field(3, ge=1, le=64, description="A patch's side, in pixels.")


class ProposalInputs(NamedTuple):
    """A scene, with what says where patches may lie in it."""

    scene: SceneSource
    read: ReadOptions = ReadOptions()
    labels: SceneSource | None = None  # no patch lies on these, or on `meaning.more_labels`
    meaning: LabelOptions = LabelOptions()
    mask: SceneSource | None = None  # patches lie only where it marks
    invert_mask: bool = False

    def files(self) -> list[Path]:
        """Return every file that reading these may touch."""
        named = (self.scene, self.mask, *self.read.references, *self.meaning.files)
        files = [file for item in named if item is not None for file in input_files(item)]
        return files if self.labels is None else [*files, *label_files(self.labels)]


class Patch(Frozen):
    """A proposed square, by its first row and column."""

    id: int
    row: int
    col: int
    reason: Reason


class Proposals(Frozen):
    """The patches that were written, the most useful first, and the classes to fill in."""

    path: Path
    patch_size: int
    patches: tuple[Patch, ...]
    classes: tuple[ClassInfo, ...]


def propose_patches(
    backend: Backend,
    ground: ProposalInputs,
    output: Path | str,
    count: int | None = None,
    options: PatchOptions | None = None,
    overwrite: bool = False,
) -> Proposals:
    """Write squares whose labels would teach the model most, with an empty class field.

    Args:
        backend: The loaded model, which must give probabilities.
        ground: The scene, the labels that it has, and any mask.
        output: A GeoPackage or GeoJSON file.
        count: How many patches; by default three for each class, and at least ten.
        options: Their size, and the seed.
        overwrite: Replace an existing output.
    """
    options = options or PatchOptions()
    output = Path(output)
    classes = backend.card.classes
    if count is None:
        count = min(max(PATCHES_PER_CLASS * len(classes), FEWEST_PATCHES), MOST_PATCHES)
    check_count(count, MOST_PATCHES, "patches")
    check_suffix(output, of_points=False)
    if isinstance(ground.scene, Path | str) and is_list(ground.scene):
        raise ElnasError(f"{ground.scene} is a list, and patches lie in one scene. Give that one.")
    with (
        claim_outputs([output], ground.files(), overwrite),
        open_scene(ground.scene, ground.read, bands=backend.card.bands.counts) as scene,
        Mapper(backend) as mapper,
    ):
        squares = _choose(mapper, scene, ground, count, options)
        reasons = _reasons(squares)
        side = options.patch_size
        fields = {"reason": reasons}
        write_squares(output, scene.grid, squares.corners, side, Mark("training"), fields)
    if len(squares) < count:
        log.warning(f"There is room for only {len(squares)} patches that do not touch.")
    patches = [
        Patch(id=number, row=row, col=col, reason=reason)
        for number, ((row, col), reason) in enumerate(zip(squares.corners, reasons, strict=True), 1)
    ]
    return Proposals(path=output, patch_size=side, patches=tuple(patches), classes=classes)


def _choose(
    mapper: Mapper,
    scene: Scene,
    ground: ProposalInputs,
    count: int,
    options: PatchOptions,
) -> Squares:
    side = options.patch_size
    if side > min(scene.grid.shape):
        raise ElnasError(
            f"{scene.path} has the shape {scene.grid.shape}, too small for patches of {side} "
            "pixels a side. Lower --patch-size."
        )
    binding = mapper.bind(scene.meta, ground.read)
    binding.check_scene(scene)
    labelled = None
    if ground.labels is not None or ground.meaning.more_labels:
        labelled = labelled_pixels(ground.labels, scene.grid, ground.meaning)
    else:
        log.info("If this scene has labels, give them with --labels, and no patch will cover them.")
    wanted = None if ground.mask is None else read_mask(ground.mask, scene.grid, ground.invert_mask)
    with closing(mapper.strips(scene, binding, ("novelty", PROBABILITIES), wanted)) as strips:
        tracked = track(strips, f"Mapping {scene.path.name}", scene.grid.rows, lambda s: len(s.ids))
        layers = ((strip.scores[PROBABILITIES], strip.scores["novelty"]) for strip in tracked)
        candidates = find_candidates(layers, side, labelled, np.random.default_rng(options.seed))
    if candidates is None:
        advice = "Lower --patch-size, or give another scene."
        if ground.meaning.background == 0:
            advice = "With --background 0 every pixel of a raster has a label, so leave that out."
        raise ElnasError(
            f"{scene.path} has no square of {side}×{side} pixels with data and without labels. "
            f"{advice}"
        )
    read_spectra = partial(_mean_spectra, scene, binding.recipe, side)
    return choose_patches(candidates, count, side, read_spectra)


def _mean_spectra(scene: Scene, recipe: Recipe, side: int, corners: np.ndarray) -> np.ndarray:
    """Return the mean spectrum of each square, reading the scene in the order of its storage."""
    spectra = np.empty((len(corners), len(recipe.model_means)))
    window = np.empty((side, side, len(recipe.model_means)), np.float32)
    for region in regions(scene, side - 1, REGION_LINES):
        for index in _within(corners, region.rows, region.cols):
            top, left = corners[index].tolist()
            fill_window(region.source, recipe, top, left, window)
            spectra[index] = window.mean((0, 1))
    return spectra


def _within(corners: np.ndarray, rows: slice, cols: slice) -> Iterable[int]:
    is_within = (corners >= (rows.start, cols.start)) & (corners < (rows.stop, cols.stop))
    return np.flatnonzero(is_within.all(1))


def _reasons(squares: Squares) -> list[Reason]:
    reasons = np.select([squares.is_novel, squares.is_edge], ["novel", "edge"], "uncertain")
    return reasons.tolist()
