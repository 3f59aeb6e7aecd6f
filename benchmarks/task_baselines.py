"""The baselines of benchmarks.tasks: three on single spectra, and two that see texture.

A baseline takes the labelled scenes and the cubes to map, and returns a class map for each cube.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

Pair = tuple[np.ndarray, np.ndarray]  # a cube, and its labels with -1 where there are none
Baseline = Callable[[Sequence[Pair], Sequence[np.ndarray]], list[np.ndarray]]

MAX_SPECTRA = 1000  # of a class, for the baselines on single spectra
MAX_TEXTURE_PIXELS = 5000  # of a class, for the texture forest
FILTER = 5  # the side of the majority filter
COMPONENTS = 16  # at most
FILTERED_COMPONENTS = 6  # those that get texture features
DILATIONS = (1, 2, 4, 5)
WIDTH = 24
STEPS = 600
BATCH = 12
CROP = 20  # the side of a training crop's labels
NOISE = 0.05


def majority(ids: np.ndarray) -> np.ndarray:
    """Return the most common class around each pixel."""
    classes = np.unique(ids)
    shares = [ndimage.uniform_filter((ids == key).astype(float), FILTER) for key in classes]
    return classes[np.argmax(shares, axis=0)]


def on_spectra(
    classifier: Any, known: Sequence[Pair], cubes: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """A scikit-learn classifier on standardised bands."""
    model = make_pipeline(StandardScaler(), classifier)
    return _by_pixel(model, lambda cube: cube.astype(float), MAX_SPECTRA, known, cubes)


def texture_forest(known: Sequence[Pair], cubes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A forest on smoothed values, edges and Hessian eigenvalues at four scales, as in ilastik."""
    from skimage.feature import multiscale_basic_features  # only the bench extra has it

    project = _fit_components(known)

    def features(cube: np.ndarray) -> np.ndarray:
        components = project(cube)
        leading = components[..., :FILTERED_COMPONENTS]
        texture = multiscale_basic_features(leading, sigma_min=1, sigma_max=8, channel_axis=-1)
        return np.dstack([components, texture])

    forest = RandomForestClassifier(random_state=0)
    return _by_pixel(forest, features, MAX_TEXTURE_PIXELS, known, cubes)


def dilated_cnn(known: Sequence[Pair], cubes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Four dilated 3×3 layers of radius 12, trained on noisy, rotated crops."""
    torch.manual_seed(0)
    project = _fit_components(known)
    crops = _Crops([(project(cube), ids) for cube, ids in known])
    network = _dilated_layers(crops.channels, len(crops.classes))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, STEPS)
    for step in range(STEPS):
        inputs, targets = (batch.rot90(step % 4, (-2, -1)) for batch in crops.draw())
        logits = network(inputs + NOISE * torch.randn_like(inputs))
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, targets, ignore_index=-1).backward()
        optimiser.step()
        schedule.step()
    network.eval().requires_grad_(False)
    padded = (_padded(project(cube), sum(DILATIONS)) for cube in cubes)
    return [crops.classes[network(image[None])[0].argmax(0).numpy()] for image in padded]


def _by_pixel(
    model: Any,
    features: Callable[[np.ndarray], np.ndarray],
    most: int,
    known: Sequence[Pair],
    cubes: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Fit the model on at most so many pixels of a class, and map the cubes."""
    rows = np.concatenate([features(cube)[ids >= 0] for cube, ids in known])
    labels = np.concatenate([ids[ids >= 0] for _, ids in known])
    rng = np.random.default_rng(0)
    kept = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == key))[:most] for key in np.unique(labels)]
    )
    model.fit(rows[kept], labels[kept])
    return [
        model.predict(image.reshape(-1, image.shape[2])).reshape(image.shape[:2])
        for image in map(features, cubes)
    ]


def _fit_components(known: Sequence[Pair]) -> Callable[[np.ndarray], np.ndarray]:
    """Return the projection on principal components, half whitened so that noise stays small."""
    spectra = np.concatenate([cube.reshape(ids.size, -1)[::7] for cube, ids in known])
    pca = PCA(min(COMPONENTS, spectra.shape[1]), random_state=0).fit(spectra.astype(float))
    deviations = np.sqrt(pca.explained_variance_)
    matrix = pca.components_.T / np.sqrt(deviations * deviations[0])
    return lambda cube: ((cube - pca.mean_) @ matrix).astype(np.float32)


def _dilated_layers(channels: int, classes: int) -> nn.Module:
    layers = nn.Sequential()
    for dilation in DILATIONS:
        layers.append(nn.Conv2d(channels, WIDTH, 3, dilation=dilation, bias=False))
        layers.extend([nn.BatchNorm2d(WIDTH), nn.ReLU()])
        channels = WIDTH
    return layers.append(nn.Conv2d(WIDTH, classes, 1))


def _padded(image: np.ndarray, margin: int) -> torch.Tensor:
    """Return the mirrored image as `[channels, rows, columns]`."""
    widths = ((0, 0), (margin, margin), (margin, margin))
    return torch.from_numpy(np.pad(image.transpose(2, 0, 1), widths, "reflect"))


class _Crops:
    """Draws crops around labelled pixels. Small classes come more often than their share."""

    def __init__(self, scenes: Sequence[Pair]) -> None:
        self.channels = scenes[0][0].shape[2]
        self.classes = np.unique(np.concatenate([ids[ids >= 0] for _, ids in scenes]))
        self._images = [_padded(image, sum(DILATIONS) + CROP // 2) for image, _ in scenes]
        self._targets = []
        centres = []
        for index, (_, ids) in enumerate(scenes):
            targets = np.where(ids >= 0, np.searchsorted(self.classes, ids), -1)
            self._targets.append(torch.from_numpy(np.pad(targets, CROP // 2, constant_values=-1)))
            rows, cols = np.nonzero(ids >= 0)
            centres.append([np.full_like(rows, index), rows, cols, targets[rows, cols]])
        *places, labels = np.concatenate(centres, axis=1)
        self._places = np.column_stack(places)
        self._cumulative = np.cumsum(np.bincount(labels)[labels] ** -0.75)
        self._rng = np.random.default_rng(0)

    def draw(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a batch of inputs with their halo, and its targets."""
        drawn = np.searchsorted(self._cumulative, self._cumulative[-1] * self._rng.random(BATCH))
        side = CROP + 2 * sum(DILATIONS)
        inputs, targets = [], []
        for scene, row, col in self._places[drawn]:
            inputs.append(self._images[scene][:, row : row + side, col : col + side])
            targets.append(self._targets[scene][row : row + CROP, col : col + CROP])
        return torch.stack(inputs), torch.stack(targets)


SPECTRAL: dict[str, Baseline] = {
    "SVM": partial(on_spectra, SVC(C=100)),
    "forest": partial(on_spectra, RandomForestClassifier(random_state=0)),
    "LDA": partial(on_spectra, LinearDiscriminantAnalysis("lsqr", "auto")),
}
SPATIAL: dict[str, Baseline] = {"texture forest": texture_forest, "CNN": dilated_cnn}
