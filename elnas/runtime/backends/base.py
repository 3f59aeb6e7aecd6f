"""The one interface over every back end: stored lines and their recipe in, named outputs out.

A *sweep* takes some columns of a scene through a model, from top to bottom. The native and the CUDA
engine keep the last lines' results in it. `tiling` adapts runtimes that take whole tiles.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from elnas.runtime.model.card import ModelCard, Precision
from elnas.scene.values.recipe import Recipe

B = TypeVar("B", bound="Backend")

CPU_TILE_BYTES = 20 << 20  # of working memory
ALL_CPU_TILES_BYTES = 64 << 20
GPU_TILE_BYTES = 160 << 20
MAX_TILE_BYTES = 2 << 30
WIDEST_SWEEP = 1100  # columns
KEPT_SWEEPS = 4  # that `Backend.run` holds on to


class Prediction(NamedTuple):
    """The graph's outputs, all of one shape."""

    classes: np.ndarray  # int32 index into the card's classes
    confidence: np.ndarray  # float32, 0 to 1
    novelty: np.ndarray  # float32, novel above NOVELTY_THRESHOLD

    @staticmethod
    def join(parts: Sequence["Prediction"], shape: Sequence[int] = (-1,)) -> "Prediction":
        """Return the parts' pixels one after another, in this shape."""
        outputs = zip(*parts, strict=True)
        return Prediction(*(np.concatenate(output, axis=None).reshape(shape) for output in outputs))


class Outputs(dict[str, np.ndarray]):
    """Arrays by name: a `Prediction`'s, "invalid", and on request "probabilities".

    The last has one more axis than the others, for the classes.
    """

    @classmethod
    def empty(cls, shape: Sequence[int], probabilities: int = 0) -> "Outputs":
        """Return arrays to fill, with so many probabilities a pixel. No pixel is invalid yet."""
        outputs = cls(
            classes=np.empty(shape, np.int32),
            confidence=np.empty(shape, np.float32),
            novelty=np.empty(shape, np.float32),
            invalid=np.zeros(shape, bool),
        )
        if probabilities:
            outputs["probabilities"] = np.empty((*shape, probabilities), np.float32)
        return outputs

    @property
    def prediction(self) -> Prediction:
        return Prediction(*(self[name] for name in Prediction._fields))

    def put(self, index: Any, part: dict[str, np.ndarray]) -> None:
        """Copy each of the part's arrays to this index of its namesake."""
        for name, values in part.items():
            self[name][index] = values


class Sweep(ABC):
    """Maps lines of some columns. One thread uses it at a time, and closes it in the end."""

    window: slice  # the scene's columns that `run` takes
    nbytes = 0  # of memory that it holds
    resources: ExitStack | None = None  # what it holds on a device
    keeps_lines = True  # else every run needs its halo above

    @abstractmethod
    def run(self, stored: np.ndarray, rows: np.ndarray, continues: bool) -> Outputs:
        """Take in lines, and return the `[lines, cols]` outputs that they complete.

        Args:
            stored: `[rows, window, bands]` of any real type, in any memory order.
            rows: The lines to take of it, in order.
            continues: Whether they follow the last run's. If not, the first 2 × radius of them
                complete nothing.
        """

    def close(self) -> None:
        """Free what the sweep holds on a device."""
        if self.resources:
            self.resources.close()


class Backend(ABC):
    """A loaded model. As a context manager it owns its device memory.

    Attributes:
        name: What really runs, such as "ONNX Runtime 1.23.2".
        device: "CPU", or the GPU's name.
        workers: How many sweeps can run side by side.
        seconds: The time that has gone into "convert" on the host, and into "copy" to and from
            a device, summed over the workers.
        resources: What it holds on a device.
    """

    def __init__(self, card: ModelCard, name: str, device: str, workers: int) -> None:
        self.card = card
        self.name = name
        self.device = device
        self.workers = workers
        self.seconds: dict[str, float] = Counter()  # type: ignore[assignment]
        self._kept: dict[tuple[int, bool], Sweep] = {}  # by width and probabilities, oldest first
        self._running = threading.Lock()
        self.resources = ExitStack()
        self._sweep_resources: set[ExitStack] = set()

    @abstractmethod
    def open_sweep(self, recipe: Recipe, columns: np.ndarray, probabilities: bool) -> Sweep:
        """Return a sweep. `columns` is the scene's column for each pixel of a line with its rim."""

    @abstractmethod
    def split_columns(self, cols: slice, height: int, is_followed: bool) -> list[slice]:
        """Return the columns of each sweep over so many lines.

        The lines are followed if the next ones start before these are done, as in a file.
        """

    @abstractmethod
    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        """Return the time of each layer in one run of this input."""

    @property
    def precision(self) -> Precision:
        """What it computes in."""
        return self.card.precision

    @property
    def tile_bytes(self) -> int:
        """The working memory from which a tile's default size follows."""
        share = min(CPU_TILE_BYTES, ALL_CPU_TILES_BYTES // self.workers)
        return share if self.device == "CPU" else GPU_TILE_BYTES

    def tile_size(self, asked: int | None = None) -> int:
        """Return the side of a tile's output. The map does not depend on it, so limits cap it.

        At a long radius a tile may exceed its memory budget, to keep the halo under half the work.
        """
        rim = 2 * self.card.radius
        side = math.isqrt(
            (MAX_TILE_BYTES if asked else self.tile_bytes) // self.card.bytes_per_pixel
        )
        largest = max(side, 4 * rim + 1) - rim
        return min(largest, asked or largest)

    def run(self, pixels: np.ndarray, probabilities: bool = False) -> Outputs:
        """Return the `[N, H, W]` outputs of `[N, H+2r, W+2r, bands]` in the model's units.

        The tiles go through sweeps side by side, and at radius 0 as one long line.
        """
        count, rows, cols, bands = pixels.shape
        rim = 2 * self.card.radius
        tiles = pixels if rim else pixels.reshape(-1, 1, cols, bands)
        lines = tiles.swapaxes(0, 1).reshape(tiles.shape[1], -1, bands)
        found = self.new_outputs((len(lines) - rim, lines.shape[1]), probabilities)
        with self._running:
            for part in spans(slice(0, lines.shape[1] - rim), WIDEST_SWEEP):
                stored = lines[:, part.start : part.stop + rim]
                sweep = self._kept_sweep(stored.shape[1], probabilities)
                found.put(np.s_[:, part], sweep.run(stored, np.arange(len(lines)), False))
        for name, values in found.items():
            by_tile = values.reshape(len(values), -1, cols, *values.shape[2:]).swapaxes(0, 1)
            shape = count, rows - rim, cols - rim, *values.shape[2:]
            found[name] = by_tile[:, :, : cols - rim].reshape(shape)
        return found

    def predict(self, pixels: np.ndarray) -> Prediction:
        """Return the graph's outputs for its input."""
        return self.run(pixels).prediction

    def new_outputs(self, shape: Sequence[int], probabilities: bool) -> Outputs:
        """Return arrays for this model's outputs."""
        return Outputs.empty(shape, len(self.card.classes) if probabilities else 0)

    @contextmanager
    def sweep_resources(self) -> Iterator[ExitStack]:
        """Yield the stack of a sweep that is being opened. An error closes it, or else `close`."""
        stack = ExitStack()
        self._sweep_resources.add(stack)
        stack.callback(self._sweep_resources.discard, stack)
        try:
            yield stack
        except BaseException:
            stack.close()
            raise

    def close(self) -> None:
        """Free what the back end holds, with any sweeps that are still open."""
        self._kept.clear()
        with self.resources:
            for stack in list(self._sweep_resources):
                self.resources.push(stack)

    def __enter__(self: B) -> B:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _kept_sweep(self, width: int, probabilities: bool) -> Sweep:
        key = width, probabilities
        sweep = self._kept.pop(key, None)
        if sweep is None:
            recipe = Recipe.of_model_values(np.array(self.card.bands.means, np.float32))
            sweep = self.open_sweep(recipe, np.arange(width), probabilities)
        self._kept[key] = sweep
        if len(self._kept) > KEPT_SWEEPS:
            self._kept.pop(next(iter(self._kept))).close()
        return sweep


def spans(whole: slice, longest: int) -> Iterator[slice]:
    """Yield the fewest equal parts within `longest`; a sliver at the end would be mostly halo."""
    length = whole.stop - whole.start
    count = -(-length // longest)
    for i in range(count):
        yield slice(whole.start + i * length // count, whole.start + (i + 1) * length // count)
