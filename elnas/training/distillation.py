"""Batches from which one network, the student, learns the teachers' votes."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.window import Window, distances_from_centre
from elnas.network.blocks import crop
from elnas.network.genotype import Genotype
from elnas.network.head import pool_centres, pool_drawn
from elnas.network.network import Network
from elnas.scene.sampling.pixels import MISSING, PRIOR, class_weights
from elnas.scene.sampling.samples import thin
from elnas.training.batches import Batches, WindowBatches
from elnas.training.crops import Cropper
from elnas.training.device import Random, cumulative, rows, to_tensor
from elnas.training.inputs import CHUNK, TrainingSet
from elnas.training.options import SHAPE_STUDENT, STUDENT
from elnas.training.teachers import BALANCE
from elnas.training.teaching import Teaching

WINDOW_PIXELS = 6  # that a batch has from near the labels, for each of its labelled windows
MIXTURE_PIXELS = 2  # likewise, of the mixtures
SCENE_PIXELS = 3  # and from all over the scenes
NEARNESS = 0.3  # a pixel is drawn as exp(-this × its distance from the window's centre)
SMOOTHING = 0.5  # the share of a target that is its window's, where the teachers learn from fields
MAX_CENTRES = 60_000  # tile pixels that crops are centred on
CROP_BALANCE = 0.25  # the power of a class's area that crops are centred on it with
# Many small crops teach more than a few large ones, although far taps then often see padding.
CROP_SIDE = 24
CROP_RIM = 2  # pixels that only give context to the others
TRIAL_PIXEL_BATCHES = 64  # that agreement is measured on
TRIAL_CROP_BATCHES = 12


class StudentBatches(Batches):
    """Batches whose targets are the teachers' probabilities."""

    @abstractmethod
    def trial_batches(self, reach: int, random: Random) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield features `[N, H, W, F]` without augmentation, and the targets inside `reach`."""

    @torch.no_grad()
    def agreement(self, network: Network) -> float:
        """Return the Macro-F1 that the network can expect if the teachers' probabilities hold.

        It is relative to what the teachers' own classes can expect.
        """
        found = []
        truths = []
        for x, truth in self.trial_batches(network.reach, Random(self.device, 0)):
            found.append(network.pixel_logits(x).argmax(-1).flatten())
            truths.append(truth.flatten(0, 2))
        truth = torch.cat(truths)
        return expected_f1(torch.cat(found), truth) / expected_f1(truth.argmax(1), truth)


class PixelBatches(WindowBatches, StudentBatches):
    """Single pixels for a network without reach: near the labels, mixtures, and from anywhere.

    As far as the field networks carry the weight, two things are added for a network with a window:
    the targets lean towards their window's, and the labels teach through the window.
    """

    def __init__(
        self, data: TrainingSet, genotype: Genotype, teaching: Teaching, device: torch.device
    ) -> None:
        front = data.front_end(genotype)
        config = STUDENT._replace(far_light=genotype.front.log_brightness)
        super().__init__(data, genotype, front, config, device)
        self._label_weight = teaching.field_share
        pooled = _pool_table(data, teaching.votes, genotype.window)
        near = teaching.votes.square().lerp(pooled.square(), SMOOTHING * teaching.field_share)
        scene = data.tiles.spectra[teaching.scene_pixels.numpy()]
        classes = teaching.scene_votes.argmax(1).numpy()
        weights = class_weights(classes, np.bincount(classes), BALANCE)
        truth = torch.cat([near, teaching.mixture_votes.square(), teaching.scene_votes.square()])
        truth *= _prior_factors(data, teaching.scene_votes)
        self._truth = F.normalize(truth, p=1, dim=1).to(device)
        others = [front(teaching.mixtures.numpy()), data.scene_features(front, scene)]
        self.features = torch.cat([self.features, *(to_tensor(part, device) for part in others)])
        self._first_mixture = len(near)
        self._mixtures = len(teaching.mixtures)
        self._scene_weights = cumulative(weights, device)
        nearness = np.exp(-NEARNESS * distances_from_centre(data.table.radius))
        is_valid = data.table.valid[data.table.windows]
        self._nearness = cumulative((nearness * is_valid).reshape(len(is_valid), -1), device)

    def trial_batches(self, reach: int, random: Random) -> Iterator[tuple[Tensor, Tensor]]:
        yield self._examples(TRIAL_PIXEL_BATCHES * self.config.batch, random)

    def _examples(self, size: int, random: Random) -> tuple[Tensor, Tensor]:
        items = self._draw(WINDOW_PIXELS * size, random)
        places = random.weighted(rows(self._nearness, items), 1)[:, 0]
        near = self._windows.flatten(1)[items, places]
        mixed = self._first_mixture + random.integers(self._mixtures, MIXTURE_PIXELS * size)
        anywhere = random.weighted(self._scene_weights, SCENE_PIXELS * size)
        pixels = torch.cat([near, mixed, self._first_mixture + self._mixtures + anywhere])
        pixels = pixels[:, None, None]
        return rows(self.features, pixels), rows(self._truth, pixels)

    def loss(self, network: Network, size: int, random: Random) -> Tensor:
        x, truth = self._examples(size, random)
        items = self._draw(size, random)
        voters = self._draw_within(network, items, random)
        x = torch.cat([x, rows(self.features, voters.view(-1, 1, 1))])
        logits = network.pixel_logits(self._augment(x, random))[:, 0, 0]
        loss = F.cross_entropy(logits[: len(truth)], truth[:, 0, 0])
        pooled = pool_drawn(logits[len(truth) :].unflatten(0, voters.shape))
        labels = rows(self._labels, items)
        label_loss = F.cross_entropy(pooled, labels, label_smoothing=self.config.smoothing)
        return loss + self._label_weight * label_loss


class CropBatches(StudentBatches):
    """Squares from all over the training scenes, for a network whose cells see neighbours."""

    def __init__(
        self, data: TrainingSet, genotype: Genotype, teaching: Teaching, device: torch.device
    ) -> None:
        front = data.front_end(genotype)
        config = SHAPE_STUDENT._replace(far_light=genotype.front.log_brightness)
        pixels = np.flatnonzero(data.tiles.valid)
        classes = teaching.tile_targets.argmax(1).numpy()[pixels]
        areas = np.bincount(classes, minlength=data.class_count)
        chosen = thin(classes, MAX_CENTRES, np.random.default_rng(0))
        centres, classes = pixels[chosen], classes[chosen]
        weights = class_weights(classes, areas, CROP_BALANCE)
        super().__init__(genotype, front, config, device, classes, weights)
        self.features = to_tensor(data.scene_features(front, data.tiles.spectra), device)
        self._truth = teaching.tile_targets.to(device)
        self._tiles = data.tiles
        self._centres = to_tensor(centres, device)
        self._cropper = Cropper(data.tiles, CROP_SIDE, device)

    def trial_batches(self, reach: int, random: Random) -> Iterator[tuple[Tensor, Tensor]]:
        cropper = Cropper(self._tiles, CROP_SIDE + 2 * reach, self.device)
        for _ in range(TRIAL_CROP_BATCHES):
            squares = cropper.around(self._centres[self._draw(self.config.batch, random)], random)
            yield rows(self.features, squares), rows(self._truth, crop(squares, reach))

    def loss(self, network: Network, size: int, random: Random) -> Tensor:
        squares = self._cropper.around(self._centres[self._draw(size, random)], random)
        truth = rows(self._truth, crop(squares, CROP_RIM))
        logits = network.pixel_logits(self._augment(rows(self.features, squares), random), CROP_RIM)
        logs = logits.flatten(0, 2).T.contiguous().log_softmax(0)  # far faster along this axis
        return -(truth.flatten(0, 2).T * logs).sum() / truth.sum()


def student_batches(
    data: TrainingSet, genotype: Genotype, teaching: Teaching, device: torch.device
) -> StudentBatches:
    """Return crops for a network whose cells see neighbours, and else single pixels."""
    kind = CropBatches if genotype.reach else PixelBatches
    return kind(data, genotype, teaching, device)


def expected_f1(classes: Tensor, probabilities: Tensor) -> float:
    """Return the Macro-F1 of these classes against `[pixels, classes]`, in which 0 is no pixel."""
    chosen = F.one_hot(classes, probabilities.shape[1]) * probabilities.sum(1, keepdim=True)
    hits = (chosen * probabilities).sum(0)
    return float((2 * hits / (chosen + probabilities).sum(0).clamp(min=1e-9)).mean())


def _prior_factors(data: TrainingSet, scene_votes: Tensor) -> Tensor:
    """Return the factors that move the classes' priors half way from label counts to areas.

    People label rare and common classes about equally, and the rare ones then flood the map. An
    area is a sum of probabilities, so a class that the teachers are unsure of is not starved.
    """
    areas = scene_votes.square().mean(0).numpy() * data.tiles.valid.sum()
    ratios = np.maximum(areas, data.label_counts) / data.label_counts
    return torch.from_numpy(ratios ** (PRIOR / 2)).float()


def _pool_table(data: TrainingSet, votes: Tensor, window: Window) -> Tensor:
    """Return each pixel's normalised votes after the window, over the neighbours in the table."""
    if not window.radius:
        return votes
    guide = torch.from_numpy(data.guide(data.table.spectra))
    parts = []
    for pixels in np.split(np.arange(len(votes)), range(CHUNK, len(votes), CHUNK)):
        around = torch.from_numpy(data.table.surroundings(pixels, window.radius))
        present = (around != MISSING)[..., None]
        parts.append(pool_centres(votes[around] * present, guide[around], window))
    return F.normalize(torch.cat(parts), dim=-1)
