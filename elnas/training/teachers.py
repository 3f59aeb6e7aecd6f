"""The spectral teachers: cheap, unlike models that give any spectrum its logits.

Each has a member for every inner fold, fitted without that fold, and a last one fitted on all.
All see a class as often as the root of its label count.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from elnas.features.discriminant import fit_discriminant
from elnas.features.front import FrontEnd, Kind, SpectralStatistics
from elnas.features.window import Window
from elnas.network.head import window_shares
from elnas.scene.sampling.held_out import FOLDS, InnerFolds
from elnas.scene.sampling.pixels import class_weights
from elnas.scene.sampling.samples import thin
from elnas.training.device import Random, cumulative, to_tensor
from elnas.training.device_choice import training_device
from elnas.training.inputs import TrainingSet
from elnas.training.options import TEACHER, TrainOptions
from elnas.training.teacher_networks import Draw, FitConfig, fit_side_by_side

MEMBERS = range(FOLDS + 1)
BALANCE = 0.5  # the power of a class's label count that it is drawn with
FIELD_DECAY = 0.4  # of the window in which a field teacher takes pixels to share a label
FIELD_EDGE_STOP = 0.05
FIELD_PASSES = 2  # times the pixel networks' steps
KERNEL_PIXELS = 1200
KERNEL_MARGIN = 8.0  # the logit that the kernel teacher aims at for a pixel's own class

Teacher = Callable[[np.ndarray, int], np.ndarray]  # the logits of spectra, by one member


class NetworkConfig(NamedTuple):
    """A perceptron's front end and augmentation. A `raw` one does not divide brightness out."""

    kind: Kind
    components: int
    raw: bool
    noise: float
    mixup: float = 0.0


# These learn from whole windows, as if their pixels shared the centre's label.
FIELD_NETWORKS = {
    "field network": NetworkConfig("mixed", 64, raw=False, noise=0.05),
    "field network with brightness": NetworkConfig("pca", 47, raw=True, noise=0.3),
}
# These learn from the labelled pixels alone.
PIXEL_NETWORKS = {
    "pixel network": NetworkConfig("mixed", 32, raw=False, noise=0.3, mixup=0.2),
    "pixel network on PCA": NetworkConfig("pca", 47, raw=False, noise=0.5, mixup=0.4),
    "pixel network with brightness": NetworkConfig("pca", 47, raw=True, noise=0.3),
}


class TeacherFactory:
    """Fits the spectral teachers of one training set."""

    def __init__(self, data: TrainingSet, folds: InnerFolds, options: TrainOptions) -> None:
        self._data = data
        self._table = data.table
        self._folds = folds
        self._device = training_device(options.device)
        self._steps = TEACHER.length(len(data.table.windows), options.effort)
        self._seed = options.seed

    def fit_all(self) -> dict[str, Teacher]:
        return {
            **self._networks(FIELD_NETWORKS, self._draw_windows(), FIELD_PASSES * self._steps),
            **self._networks(PIXEL_NETWORKS, self._draw_pixels(), self._steps),
            "LDA": self._discriminant(raw=False),
            "LDA with brightness": self._discriminant(raw=True),
            "kernel machine": self._kernel_machine("pca", gamma=0.3, ridge=0.03),
            "kernel machine on bands": self._kernel_machine("bands", gamma=0.5, ridge=0.2),
        }

    def _networks(
        self, configs: Mapping[str, NetworkConfig], draw: Draw, steps: int
    ) -> dict[str, Teacher]:
        fronts = [self._front_end(config) for config in configs.values()]
        fit_configs = [
            FitConfig(
                front.with_log_brightness(self._table.spectra),
                config.noise,
                config.mixup,
                TEACHER.gain * front.normalises,
            )
            for front, config in zip(fronts, configs.values(), strict=True)
        ]
        classes = self._data.class_count
        network = fit_side_by_side(
            fit_configs, len(MEMBERS), classes, draw, steps, self._device, self._seed
        )

        def logits(number: int, spectra: np.ndarray, member: int) -> np.ndarray:
            features = fronts[number].with_log_brightness(spectra)
            return network.logits(features, number * len(MEMBERS) + member)

        return {name: partial(logits, number) for number, name in enumerate(configs)}

    def _discriminant(self, raw: bool) -> Teacher:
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
        return lambda asked, member: members[member](prepare(asked)) + prior

    def _kernel_machine(self, kind: Kind, gamma: float, ridge: float) -> Teacher:
        """Fit a least-squares SVM with a Gaussian kernel. `gamma` is per total variance."""
        front = self._raw_statistics.front_end(kind, 30)
        chosen = thin(self._table.targets, KERNEL_PIXELS, np.random.default_rng(self._seed))
        vectors = front(self._table.spectra[self._table.centres[chosen]])
        steepness = gamma / max(float(vectors.var(0).sum()), 1e-9)
        gram = _kernel(vectors.astype(np.float64), vectors.astype(np.float64), steepness) + 1
        truth = KERNEL_MARGIN * np.eye(self._data.class_count)[self._table.targets[chosen]]
        weights = class_weights(self._table.targets[chosen], self._data.label_counts, BALANCE)
        system = gram + np.diag(ridge / (len(chosen) * weights))
        coefficients = np.zeros((len(MEMBERS), *truth.shape), np.float32)
        for member in MEMBERS:
            known = self._folds.of_window[chosen] != member
            own_system = system[np.ix_(known, known)]
            coefficients[member, known] = linalg.solve(own_system, truth[known], assume_a="pos")

        def logits(spectra: np.ndarray, member: int) -> np.ndarray:
            own = coefficients[member]
            return _kernel(front(spectra), vectors, steepness) @ own + own.sum(0)

        return logits

    @cached_property
    def _raw_statistics(self) -> SpectralStatistics:
        if not self._data.statistics.centring.normalises:
            return self._data.statistics
        return SpectralStatistics(self._data.samples.train, normalise=False)

    def _front_end(self, config: NetworkConfig) -> FrontEnd:
        statistics = self._raw_statistics if config.raw else self._data.statistics
        return statistics.front_end(config.kind, config.components)

    def _member_weights(self, targets: np.ndarray, folds: np.ndarray) -> Tensor:
        """Return each member's cumulative weights of the items, without those of its own fold."""
        weights = class_weights(targets, self._data.label_counts, BALANCE)
        return cumulative(weights * (folds != np.array(MEMBERS)[:, None]), self._device)

    def _draw_pixels(self) -> Draw:
        labelled = self._table.labelled
        weights = self._member_weights(self._table.labels[labelled], self._folds.of_pixel[labelled])
        pixels = to_tensor(labelled, self._device)
        labels = to_tensor(self._table.labels[labelled], self._device)

        def draw(random: Random) -> tuple[Tensor, Tensor]:
            items = random.weighted(weights, 2 * TEACHER.batch)
            return pixels[items][..., None], labels[items]

        return draw

    def _draw_windows(self) -> Draw:
        if not self._table.radius:
            return self._draw_pixels()
        guide = torch.from_numpy(self._data.guide(self._table.spectra)[self._table.windows])
        window = Window(self._table.radius, FIELD_DECAY, FIELD_EDGE_STOP)
        shares = cumulative(window_shares(guide, window).numpy(), self._device)
        weights = self._member_weights(self._table.targets, self._folds.of_window)
        pixels = to_tensor(self._table.windows, self._device).flatten(1)
        labels = to_tensor(self._table.targets, self._device)

        def draw(random: Random) -> tuple[Tensor, Tensor]:
            items = random.weighted(weights, TEACHER.batch)
            places = random.weighted(shares[items], TEACHER.pooled_pixels)
            return pixels[items[..., None], places], labels[items]

        return draw


def _kernel(first: np.ndarray, second: np.ndarray, steepness: float) -> np.ndarray:
    """Return exp(-steepness × ‖a − b‖²) for all pairs, with one product and one exponential."""
    lengths = [np.square(x).sum(1, keepdims=True) for x in (first, second)]
    left = np.hstack([first, lengths[0], np.ones_like(lengths[0])])
    right = np.hstack([-2 * second, np.ones_like(lengths[1]), lengths[1]])
    exponents = torch.from_numpy(left @ (-steepness * right.T))
    return exponents.clamp_(min=-60).exp_().numpy()  # denormal results would be slow
