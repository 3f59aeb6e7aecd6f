"""Packs a model's weights in the order in which the kernels read them."""

import numpy as np

TILE = 8  # channels
STEP = 16  # inputs that one product takes
# In a step of the projection a lane holds four adjacent bands. Tensor cores take its first two
# from the first half of their inputs, and the others from the second.
BAND_ORDER = np.arange(STEP).reshape(4, 2, 2).swapaxes(0, 1).ravel()


def padded(values: np.ndarray, *multiples: int) -> np.ndarray:
    """Zero-pad the first axes to multiples of these numbers."""
    margins = [(0, -size % step) for size, step in zip(values.shape, multiples, strict=False)]
    return np.pad(values, margins + [(0, 0)] * (values.ndim - len(multiples)))


def to_bf16(values: np.ndarray) -> np.ndarray:
    """Round float32 values to BF16, still stored as float32."""
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def fragments(matrix: np.ndarray, parts: int) -> np.ndarray:
    """Split `[inputs, outputs]` into BF16 parts, in the fragment layout of mma.m16n8k16."""
    rest = np.array(padded(matrix, STEP, TILE), np.float32, order="C")
    split = []
    for _ in range(parts):
        split.append(to_bf16(rest))
        rest -= split[-1]
    halves = (np.stack(split).view(np.uint32) >> 16).astype("<u2")
    # part, step, register, lane in its quad, half of the register, tile, quad
    halves = halves.reshape(parts, -1, 2, 4, 2, rest.shape[1] // TILE, TILE)
    return halves.transpose(1, 5, 0, 6, 3, 2, 4).ravel().view(np.float32)


def projection_fragments(matrix: np.ndarray, parts: int) -> np.ndarray:
    """Return `fragments` of `[bands, outputs]`, for bands in the order in which they are read."""
    steps = padded(matrix, STEP).reshape(-1, STEP, matrix.shape[1])
    return fragments(steps[:, BAND_ORDER].reshape(-1, matrix.shape[1]), parts)


def by_tile(weights: np.ndarray) -> np.ndarray:
    """Return `[channels, numbers]` as `[tile, numbers, channel in the tile]`."""
    return padded(weights, TILE).reshape(-1, TILE, weights.shape[1]).swapaxes(1, 2)
