"""Teachers that see shape and texture. Each has a member for every spatial fold."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from torch import Tensor, nn
from torch.nn import functional as F

from elnas.network.blocks import crop, initialise
from elnas.scene.sampling.pixels import class_weights
from elnas.scene.sampling.spatial_folds import SpatialFolds
from elnas.scene.sampling.tiles import UNLABELLED
from elnas.training.crops import Cropper
from elnas.training.device import Random, cumulative, rows, to_tensor
from elnas.training.device_choice import training_device
from elnas.training.fitting import fit
from elnas.training.inputs import TrainingSet
from elnas.training.options import SHAPE_TEACHER, TrainOptions
from elnas.training.shape_models import WIDTHS, Pyramid, texture_features
from elnas.training.teachers import BALANCE

NETWORK = "shape network"
FOREST = "texture forest"
COMPONENTS = 7  # beside the log brightness
NOISE = 0.05  # on the components
COLLAGE_SHARE = 0.3
FOREST_BATCHES = 80  # of patches, that each member's trees are grown on at full effort
TREES = 24  # in each member
RAREST_CLASS = 0.01  # added to the trees' shares, so that no class is impossible
STRIP_PIXELS = 1 << 15


def shape_reach(max_radius: int) -> int:
    """Return how far the teachers look within a radius: 0, 1, 3, 7 or 15."""
    return 2 ** min(int(np.log2(max_radius + 1)), len(WIDTHS)) - 1


class ShapeTeachers:
    """Dilated CNNs, and forests on multi-scale features. Together, the members see all labels.

    They get the front end and the changes of light that the spectral teachers get.
    """

    def __init__(self, data: TrainingSet, folds: SpatialFolds, options: TrainOptions) -> None:
        self.reach = shape_reach(data.samples.max_radius)
        self._tiles = data.tiles
        self._classes = data.class_count
        self._device = device = training_device(options.device)
        self._seed = options.seed
        front = data.statistics.front_end("pca", COMPONENTS)
        self._gain = SHAPE_TEACHER.gain * front.normalises
        features = data.scene_features(front.with_log_brightness, data.tiles.spectra)
        self._features = to_tensor(features, device)
        self._cropper = Cropper(data.tiles, 2 * self.reach + 1, device)

        targets = data.tiles.labels[folds.pixels].astype(np.int64)
        weights = np.zeros(folds.trains.shape)
        for own, trains in zip(weights, folds.trains, strict=True):
            own[trains] = class_weights(targets[trains], data.label_counts, BALANCE)
        self._member_weights = cumulative(weights, device)
        self._pixels = to_tensor(folds.pixels, device)
        self._labels = to_tensor(targets, device)

        steps = SHAPE_TEACHER.length(len(data.table.windows), options.effort)
        self._networks = self._fit_networks(steps)
        self._forests = self._fit_forests(min(steps, FOREST_BATCHES))

    def logits(self, squares: Tensor) -> dict[str, np.ndarray]:
        """Return each teacher's `[members, pixels, classes]` inside the rim of `[N, H, W]`."""
        with torch.no_grad():
            x = rows(self._features, squares.to(self._device))
            by_networks = torch.stack([network(x).flatten(0, 2) for network in self._networks])
        features = texture_features(x, self.reach).flatten(0, 2).cpu().numpy()
        shares = np.zeros(by_networks.shape, np.float32)
        for own, forest in zip(shares, self._forests, strict=True):
            own[:, forest.classes_] = forest.predict_proba(features)
        return {NETWORK: by_networks.cpu().numpy(), FOREST: np.log(shares + RAREST_CLASS)}

    def tile_votes(self, to_votes: Mapping[str, Callable[[np.ndarray], Tensor]]) -> Tensor:
        """Return the joint votes `[pixels, classes]` of all members for the tile pixels.

        Strips whose pixels all have labels need none, and get zeros.
        """
        parts = []
        for strip in self._tiles.strips(self.reach, STRIP_PIXELS):
            inside = crop(strip[None], self.reach).ravel()
            if not (self._tiles.valid[inside] & (self._tiles.labels[inside] == UNLABELLED)).any():
                parts.append(torch.zeros(len(inside), self._classes))
                continue
            logits = self.logits(torch.from_numpy(strip[None]))
            votes = torch.cat([to_votes[name](own) for name, own in logits.items()])
            parts.append(F.normalize(votes.sum(0), dim=-1))
        return torch.cat(parts)

    def _batches(self, random: Random) -> tuple[list[Tensor], Tensor]:
        """Return each member's patches, some of them collages, and `[members, N]` classes."""
        batch = SHAPE_TEACHER.batch
        items = random.weighted(self._member_weights, batch)
        side = 2 * self.reach + 1
        change = NOISE * random.normal(1, side, side, self._features.shape[1]).repeat(
            batch, 1, 1, 1
        )
        change[..., -1] = self._gain * random.signed(batch, 1, 1) ** SHAPE_TEACHER.gain_power
        patches = []
        for own in items:
            squares = self._cropper.around(self._pixels[own], random)
            squares = self._cropper.collages(squares, COLLAGE_SHARE, random)
            patches.append(rows(self._features, squares).add_(change))
        return patches, self._labels[items]

    def _fit_networks(self, steps: int) -> nn.ModuleList:
        """Train all members in one step."""
        sizes = self._features.shape[1], self._classes, self.reach.bit_length()
        networks = nn.ModuleList(Pyramid(*sizes) for _ in self._member_weights)
        initialise(networks, torch.Generator().manual_seed(self._seed))

        def batch_loss(random: Random) -> Tensor:
            patches, labels = self._batches(random)
            logits = [network(x)[:, 0, 0] for network, x in zip(networks, patches, strict=True)]
            smoothing = SHAPE_TEACHER.smoothing
            return F.cross_entropy(torch.cat(logits), labels.flatten(), label_smoothing=smoothing)

        networks.to(self._device)
        fit(networks, batch_loss, SHAPE_TEACHER, steps, self._seed, "Training the shape teachers")
        return networks

    def _fit_forests(self, batches: int) -> list[ExtraTreesClassifier]:
        random = Random(self._device, self._seed)
        features = []
        labels = []
        for _ in range(batches):
            patches, own_labels = self._batches(random)
            features.append(
                texture_features(torch.cat(patches), self.reach).view(*own_labels.shape, -1)
            )
            labels.append(own_labels)
        members = zip(torch.cat(features, 1).cpu(), torch.cat(labels, 1).cpu(), strict=True)
        return [
            ExtraTreesClassifier(TREES, min_samples_leaf=2, random_state=self._seed).fit(
                x.numpy(), y.numpy()
            )
            for x, y in members
        ]
