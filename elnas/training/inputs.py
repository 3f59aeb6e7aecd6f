"""What is fitted before a network's weights: the front end, LDA's directions and the guide."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from elnas.features.discriminant import fit_discriminant
from elnas.features.front import DARKEST, FrontEnd, SpectralStatistics
from elnas.features.window import GUIDE_COMPONENTS, fit_guide
from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.scene.sampling.pixels import PixelTable
from elnas.scene.sampling.samples import Samples, thin
from elnas.scene.sampling.tiles import Tiles

GUIDE_FEATURES = 32  # components that the guide is a combination of
MAX_LDA_PIXELS = 8000
DISCRIMINANT_DEVIATION = 0.5  # beside components whose mean variance is 1
BRIGHTNESS_MARGIN = 0.5  # in the logarithm, beyond the darkest and the brightest training pixel
CHUNK = 2048  # pixels whose intermediate results stay in the cache


class TrainingSet:
    """The training windows as a pixel table, with the statistics that all models of them share."""

    def __init__(self, samples: Samples, normalise: bool) -> None:
        self.samples = samples
        self.normalise = normalise
        self.class_count = len(samples.classes)
        self.table = PixelTable.of_windows(samples.train, samples.training_labels)
        sizes = np.bincount(samples.train.targets, minlength=self.class_count)
        self.label_counts = np.maximum(samples.label_counts or 1, np.maximum(sizes, 1))

    @cached_property
    def tiles(self) -> Tiles:
        return self.samples.tiles()

    @cached_property
    def statistics(self) -> SpectralStatistics:
        """Those of the network, which divide brightness out unless it is to be kept."""
        return SpectralStatistics(self.samples.train, self.normalise)

    @cached_property
    def lda_pixels(self) -> np.ndarray:
        """The indices of the labelled pixels that discriminants are fitted on."""
        labelled = self.table.labelled
        return labelled[thin(self.table.labels[labelled], MAX_LDA_PIXELS, np.random.default_rng(0))]

    def scene_features(
        self, front: Callable[[np.ndarray], np.ndarray], spectra: np.ndarray
    ) -> np.ndarray:
        """Return the features of tile pixels, clipped to twice the training windows' range.

        One hot pixel in a batch would otherwise swamp the statistics of batch norm.
        """
        limit = 2 * np.abs(in_chunks(front, self.table.spectra)).max()
        return in_chunks(lambda chunk: front(chunk).clip(-limit, limit), spectra)

    def without_brightness(self, spectra: np.ndarray) -> np.ndarray:
        return spectra / self.statistics.centring.brightness(spectra)[..., None]

    def guide(self, spectra: np.ndarray) -> np.ndarray:
        """Return the components in which the window compares these spectra."""
        front, matrix = self._guide
        return front.with_log_brightness(spectra) @ matrix

    def front_end(self, genotype: Genotype) -> FrontEnd:
        """Return the genotype's front end, with its features in the order that `Network` takes."""
        front = self.statistics.front_end(genotype.front.kind, genotype.front.components)
        columns = [front.matrix]
        if genotype.has_guide:
            source, matrix = self._guide
            columns.insert(0, source.matrix @ matrix[:-1])
        if genotype.front.discriminants:
            columns.append(self._discriminants[:, : genotype.front.discriminants])
        front = replace(front, matrix=np.hstack(columns).astype(np.float32))
        return front.with_brightness() if genotype.front.normalise else front

    def set_brightness(self, network: Network) -> None:
        """Give a new network the range of the training brightness, and its share in the guide."""
        if not network.genotype.front.log_brightness:
            return
        logs = np.log(self.statistics.centring.brightness(self.table.spectra))
        low = max(min(logs.min(), 0) - BRIGHTNESS_MARGIN, np.log(DARKEST))
        high = max(logs.max(), 0) + BRIGHTNESS_MARGIN
        network.brightness_range.copy_(torch.tensor([float(low), float(high)]))
        if network.genotype.has_guide:
            network.guide_brightness.copy_(torch.from_numpy(self._guide[1][-1]))

    @cached_property
    def _guide(self) -> tuple[FrontEnd, np.ndarray]:
        """A front end, and the matrix from its features and the log brightness to the guide."""
        front = self.statistics.front_end("mixed", GUIDE_FEATURES)
        if not self.table.radius:
            return front, np.zeros((front.matrix.shape[1] + 1, GUIDE_COMPONENTS), np.float32)
        features = front.with_log_brightness(self.table.spectra)
        return front, fit_guide(features, self.table.windows, self.table.targets)

    @cached_property
    def _discriminants(self) -> np.ndarray:
        """`[bands, directions]` of LDA with and without brightness, uncorrelated, strongest first.

        They reach faint bands that the leading components miss.
        """
        spectra = self.table.spectra[self.lda_pixels]
        labels = self.table.labels[self.lda_pixels]
        matrices = [
            fit_discriminant(values, labels, self.class_count).matrix
            for values in (spectra, self.without_brightness(spectra))
        ]
        directions = np.hstack([matrix - matrix.mean(1, keepdims=True) for matrix in matrices])
        front = self.statistics.centring.then(directions)
        features = front(self.table.spectra[:: -(-len(self.table) // MAX_LDA_PIXELS)])
        _, lengths, axes = np.linalg.svd(features - features.mean(0), full_matrices=False)
        kept = lengths > 1e-3 * lengths[0]
        deviations = lengths[kept] / np.sqrt(len(features))
        found = front.matrix @ axes[kept].T * (DISCRIMINANT_DEVIATION / deviations)
        count = min(2 * (self.class_count - 1), len(found))  # fixed, so that a cost can be foreseen
        return np.pad(found, ((0, 0), (0, count)))[:, :count]


def in_chunks(function: Callable[[np.ndarray], np.ndarray], spectra: np.ndarray) -> np.ndarray:
    """Return `function(spectra)`, computed a few thousand spectra at a time."""
    chunks = np.split(spectra, range(CHUNK, len(spectra), CHUNK))
    return np.concatenate([function(chunk) for chunk in chunks])
