"""Has the teachers label the training windows, mixtures of spectra and the whole training scene."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.window import Window
from elnas.network.genotype import Genotype
from elnas.network.head import pool_votes
from elnas.scene.sampling.pixels import class_weights
from elnas.scene.sampling.samples import Samples
from elnas.scene.sampling.tiles import UNLABELLED
from elnas.training.device import rows
from elnas.training.inputs import TrainingSet, in_chunks
from elnas.training.judging import HeldOut, ShapeTrial, WindowTrial, choose_window
from elnas.training.options import TrainOptions
from elnas.training.panel import Panel
from elnas.training.resuming import ResumeFile
from elnas.training.shape_teachers import FOREST, NETWORK, STRIP_PIXELS
from elnas.training.shape_trial import try_shape
from elnas.training.teachers import BALANCE, FIELD_NETWORKS

MIXTURES = 16_000
SCENE_PIXELS = 60_000
LABEL_DOUBT = 0.02  # the share of a labelled pixel's target that is spread over all classes


@dataclass(frozen=True)
class Teaching:
    """All that a student needs from the teachers. Votes are roots of probabilities."""

    spectral_weights: dict[str, float]  # by name
    trials: list[WindowTrial]
    shape: ShapeTrial | None  # None where the labels allow no such trial
    votes: Tensor  # [pixels, classes], the spectral teachers' for the training set's table
    mixtures: Tensor  # [n, bands], spectra between those of two training pixels
    mixture_votes: Tensor
    scene_pixels: Tensor  # a sample of the tile pixels
    scene_votes: Tensor  # for those, after the window where they have no label
    tile_targets: Tensor  # [pixels, classes], probabilities with the shape teachers' share
    held_out: HeldOut
    held_out_votes: Tensor  # [N, S, S, classes]

    @property
    def uses_shape(self) -> bool:
        return bool(self.shape and self.shape.pays)

    @property
    def weights(self) -> dict[str, float]:
        """The weights of all teachers, by name."""
        if not (self.shape and self.shape.pays):
            return self.spectral_weights
        shape = self.shape.weight
        rest = {name: (1 - shape) * weight for name, weight in self.spectral_weights.items()}
        return {**rest, NETWORK: shape / 2, FOREST: shape / 2}

    @property
    def field_share(self) -> float:
        """The weight of the field networks among the spectral teachers: near 1 for fields."""
        return sum(self.spectral_weights[name] for name in FIELD_NETWORKS)

    def inverse_temperature(self, genotype: Genotype) -> float:
        """Return the factor that calibrates a student."""
        if genotype.reach and self.uses_shape:
            return 1.0  # its targets are labels, and probabilities that are calibrated already
        return self.held_out.fit_temperature(self.held_out_votes, genotype.window)[0]

    def state(self) -> dict[str, Any]:
        """Return the fields as tensors and plain values, which a resume file can hold."""
        return {
            **vars(self),
            "trials": [trial.model_dump() for trial in self.trials],
            "shape": self.shape and self.shape.model_dump(),
            "held_out": list(self.held_out),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Teaching":
        restored = {
            "trials": [WindowTrial(**fields) for fields in state["trials"]],
            "shape": state["shape"] and ShapeTrial(**state["shape"]),
            "held_out": HeldOut(*state["held_out"]),
        }
        return cls(**{**state, **restored})


def teach(data: TrainingSet, options: TrainOptions, resume: ResumeFile) -> Teaching:
    """Return the teaching of this training set, from the resume file if it has been done."""
    if not resume.get("teachers"):
        teaching = _teach(data, options)
        if data.samples.all_bands:
            teaching = _with_votes_of_all_bands(teaching, data.samples.all_bands, data, options)
        resume.put("teachers", teaching.state, is_last=True)
    return Teaching.from_state(resume.get("teachers"))


def _with_votes_of_all_bands(
    own: Teaching, all_bands: Samples, data: TrainingSet, options: TrainOptions
) -> Teaching:
    """Return the teaching of a few chosen bands, with the votes of teachers that read all bands.

    Those label the unlabelled pixels better. The window and the temperature still follow the
    teachers of the chosen bands, since the student sees no more than they do.
    """
    full_data = TrainingSet(all_bands, data.normalise)
    full = _teach(full_data, options)  # one seed, so the same mixtures
    tile_targets = own.tile_targets
    if full.uses_shape == own.uses_shape:
        has_all_bands = torch.from_numpy(full_data.tiles.valid)[:, None]
        tile_targets = torch.where(has_all_bands, full.tile_targets, own.tile_targets)
    return replace(
        own,
        votes=full.votes,
        mixture_votes=full.mixture_votes,
        scene_pixels=full.scene_pixels,
        scene_votes=full.scene_votes,
        tile_targets=tile_targets,
    )


def _teach(data: TrainingSet, options: TrainOptions) -> Teaching:
    rng = np.random.default_rng(options.seed)
    panel = Panel(data, options)
    trials = panel.held_out.try_windows(panel.held_out_votes, rng)
    window = choose_window(trials, data.table.radius).window
    mixtures = _mix_spectra(data, rng)

    tiles = data.tiles
    is_labelled = tiles.labels != UNLABELLED
    labels = torch.eye(data.class_count)[tiles.labels[is_labelled].astype(np.int64)]
    votes = torch.zeros(len(tiles), data.class_count)
    votes[is_labelled] = labels
    votes[tiles.valid & ~is_labelled] = panel.votes(tiles.spectra, tiles.valid & ~is_labelled)
    votes = _pool_tiles(data, votes, window)

    # A student of single pixels generalises better from the teachers than from noisy labels.
    sample = rng.permutation(np.flatnonzero(tiles.valid))[:SCENE_PIXELS]
    scene_votes = votes[sample]
    scene_votes[is_labelled[sample]] = panel.votes(tiles.spectra, sample[is_labelled[sample]])

    shape, shape_votes = try_shape(data, panel, window, options)
    targets = votes.square()
    if shape and shape_votes is not None:
        joint = votes.lerp(shape_votes, shape.weight) ** (2 * shape.inverse_temperature)
        targets = F.normalize(joint, p=1, dim=-1)
    targets[is_labelled] = (1 - LABEL_DOUBT) * labels + LABEL_DOUBT / data.class_count
    targets[~tiles.valid] = 0

    return Teaching(
        spectral_weights=panel.weights,
        trials=trials,
        shape=shape,
        votes=panel.votes(data.table.spectra),
        mixtures=torch.from_numpy(mixtures),
        mixture_votes=panel.votes(mixtures),
        scene_pixels=torch.from_numpy(sample),
        scene_votes=scene_votes,
        tile_targets=targets,
        held_out=panel.held_out,
        held_out_votes=panel.held_out_votes,
    )


def _pool_tiles(data: TrainingSet, votes: Tensor, window: Window) -> Tensor:
    """Return the tile pixels' normalised votes after the window."""
    if not window.radius:
        return votes
    guide = torch.from_numpy(in_chunks(data.guide, data.tiles.spectra))
    parts = []
    for strip in data.tiles.strips(window.radius, STRIP_PIXELS):
        index = torch.from_numpy(strip[None])
        parts.append(pool_votes(rows(votes, index), rows(guide, index), window).flatten(0, 2))
    return F.normalize(torch.cat(parts), dim=-1)


def _mix_spectra(data: TrainingSet, rng: np.random.Generator) -> np.ndarray:
    """Return made-up spectra of two kinds, which show a student what lies between the labels.

    Half are mixtures of two labelled spectra, such as lie along the edges of objects. The others
    are a labelled spectrum plus a part of the difference in shape between two of one class.
    """
    table = data.table
    pixels = table.labelled[np.argsort(table.labels[table.labelled], kind="stable")]
    labels = table.labels[pixels]
    count = min(MIXTURES, len(pixels) ** 2)
    weights = class_weights(labels, data.label_counts, BALANCE)
    first, second = rng.choice(len(pixels), (2, count), p=weights)
    bounds = [np.searchsorted(labels, labels[second], side) for side in ("left", "right")]
    base, other, classmate = table.spectra[pixels[[first, second, rng.integers(*bounds)]]]
    variation = data.without_brightness(classmate) - data.without_brightness(other)
    steps = variation * data.statistics.centring.brightness(base)[:, None]
    steps[::2] = (other - base)[::2]
    return base + rng.random((count, 1), np.float32) * steps
