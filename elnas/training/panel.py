"""Fits the spectral teachers, calibrates each one, and weighs them on held-out windows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.temperature import fit_inverse_temperature
from elnas.network.head import to_votes
from elnas.scene.sampling.held_out import FOLDS, NEVER_HELD_OUT, InnerFolds, inner_folds
from elnas.scene.sampling.pixels import PRIOR, PixelTable, class_weights
from elnas.scene.sampling.samples import thin
from elnas.training.inputs import TrainingSet, in_chunks
from elnas.training.judging import SHARPEST, HeldOut
from elnas.training.options import TrainOptions
from elnas.training.teachers import BALANCE, FIELD_NETWORKS, Teacher, TeacherFactory

FIELD_PRIOR = 0.15  # a teacher that assumes something of the neighbours must earn its weight
JUDGED_WINDOWS = 1000
JUDGED_VALUES = 2_000_000  # of one teacher's votes, which bounds those windows at a large radius


class JudgedWindows(NamedTuple):
    """Windows of a table, and the teachers' member that has not seen their labels."""

    table: PixelTable
    windows: np.ndarray
    member: int


class Calibration:
    """Turns a teacher's logits into votes, with the classes' priors and a fitted temperature."""

    def __init__(
        self, data: TrainingSet, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> None:
        """The temperature is fitted on held-out `logits`."""
        self._shift = ((PRIOR - BALANCE) * np.log(data.label_counts)).astype(np.float32)
        fitted = fit_inverse_temperature(logits + self._shift, targets, weights)[0]
        self._inverse_temperature = min(fitted, SHARPEST)

    def __call__(self, logits: np.ndarray) -> Tensor:
        return to_votes(self._inverse_temperature * torch.from_numpy(logits + self._shift).float())


class Panel:
    """The weighted spectral teachers. Votes are roots of probabilities.

    Attributes:
        weights: The teachers' weights, by name.
        held_out: The windows that they were weighed on.
        held_out_votes: The joint votes `[N, S, S, classes]` for those windows.
        held_out_windows: The first of those, as indices into the training windows. The rest are
            validation windows.
    """

    def __init__(self, data: TrainingSet, options: TrainOptions) -> None:
        rng = np.random.default_rng(options.seed)
        folds = inner_folds(data.table, data.samples.train.places, rng)
        judged = _judged_windows(data, folds, rng)
        self.held_out = _held_out(data, judged)
        self.held_out_windows = np.concatenate(
            [part.windows if part.table is data.table else part.windows[:0] for part in judged]
        )
        self._teachers = TeacherFactory(data, folds, options).fit_all()
        self._calibrations = {}
        votes = []
        for name, teacher in self._teachers.items():
            logits = np.concatenate([_window_logits(teacher, part) for part in judged])
            centres = logits[:, data.table.radius, data.table.radius]
            targets, weights = self.held_out.targets.numpy(), self.held_out.weights.numpy()
            self._calibrations[name] = Calibration(data, centres, targets, weights)
            votes.append(self._calibrations[name](logits))

        beliefs = [FIELD_PRIOR if name in FIELD_NETWORKS else 1.0 for name in self._teachers]
        priors = torch.tensor(beliefs, dtype=torch.float64) / sum(beliefs)
        objects = folds.objects + len(data.samples.val)
        weights = self.held_out.weigh(torch.stack(votes), priors, objects)
        self.weights = dict(zip(self._teachers, weights.tolist(), strict=True))
        joint = torch.tensordot(torch.from_numpy(weights), torch.stack(votes), 1)
        self.held_out_votes = F.normalize(joint, dim=-1)

    def votes(self, spectra: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> Tensor:
        """Return the joint votes for the chosen spectra, by the members that saw every label."""

        def of_chunk(index: np.ndarray) -> np.ndarray:
            chunk = spectra[index]
            parts = [
                weight * self._calibrations[name](self._teachers[name](chunk, FOLDS))
                for name, weight in self.weights.items()
            ]
            return F.normalize(sum(parts[1:], parts[0]), dim=-1).numpy()

        return torch.from_numpy(in_chunks(of_chunk, np.arange(len(spectra))[chosen]))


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


def _window_logits(teacher: Teacher, judged: JudgedWindows) -> np.ndarray:
    """Return `[N, S, S, classes]`. A pixel that several windows share is computed once."""
    windows = judged.table.windows[judged.windows]
    pixels, index = np.unique(windows, return_inverse=True)
    logits = in_chunks(lambda chunk: teacher(chunk, judged.member), judged.table.spectra[pixels])
    return logits[index.reshape(windows.shape)]
