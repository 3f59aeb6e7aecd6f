"""Fits and weighs the teachers, and has them label every training pixel and mixtures of them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.temperature import fit_inverse_temperature
from elnas.network.head import to_votes
from elnas.progress import track
from elnas.scene.sampling.held_out import FOLDS, NEVER_HELD_OUT, InnerFolds, inner_folds
from elnas.scene.sampling.pixels import PRIOR, PixelTable, class_weights, draw
from elnas.scene.sampling.samples import Samples, thin
from elnas.training.inputs import TrainingSet
from elnas.training.judging import SHARPEST, HeldOut, WindowTrial
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.teachers import BALANCE, TEACHERS, TEXTURE, Logits, TeacherFactory

NEIGHBOUR_PRIOR = 0.15  # a teacher that assumes something of the neighbours must earn its weight
JUDGED_WINDOWS = 1000
JUDGED_VALUES = 2_000_000  # of one teacher's votes, which bounds those windows at a large radius
TEXTURE_GAIN = 0.2  # the share of the loss, beyond TEXTURE_LOSS, that texture must remove
TEXTURE_LOSS = 0.02
MIXTURES = 8000
CHUNK = 16_384  # pixels that a teacher labels at once


@dataclass(frozen=True)
class Teaching:
    """All that a student needs from the teachers. Votes are roots of probabilities."""

    weights: dict[str, float]  # of the teachers, by name
    trials: list[WindowTrial]
    votes: Tensor  # [pixels, classes], for the training set's table
    mixtures: Tensor  # [n, bands], spectra between those of two training pixels
    mixture_votes: Tensor
    held_out: HeldOut
    held_out_votes: Tensor  # [N, S, S, classes]

    @property
    def neighbour_share(self) -> float:
        """The weight of the teachers that gain from neighbours: near 1 for fields."""
        return sum(weight for name, weight in self.weights.items() if not TEACHERS[name].of_pixels)

    @property
    def uses_texture(self) -> bool:
        return TEXTURE in self.weights

    def state(self) -> dict[str, Any]:
        """Return the fields as tensors and plain values, which a resume file can hold."""
        trials = [trial.model_dump() for trial in self.trials]
        return {**vars(self), "trials": trials, "held_out": list(self.held_out)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Teaching":
        trials = [WindowTrial(**fields) for fields in state["trials"]]
        return cls(**{**state, "trials": trials, "held_out": HeldOut(*state["held_out"])})


class JudgedWindows(NamedTuple):
    """Windows of a table, and the teachers' member that has not seen their labels."""

    table: PixelTable
    windows: np.ndarray
    member: int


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
    full = _teach(TrainingSet(all_bands, data.normalise), options)  # one seed, so the same mixtures
    if full.uses_texture != own.uses_texture:
        return own
    return replace(own, votes=full.votes, mixture_votes=full.mixture_votes)


def _teach(data: TrainingSet, options: TrainOptions) -> Teaching:
    rng = np.random.default_rng(options.seed)
    folds = inner_folds(data.table, data.samples.train.places, rng)
    judged = _judged_windows(data, folds, rng)
    held_out = _held_out(data, judged)
    factory = TeacherFactory(data, folds, options)
    names = [name for name in TEACHERS if name != TEXTURE or data.table.radius]
    teachers = {
        name: _Calibrated(TEACHERS[name].fit(factory), data, judged, held_out)
        for name in track(names, "Training the teachers")
    }

    def panel(members: list[str]) -> tuple[dict[str, float], Tensor, list[WindowTrial]]:
        votes = torch.stack([teachers[name].held_out_votes for name in members])
        beliefs = [1.0 if TEACHERS[name].of_pixels else NEIGHBOUR_PRIOR for name in members]
        priors = torch.tensor(beliefs, dtype=torch.float64) / sum(beliefs)
        weights = held_out.weigh(votes, priors, folds.objects + len(data.samples.val))
        joint = F.normalize(torch.tensordot(torch.from_numpy(weights), votes, 1), dim=-1)
        trials = held_out.try_windows(joint, np.random.default_rng(options.seed))
        return dict(zip(members, weights.tolist(), strict=True)), joint, trials

    weights, held_out_votes, trials = panel([name for name in names if name != TEXTURE])
    if TEXTURE in teachers:
        textured = panel(names)
        bar = (1 - TEXTURE_GAIN) * min(trial.loss for trial in trials) - TEXTURE_LOSS
        if min(trial.loss for trial in textured[2]) < bar:
            weights, held_out_votes, trials = textured

    def votes_of(table: PixelTable) -> Tensor:
        parts = [weight * teachers[name].votes(table) for name, weight in weights.items()]
        return F.normalize(sum(parts[1:], parts[0]), dim=-1)

    count = 0 if TEXTURE in weights else MIXTURES  # a mixture has no neighbours to show a texture
    mixtures = _mix_spectra(data, count, rng)
    mixture_votes = torch.empty(0, data.class_count)
    if count:
        mixture_votes = votes_of(PixelTable.of_spectra(mixtures))
    return Teaching(
        weights=weights,
        trials=trials,
        votes=votes_of(data.table),
        mixtures=torch.from_numpy(mixtures),
        mixture_votes=mixture_votes,
        held_out=held_out,
        held_out_votes=held_out_votes,
    )


class _Calibrated:
    """A teacher with the classes' priors, and the temperature that suits its held-out pixels."""

    def __init__(
        self, logits: Logits, data: TrainingSet, judged: list[JudgedWindows], held_out: HeldOut
    ) -> None:
        self._logits = logits
        self._shift = ((PRIOR - BALANCE) * np.log(data.label_counts)).astype(np.float32)
        parts = []
        for table, chosen, member in judged:
            pixels, index = np.unique(table.windows[chosen], return_inverse=True)
            index = index.reshape(len(chosen), *table.windows.shape[1:])
            parts.append(self._shifted(table, pixels, member)[index])
        unseen = np.concatenate(parts)
        centres = unseen[:, data.table.radius, data.table.radius]
        fitted = fit_inverse_temperature(
            centres, held_out.targets.numpy(), held_out.weights.numpy()
        )
        self._inverse_temperature = min(fitted[0], SHARPEST)
        self.held_out_votes = self._to_votes(unseen)

    def votes(self, table: PixelTable) -> Tensor:
        """Return the votes for all pixels of a table, by the member that saw every label."""
        return self._to_votes(self._shifted(table, np.arange(len(table)), FOLDS))

    def _shifted(self, table: PixelTable, pixels: np.ndarray, member: int) -> np.ndarray:
        chunks = np.split(pixels, range(CHUNK, len(pixels), CHUNK))
        return np.concatenate([self._logits(table, part, member) for part in chunks]) + self._shift

    def _to_votes(self, logits: np.ndarray) -> Tensor:
        return to_votes(self._inverse_temperature * torch.from_numpy(logits).float())


def _judged_windows(
    data: TrainingSet, folds: InnerFolds, rng: np.random.Generator
) -> list[JudgedWindows]:
    """Return a bounded choice of the held-out and the validation windows.

    Where every class has a single pixel and nothing can be held out, those pixels stand in.
    """
    table = data.table
    most = min(JUDGED_WINDOWS, JUDGED_VALUES // (table.windows[0].size * data.class_count))
    held = np.flatnonzero(folds.of_window != NEVER_HELD_OUT)
    held = held[thin(table.targets[held], most, rng)]
    judged = [
        JudgedWindows(table, held[folds.of_window[held] == member], member)
        for member in np.unique(folds.of_window[held])
    ]
    if len(validation := data.samples.val):
        chosen = thin(validation.targets, most, rng)
        judged.append(JudgedWindows(PixelTable.of_windows(validation), chosen, FOLDS))
    return judged or [JudgedWindows(table, np.arange(len(table.windows)), FOLDS)]


def _held_out(data: TrainingSet, judged: list[JudgedWindows]) -> HeldOut:
    guide = [data.guide(table.spectra)[table.windows[chosen]] for table, chosen, _ in judged]
    targets = np.concatenate([table.targets[chosen] for table, chosen, _ in judged])
    weights = class_weights(targets, data.label_counts, PRIOR)
    return HeldOut(*map(torch.from_numpy, (np.concatenate(guide), targets, weights)))


def _mix_spectra(data: TrainingSet, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return mixtures of two labelled spectra each, such as lie along the edges of objects."""
    pixels = data.table.labelled
    running = np.cumsum(class_weights(data.table.labels[pixels], data.label_counts, BALANCE))
    count = min(count, len(pixels) ** 2)
    first, second = data.table.spectra[pixels[draw(running, (2, count), rng)]]
    return first + rng.random((count, 1), np.float32) * (second - first)
