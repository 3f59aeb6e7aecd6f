"""The teachers: cheap, unlike models that give any pixel its logits.

Each has a member for every inner fold, fitted without that fold, and a last one fitted on all.
All see a class as often as the root of its label count.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel

from elnas.features.discriminant import fit_discriminant
from elnas.features.front import Kind, SpectralStatistics
from elnas.features.window import Window
from elnas.network.head import window_shares
from elnas.scene.sampling.held_out import FOLDS, InnerFolds
from elnas.scene.sampling.pixels import MISSING, PixelTable, class_weights, draw, draw_in_rows
from elnas.scene.sampling.samples import thin
from elnas.training.fitting import pick_device
from elnas.training.inputs import TrainingSet
from elnas.training.options import TEACHER, TrainOptions
from elnas.training.teacher_networks import FitConfig, SideBySide, fit_side_by_side

MEMBERS = range(FOLDS + 1)
BALANCE = 0.5  # the power of a class's label count that it is drawn with
FIELD_DECAY = 0.4  # of the window in which a field teacher takes pixels to share a label
FIELD_EDGE_STOP = 0.05
KERNEL_PIXELS = 1200
KERNEL_RIDGE = 0.03
KERNEL_STEEPNESS = 0.3  # in units of the features' total variance
KERNEL_MARGIN = 8.0  # the logit that the kernel teacher aims at for a pixel's own class
TEXTURE_COMPONENTS = 6

Logits = Callable[[PixelTable, np.ndarray, int], np.ndarray]  # of these pixels, by this member
Features = Callable[[PixelTable, np.ndarray], np.ndarray]


class TeacherFactory:
    """Fits the teachers of one training set."""

    def __init__(self, data: TrainingSet, folds: InnerFolds, options: TrainOptions) -> None:
        self._data = data
        self._table = data.table
        self._folds = folds
        self._device = pick_device(options.device)
        self._steps = TEACHER.length(len(data.table.windows), options.effort)
        self._rng = np.random.default_rng(options.seed)

    def field_network(self, kind: Kind, size: int, raw: bool, noise: float, passes: int) -> Logits:
        """Fit a network that learns from whole windows, as if their pixels shared the label."""
        features = self._spectral_features(kind, size, raw)
        return self._network(features, self._draw_windows(), passes, raw, noise, mixup=0)

    def pixel_network(self, kind: Kind, size: int, raw: bool, noise: float, mixup: float) -> Logits:
        """Fit a network that learns from the labelled pixels alone."""
        features = self._spectral_features(kind, size, raw)
        return self._network(features, self._draw_pixels(), 1, raw, noise, mixup)

    def texture_network(self) -> Logits:
        """Fit a network that also sees how much, and in which directions, neighbours differ."""
        spectral = self._spectral_features("mixed", 32, raw=False)
        front = self._raw_statistics.front_end("pca", TEXTURE_COMPONENTS)

        def contrasts(table: PixelTable, pixels: np.ndarray) -> np.ndarray:
            return local_contrasts(front(table.spectra), table.surroundings(pixels, 1))

        known = contrasts(self._table, self._table.labelled)
        floor = 0.2 * known.mean(0) + 1e-6
        logs = np.log(known + floor)

        def features(table: PixelTable, pixels: np.ndarray) -> np.ndarray:
            texture = (np.log(contrasts(table, pixels) + floor) - logs.mean(0)) / (
                logs.std(0) + 1e-3
            )
            return np.hstack([texture, spectral(table, pixels)])

        return self._network(features, self._draw_pixels(), 1, raw=False, noise=0.3, mixup=0)

    def discriminant(self, raw: bool) -> Logits:
        """Fit shrinkage LDA on all bands."""
        prepare = (lambda spectra: spectra) if raw else self._data.without_brightness
        pixels = self._data.lda_pixels
        spectra = prepare(self._table.spectra[pixels])
        labels = self._table.labels[pixels]
        members = [
            fit_discriminant(spectra[known], labels[known], self._data.class_count)
            for known in (self._folds.of_pixel[pixels] != member for member in MEMBERS)
        ]
        prior = (BALANCE * np.log(self._data.label_counts)).astype(np.float32)
        return lambda table, asked, member: members[member](prepare(table.spectra[asked])) + prior

    def kernel_machine(self) -> Logits:
        """Fit a least-squares SVM with a Gaussian kernel on principal components."""
        front = self._raw_statistics.front_end("pca", 30)
        chosen = thin(self._table.targets, KERNEL_PIXELS, self._rng)
        vectors = front(self._table.spectra[self._table.centres[chosen]])
        steepness = KERNEL_STEEPNESS / max(float(vectors.var(0).sum()), 1e-9)
        gram = rbf_kernel(vectors.astype(np.float64), gamma=steepness) + 1
        truth = KERNEL_MARGIN * np.eye(self._data.class_count)[self._table.targets[chosen]]
        coefficients = np.zeros((len(MEMBERS), *truth.shape), np.float32)
        for member in MEMBERS:
            known = self._folds.of_window[chosen] != member
            system = gram[np.ix_(known, known)] + KERNEL_RIDGE * np.eye(known.sum())
            coefficients[member, known] = linalg.solve(system, truth[known], assume_a="pos")

        def logits(table: PixelTable, pixels: np.ndarray, member: int) -> np.ndarray:
            kernel = rbf_kernel(front(table.spectra[pixels]), vectors, steepness) + 1
            return kernel @ coefficients[member]

        return logits

    @cached_property
    def _raw_statistics(self) -> SpectralStatistics:
        if not self._data.statistics.centring.normalises:
            return self._data.statistics
        return SpectralStatistics(self._data.samples.train, normalise=False)

    def _spectral_features(self, kind: Kind, components: int, raw: bool) -> Features:
        statistics = self._raw_statistics if raw else self._data.statistics
        front = statistics.front_end(kind, components)
        return lambda table, pixels: front.with_log_brightness(table.spectra[pixels])

    def _network(
        self,
        features: Features,
        draw_batch: Callable[[], tuple[np.ndarray, np.ndarray]],
        passes: int,
        raw: bool,
        noise: float,
        mixup: float,
    ) -> Logits:
        values = features(self._table, np.arange(len(self._table)))
        has_brightness = not raw and self._data.statistics.centring.normalises
        gain = TEACHER.gain if has_brightness else 0.0
        network = SideBySide(len(MEMBERS), values.shape[1], self._data.class_count, self._rng)
        lesson = FitConfig(draw_batch, passes * self._steps, noise, mixup, gain)
        fit_side_by_side(network.to(self._device), values, lesson, self._rng)
        return lambda table, pixels, member: network.logits(features(table, pixels), member)

    def _member_draws(self, targets: np.ndarray, folds: np.ndarray) -> Callable[[int], np.ndarray]:
        """Return a function that draws so many items for each member, none from its own fold."""
        weights = class_weights(targets, self._data.label_counts, BALANCE)
        running = [np.cumsum(weights * (folds != member)) for member in MEMBERS]
        return lambda count: np.stack([draw(sums, count, self._rng) for sums in running])

    def _draw_pixels(self) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        pixels = self._table.labelled
        labels = self._table.labels[pixels]
        draw_items = self._member_draws(labels, self._folds.of_pixel[pixels])

        def draw_batch() -> tuple[np.ndarray, np.ndarray]:
            items = draw_items(2 * TEACHER.batch)
            return pixels[items][..., None], labels[items]

        return draw_batch

    def _draw_windows(self) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        if not self._table.radius:
            return self._draw_pixels()
        windows = self._table.windows
        guide = torch.from_numpy(self._data.guide(self._table.spectra)[windows])
        window = Window(self._table.radius, FIELD_DECAY, FIELD_EDGE_STOP)
        running = window_shares(guide, window).cumsum(1).numpy()
        pixels = windows.reshape(len(windows), -1)
        targets = self._table.targets
        draw_items = self._member_draws(targets, self._folds.of_window)

        def draw_batch() -> tuple[np.ndarray, np.ndarray]:
            items = draw_items(TEACHER.batch)
            places = draw_in_rows(running[items], TEACHER.pooled_pixels, self._rng)
            return pixels[items[..., None], places], targets[items]

        return draw_batch


class Teacher(NamedTuple):
    """`fit` trains it. A teacher that is not `of_pixels` gains from a pixel's neighbours."""

    fit: Callable[[TeacherFactory], Logits]
    of_pixels: bool = True


TEXTURE = "texture network"  # the only teacher that reads neighbours when it labels a pixel
TEACHERS = {
    "field network": Teacher(
        partial(
            TeacherFactory.field_network, kind="mixed", size=64, raw=False, noise=0.05, passes=2
        ),
        False,
    ),
    "field network with brightness": Teacher(
        partial(TeacherFactory.field_network, kind="pca", size=47, raw=True, noise=0.3, passes=1),
        False,
    ),
    "pixel network": Teacher(
        partial(
            TeacherFactory.pixel_network, kind="mixed", size=32, raw=False, noise=0.3, mixup=0.2
        )
    ),
    "pixel network on PCA": Teacher(
        partial(TeacherFactory.pixel_network, kind="pca", size=47, raw=False, noise=0.5, mixup=0.4)
    ),
    "pixel network with brightness": Teacher(
        partial(TeacherFactory.pixel_network, kind="pca", size=47, raw=True, noise=0.3, mixup=0.0)
    ),
    "LDA": Teacher(partial(TeacherFactory.discriminant, raw=False)),
    "LDA with brightness": Teacher(partial(TeacherFactory.discriminant, raw=True)),
    "kernel machine": Teacher(TeacherFactory.kernel_machine),
    TEXTURE: Teacher(TeacherFactory.texture_network, False),
}


def local_contrasts(components: np.ndarray, surroundings: np.ndarray) -> np.ndarray:
    """Return the mean absolute difference from the 8 neighbours, by component and by direction.

    `surroundings` is `[n, 3, 3]`. A missing neighbour is replaced by the opposite one.
    """
    around = surroundings.reshape(-1, 9)
    around = np.where(around == MISSING, around[:, ::-1], around)
    around = np.where(around == MISSING, around[:, 4:5], around)
    differences = np.abs(components[around] - components[around[:, 4:5]])
    by_direction = (differences[:, :4] + differences[:, :4:-1]) / 2
    return np.hstack([by_direction.mean(1), by_direction.mean(2)])
