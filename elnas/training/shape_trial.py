"""Decides whether the shape teachers join the spectral ones."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.temperature import fit_inverse_temperature
from elnas.features.window import Window
from elnas.network.blocks import crop
from elnas.network.head import from_votes, pool_centres
from elnas.scene.sampling.pixels import class_weights
from elnas.scene.sampling.spatial_folds import spatial_folds
from elnas.training.collages import Collages, wide_masks
from elnas.training.inputs import TrainingSet
from elnas.training.judging import ShapeTrial, weigh_shape
from elnas.training.options import TrainOptions
from elnas.training.panel import Calibration, Panel
from elnas.training.shape_teachers import COMPONENTS, ShapeTeachers, shape_reach
from elnas.training.teachers import BALANCE

SPECTRA_SUFFICE = 0.1  # a held-out cross-entropy below this leaves too little for shape to gain


def try_shape(
    data: TrainingSet, panel: Panel, window: Window, options: TrainOptions
) -> tuple[ShapeTrial | None, Tensor | None]:
    """Return the shape teachers' trial and, if they pay, their votes for the tiles.

    They compete with the spectral teachers' best window, on each held-out pixel as it is and in a
    collage. There is no trial where spectra suffice.
    """
    held_out = panel.held_out
    reach = shape_reach(data.samples.max_radius)
    if not reach or data.samples.read_tiles is None:
        return None, None
    rng = np.random.default_rng(options.seed)
    pixels = data.tiles.find(data.samples.train.places[panel.held_out_windows])
    covered = np.flatnonzero(pixels >= 0)
    folds = spatial_folds(data.tiles, pixels[covered], reach, rng)
    is_judged = folds.judged_in >= 0
    items = covered[is_judged]
    if len(np.unique(held_out.targets[items])) < 2:
        return None, None

    own = np.tile(np.arange(len(items)), 2)
    radius = max(reach, data.table.radius)
    masks = wide_masks(len(own), 2 * radius + 1, rng)
    masks[: len(items)] = True
    other = rng.permutation(own)
    wide = Collages(own, other, crop(masks, radius - reach))
    narrow = Collages(items[own], items[other], crop(masks, radius - data.table.radius))
    targets = held_out.targets.numpy()[items[own]]
    weights = class_weights(targets, data.label_counts, BALANCE)

    votes, guide = (
        torch.from_numpy(narrow.assemble(part.numpy()))
        for part in (panel.held_out_votes, held_out.guide)
    )
    spectral = F.normalize(pool_centres(votes, guide, window), dim=-1)
    if fit_inverse_temperature(from_votes(spectral).numpy(), targets, weights)[1] < SPECTRA_SUFFICE:
        return None, None

    teachers = ShapeTeachers(data, folds, options)
    squares = torch.from_numpy(wide.assemble(data.tiles.squares(pixels[items], reach)))
    to_votes = {}
    shape = torch.zeros(len(own), data.class_count)
    for name, logits in teachers.logits(squares).items():
        unseen = logits[folds.judged_in[is_judged][own], np.arange(len(own))]
        to_votes[name] = Calibration(data, unseen, targets, weights)
        shape += to_votes[name](unseen)

    trial = weigh_shape(
        spectral,
        F.normalize(shape, dim=-1),
        targets,
        weights,
        folds.blocks[is_judged][own],
        reach=reach,
        few_bands=len(data.samples.bands.used) <= COMPONENTS + 1,
    )
    return trial, teachers.tile_votes(to_votes) if trial.pays else None
