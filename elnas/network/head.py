"""The head of a dense network: every pixel votes, and a window sums the votes around each one.

A vote is the root of the class probabilities. Summing roots lies between averaging logits, which
one foreign pixel can sway, and averaging probabilities. `export.head_graph` is its ONNX form.
"""

import functools

import torch
from torch import Tensor

from elnas.features.window import Window, round_weights
from elnas.network.blocks import crop, depthwise

FAINTEST_VOTE = 1e-12  # keeps the logarithm finite
CHUNK_VALUES = 1 << 22  # that `window_shares` holds at once


def to_votes(logits: Tensor) -> Tensor:
    return (logits.log_softmax(-1) / 2).exp()


def from_votes(votes: Tensor) -> Tensor:
    """Return logits. Votes need not be normalised, since a common factor only shifts them."""
    return 2 * votes.clamp(min=FAINTEST_VOTE).log()


def pool_votes(votes: Tensor, guide: Tensor, window: Window) -> Tensor:
    """Return the weighted sums of `[N, H, W, classes]`, without the rim that lacks neighbours.

    `guide` holds the components in which pixels are compared, on the same grid.
    """
    if not window.radius:
        return votes
    if window.edge_stop is None:
        return depthwise(votes, _round_kernel(window, votes.device), padding=0)
    for axis in (2, 1):  # along the rows, then down the columns
        votes, guide = _pool_along(axis, votes, guide, window)
    return votes


def pool_centres(votes: Tensor, guide: Tensor, window: Window) -> Tensor:
    """Return `[N, classes]`, the pooled votes at the centres of squares `[N, S, S, classes]`."""
    margin = votes.shape[1] // 2 - window.radius
    return pool_votes(crop(votes, margin), crop(guide, margin), window)[:, 0, 0]


def pool_drawn(logits: Tensor) -> Tensor:
    """Return a window's logits from those of a few pixels `[..., pixels, classes]`.

    Drawn by `window_shares`, they stand in for the whole window at a fraction of its cost.
    """
    return from_votes(to_votes(logits).mean(-2))


def window_shares(guide: Tensor, window: Window) -> Tensor:
    """Return `[N, S × S]`: each pixel's share in the sum at the centre of its square."""
    size = guide.shape[1]
    own_channel = torch.eye(size * size, device=guide.device).view(1, size, size, -1)
    parts = guide.split(max(CHUNK_VALUES // size**4, 1))
    weights = torch.cat(
        [pool_centres(own_channel.expand(len(part), -1, -1, -1), part, window) for part in parts]
    )
    return weights / weights.sum(1, keepdim=True)


@functools.cache  # a CUDA graph cannot capture the copy to the device
def _round_kernel(window: Window, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.as_tensor(round_weights(window.radius, window.decay)[None], device=device)


def _pool_along(axis: int, votes: Tensor, guide: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """Return the sums along one axis, and the guide at their centres."""
    assert window.edge_stop is not None
    length = votes.shape[axis] - 2 * window.radius

    def shifted(x: Tensor, offset: int) -> Tensor:
        return x.narrow(axis, window.radius + offset, length)

    centre = shifted(guide, 0)
    summed = shifted(votes, 0)
    for distance in range(1, window.radius + 1):
        for offset in (-distance, distance):
            contrast = (shifted(guide, offset) - centre).square().sum(-1, keepdim=True)
            weight = (-window.decay * distance - window.edge_stop * contrast).exp()
            summed = summed.addcmul(weight, shifted(votes, offset))
    return summed, centre
