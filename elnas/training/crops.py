"""Looks up squares of tile pixels on the device, under random rotations and reflections."""

import numpy as np
import torch
from torch import Tensor

from elnas.scene.sampling.tiles import Tiles
from elnas.training.batches import turns
from elnas.training.collages import wide_masks
from elnas.training.device import Random, rows, to_tensor

MASKS = 256


class Cropper:
    """Cuts squares of one side out of the tiles."""

    def __init__(self, tiles: Tiles, side: int, device: torch.device) -> None:
        layout = tiles.layout(side // 2)
        self._index, self._position, self._stride = (to_tensor(part, device) for part in layout)
        offsets = np.indices((side, side)) - side // 2
        self._down, self._across = (to_tensor(turns(axis), device) for axis in offsets)
        self._masks = to_tensor(wide_masks(MASKS, side, np.random.default_rng(0)), device)

    def around(self, pixels: Tensor, random: Random) -> Tensor:
        """Return the indices `[n, side, side]` of the squares around these pixels."""
        turn = random.integers(len(self._down), len(pixels))
        centres = self._position[pixels][:, None, None]
        strides = self._stride[pixels][:, None, None]
        return rows(self._index, centres + self._down[turn] * strides + self._across[turn])

    def collages(self, squares: Tensor, share: float, random: Random) -> Tensor:
        """Return the squares, of which a share have part of the previous one pasted in."""
        masks = self._masks[random.integers(MASKS, len(squares))]
        is_whole = random.uniform(len(squares), 1, 1) >= share
        return torch.where(masks | is_whole, squares, squares.roll(1, 0))
