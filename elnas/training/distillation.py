"""Batches from which one network learns the teachers' opinion of every pixel around the labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.front import FrontEnd
from elnas.features.window import Window, distances_from_centre
from elnas.network.blocks import crop
from elnas.network.head import pool_centres, pool_drawn
from elnas.network.network import Network
from elnas.scene.sampling.pixels import MISSING, draw
from elnas.training.batches import Batches
from elnas.training.collages import make_collages
from elnas.training.inputs import TrainingSet
from elnas.training.options import OptimiserConfig
from elnas.training.teaching import Teaching

PIXELS_A_WINDOW = 10  # pixels that a batch has, for each of its labelled windows
NEARNESS = 0.3  # a pixel is drawn as exp(-this × its distance from the window's centre)
MIXTURE_SHARE = 0.25  # of the pixels of a batch
COLLAGE_SHARE = 0.25  # of the tiles
TILE_MARGIN = 3  # rows and columns with a target on each side of a tile's centre, at most
TILE_PIXELS_A_WINDOW = 36
FEWEST_TILES = 6
SMOOTHING = 0.5  # the share of a target that is its window's, where the teachers learn from fields
CHUNK = 2048  # pixels whose surroundings are pooled at once


class DistillationBatches(Batches):
    """Single pixels and mixtures for a network without reach, and tiles and collages for one with.

    Given the network's `window`, two things are added as far as the teachers gain from neighbours:
    the targets lean towards their window's, and the labels teach through the window.
    """

    def __init__(
        self,
        data: TrainingSet,
        front: FrontEnd,
        recipe: OptimiserConfig,
        device: torch.device,
        teaching: Teaching,
        window: Window | None = None,
    ) -> None:
        super().__init__(data, front, recipe, device)
        truth = teaching.votes.square()
        self._label_weight = 0.0
        if window:
            self._label_weight = teaching.neighbour_share
            pooled = _pool_everywhere(data, teaching.votes, window).square()
            truth = torch.lerp(truth, pooled, SMOOTHING * teaching.neighbour_share)
        self._truth = torch.cat([truth, teaching.mixture_votes.square()]).to(device)
        mixtures = self._tensor(front(teaching.mixtures.numpy()))
        self.features = torch.cat([self.features, mixtures])
        self._running_nearness = np.cumsum(
            np.exp(-NEARNESS * distances_from_centre(data.table.radius))
        )

    def loss(self, network: Network, size: int, rng: np.random.Generator) -> Tensor:
        """Return the cross-entropy of one batch, whose pixels grow in number with `size`."""
        if network.reach:
            return self._tile_loss(network, size, rng)
        return self._pixel_loss(network, size, rng)

    def _pixel_loss(self, network: Network, size: int, rng: np.random.Generator) -> Tensor:
        genotype = network.genotype
        count = PIXELS_A_WINDOW * size
        items = self._draw_windows(count, genotype.balance, rng)
        places = draw(self._running_nearness, len(items), rng)
        pixels = self._table.windows.reshape(len(self._targets), -1)[items, places]
        pixels = np.where(self._table.valid[pixels], pixels, self._table.centres[items])
        if len(self.features) > len(self._table):
            mixed = int(MIXTURE_SHARE * len(pixels))
            pixels[:mixed] = rng.integers(len(self._table), len(self.features), mixed)
        labelled = items[:size] if self._label_weight else items[:0]
        voters = self._draw_within(network, labelled, rng) if len(labelled) else labelled[:, None]

        index = self._tensor(np.concatenate([pixels, voters.ravel()]))
        x = self._disturb(self.features[index][:, None, None], genotype.noise, rng)
        logits = network.pixel_logits(x)[:, 0, 0]
        loss = F.cross_entropy(logits[: len(pixels)], self._truth[index[: len(pixels)]])
        if not len(labelled):
            return loss
        pooled = pool_drawn(logits[len(pixels) :].unflatten(0, voters.shape))
        return loss + self._label_loss(pooled, labelled)

    def _tile_loss(self, network: Network, size: int, rng: np.random.Generator) -> Tensor:
        genotype = network.genotype
        radius = min(network.reach + max(genotype.pool, TILE_MARGIN), self._table.radius)
        count = max(TILE_PIXELS_A_WINDOW * size // (2 * radius + 1) ** 2, FEWEST_TILES)
        items = self._draw_windows(count, genotype.balance, rng)
        tiles = self._squares(items, radius)
        pasted = np.flatnonzero(rng.random(len(tiles)) < COLLAGE_SHARE)
        collages = make_collages(pasted, rng.integers(len(tiles), size=len(pasted)), radius, rng)
        tiles[pasted] = collages.assemble(tiles)

        index = self._tensor(tiles)
        x = self._disturb(self.features[index], genotype.noise, rng)
        logits = network.pixel_logits(x)
        truth = self._truth[crop(index, network.reach)]
        valid = crop(self._tensor(self._table.valid[tiles]), network.reach)
        losses = F.cross_entropy(logits.flatten(0, 2), truth.flatten(0, 2), reduction="none")
        loss = (losses * valid.flatten()).sum() / valid.sum()
        if not self._label_weight:
            return loss
        margin = radius - genotype.read_radius
        pooled = network.pool(crop(logits, margin), crop(x, margin))[:, 0, 0]
        return loss + self._label_loss(pooled, items)

    def _label_loss(self, logits: Tensor, items: np.ndarray) -> Tensor:
        targets = self._tensor(self._targets[items])
        loss = F.cross_entropy(logits, targets, label_smoothing=self.recipe.smoothing)
        return self._label_weight * loss


def _pool_everywhere(data: TrainingSet, votes: Tensor, window: Window) -> Tensor:
    """Return each pixel's normalised votes after the window, over the neighbours in the table."""
    guide = torch.from_numpy(data.guide(data.table.spectra))
    parts = []
    for pixels in np.split(np.arange(len(votes)), range(CHUNK, len(votes), CHUNK)):
        around = torch.from_numpy(data.table.surroundings(pixels, window.radius))
        present = (around != MISSING)[..., None]
        parts.append(pool_centres(votes[around] * present, guide[around], window))
    return F.normalize(torch.cat(parts), dim=-1)
