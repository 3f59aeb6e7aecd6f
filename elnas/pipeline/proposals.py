"""Writes a file of patches to label next, from a scene and its model."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ConfigDict, Field

from elnas.errors import ElnasError, Option
from elnas.evaluate.proposals.candidates import Reason, Squares, find_candidates
from elnas.evaluate.proposals.selection import choose_patches
from elnas.pipeline.areas import SeedOptions, check_count
from elnas.pipeline.mapping import MaskOptions, SceneMap, open_map
from elnas.pipeline.output.claims import claim_outputs, files_of
from elnas.progress import log
from elnas.records import Frozen
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.card import PROBABILITIES
from elnas.scene.base import Scene
from elnas.scene.labels.labelled import labelled_pixels
from elnas.scene.labels.reading import label_files
from elnas.scene.labels.vector.blank_files import Mark, check_suffix, write_squares
from elnas.scene.opening import SceneSource
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.regions import regions
from elnas.scene.schema import ClassInfo
from elnas.scene.tables import is_list
from elnas.scene.values.conversion import fill_window
from elnas.scene.values.recipe import Recipe

PATCHES_PER_CLASS = 3
MIN_PATCHES = 10  # by default
MAX_PATCHES = 300
REGION_LINES = 256
LAYERS = (PROBABILITIES, "novelty")


class PatchOptions(SeedOptions):
    """How patches are proposed."""

    model_config = ConfigDict(title="Patches for training")

    patch_size: int = Field(3, ge=1, le=64, description="A patch's side, in pixels.")


class ProposalInputs(NamedTuple):
    """A scene, with the labels and the mask that limit where patches may be."""

    scene: SceneSource
    read: ReadOptions = ReadOptions()
    labels: SceneSource | None = None  # no patch lies on these, or on `meaning.more_labels`
    meaning: LabelOptions = LabelOptions()
    masking: MaskOptions = MaskOptions()

    def files(self) -> list[Path]:
        """Return every file that reading these may touch."""
        files = files_of(self.scene, self.masking.mask, *self.read.references, *self.meaning.files)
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
    inputs: ProposalInputs,
    output: Path | str,
    count: int | None = None,
    options: PatchOptions | None = None,
    overwrite: bool = False,
) -> Proposals:
    """Write squares whose labels would teach the model most, with an empty class field.

    Args:
        backend: The loaded model, which must give probabilities.
        inputs: The scene, the labels that it has, and any mask.
        output: A GeoPackage or GeoJSON file.
        count: How many patches; by default three for each class, and at least ten.
        options: Their size, and the seed.
        overwrite: Replace an existing output.
    """
    options = options or PatchOptions()
    output = Path(output)
    classes = backend.card.classes
    if count is None:
        count = min(max(PATCHES_PER_CLASS * len(classes), MIN_PATCHES), MAX_PATCHES)
    check_count(count, MAX_PATCHES, "patches")
    check_suffix(output, of_points=False)
    if isinstance(inputs.scene, Path | str) and is_list(inputs.scene):
        raise ElnasError(f"{inputs.scene} is a list, and patches lie in one scene. Give that one.")
    with (
        claim_outputs([output], inputs.files(), overwrite),
        Mapper(backend) as mapper,
        open_map(mapper, inputs.scene, inputs.read, LAYERS, inputs.masking) as mapped,
    ):
        squares = _choose(mapped, inputs, count, options)
        reasons = squares.reasons
        side = options.patch_size
        fields = {"reason": reasons}
        write_squares(output, mapped.scene.grid, squares.corners, side, Mark("training"), fields)
    if len(squares) < count:
        log.warning(f"There is room for only {len(squares)} patches that do not touch.")
    patches = [
        Patch(id=number, row=row, col=col, reason=reason)
        for number, ((row, col), reason) in enumerate(zip(squares.corners, reasons, strict=True), 1)
    ]
    return Proposals(path=output, patch_size=side, patches=tuple(patches), classes=classes)


def _choose(mapped: SceneMap, inputs: ProposalInputs, count: int, options: PatchOptions) -> Squares:
    scene = mapped.scene
    side = options.patch_size
    if side > min(scene.grid.shape):
        raise ElnasError(
            f"{scene.path} has the shape {scene.grid.shape}, too small for patches of {side} "
            "pixels a side. Lower ",
            Option("patch_size"),
            ".",
        )
    labelled = None
    if inputs.labels is not None or inputs.meaning.more_labels:
        labelled = labelled_pixels(inputs.labels, scene.grid, inputs.meaning)
    else:
        log.info("If this scene has labels, pass them too, and no patch will cover them.")
    strips = mapped.with_progress(scene.path.name)
    layers = ((strip.scores[PROBABILITIES], strip.scores["novelty"]) for strip in strips)
    candidates = find_candidates(layers, side, labelled, np.random.default_rng(options.seed))
    if candidates is None:
        advice = "Lower ", Option("patch_size"), ", or give another scene."
        if inputs.meaning.background == 0:
            advice = "With ", Option("background", 0), " every pixel has a label, so leave it out."
        problem = (
            f"{scene.path} has no square of {side}×{side} pixels with data and without labels. "
        )
        raise ElnasError(problem, *advice)
    read_spectra = partial(_mean_spectra, scene, mapped.binding.recipe, side)
    return choose_patches(candidates, count, side, read_spectra)


def _mean_spectra(scene: Scene, recipe: Recipe, side: int, corners: np.ndarray) -> np.ndarray:
    """Return the mean spectrum of each square, reading the scene in the order of its storage."""
    spectra = np.empty((len(corners), len(recipe.model_means)))
    window = np.empty((side, side, len(recipe.model_means)), np.float32)
    for region in regions(scene, side - 1, REGION_LINES):
        rows, cols = region.rows, region.cols
        is_inside = (corners >= (rows.start, cols.start)) & (corners < (rows.stop, cols.stop))
        for index in np.flatnonzero(is_inside.all(1)):
            top, left = corners[index].tolist()
            fill_window(region.source, recipe, top, left, window)
            spectra[index] = window.mean((0, 1))
    return spectra
