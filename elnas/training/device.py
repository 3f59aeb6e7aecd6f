"""Runs training steps on a CPU or a GPU through one code path.

A step keeps its data and its random numbers on the device, has fixed shapes and reads nothing
back. On CUDA it can therefore be captured once and replayed as a graph.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy.special import betaincinv
from torch import Tensor

WARM_UP_STEPS = 3  # run eagerly before a capture, so that lazy state exists
BETA_QUANTILES = 1024


class Random:
    """Seeded random numbers that are drawn on the device."""

    def __init__(self, device: torch.device, seed: int) -> None:
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, *shape: int) -> Tensor:
        """Return values from 0 up to 1."""
        return torch.rand(shape, generator=self.generator, device=self.device)

    def signed(self, *shape: int) -> Tensor:
        """Return values from -1 up to 1."""
        return 2 * self.uniform(*shape) - 1

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def integers(self, stop: int, *shape: int) -> Tensor:
        return torch.randint(stop, shape, generator=self.generator, device=self.device)

    def permutation(self, count: int) -> Tensor:
        return self.uniform(count).argsort()

    def weighted(self, cumulative: Tensor, count: int) -> Tensor:
        """Return `[..., count]` indices along the last axis of cumulative weights that end at 1."""
        return _search(cumulative, self.uniform(*cumulative.shape[:-1], count))

    def stratified(self, cumulative: Tensor, count: int) -> Tensor:
        """Return indices at evenly spaced points of the weights, in random order."""
        return _search(cumulative, (self.permutation(count) + self.uniform(count)) / count)


class GraphedStep:
    """Calls a step. On CUDA, it is captured after a few calls and replayed from then on.

    A replay writes into the same result tensor, so a caller must copy what it wants to keep.
    """

    def __init__(self, step: Callable[[], Tensor], random: Random) -> None:
        self._step = step
        self._random = random
        self._eager_calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> Tensor:
        if self._random.device.type != "cuda":
            return self._step()
        if self._eager_calls < WARM_UP_STEPS:
            self._eager_calls += 1
            with _side_stream():
                return self._step()
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            self._graph.register_generator_state(self._random.generator)
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._result = self._step()
        self._graph.replay()
        return self._result


def to_tensor(values: np.ndarray, device: torch.device) -> Tensor:
    """Return the values on the device, floats as float32."""
    if values.dtype.kind == "f":
        values = values.astype(np.float32, copy=False)
    return torch.as_tensor(np.ascontiguousarray(values), device=device)


def cumulative(weights: np.ndarray, device: torch.device) -> Tensor:
    """Return the running sums along the last axis, scaled to end at 1."""
    sums = np.cumsum(weights, axis=-1, dtype=np.float64)
    return to_tensor(sums / sums[..., -1:], device)


def rows(table: Tensor, index: Tensor) -> Tensor:
    """Return `table[index]`, in half the time that indexing takes on a CPU."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)


def beta_quantiles(strength: float) -> np.ndarray:
    """Return values whose uniform choice follows Beta(strength, strength), or ones for 0.

    Torch's own sampler takes no generator.
    """
    points = (np.arange(BETA_QUANTILES) + 0.5) / BETA_QUANTILES
    return betaincinv(strength, strength, points) if strength else np.ones_like(points)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch to one thread: the tensors are small, and any machine then gives one result."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _search(cumulative: Tensor, points: Tensor) -> Tensor:
    found = torch.searchsorted(cumulative, points, right=True)
    return found.clamp(max=cumulative.shape[-1] - 1)


@contextmanager
def _side_stream() -> Iterator[None]:
    """Run the block on another stream, as torch requires of the warm-up before a capture."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield
    torch.cuda.current_stream().wait_stream(stream)
