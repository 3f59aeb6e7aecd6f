"""The interface of every back end: stored lines and their recipe in, named outputs out."""

import math
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from elnas.closing import Closing, closing_on_error
from elnas.runtime.model.card import ModelCard, Precision
from elnas.scene.values.recipe import Recipe

CPU_TILE_BYTES = 20 << 20  # of working memory
ALL_CPU_TILES_BYTES = 64 << 20
GPU_TILE_BYTES = 160 << 20
MAX_TILE_BYTES = 2 << 30
WIDEST_SWEEP = 1100  # columns
TIMED_RUNS = 5  # for `layer_seconds`
KEPT_SWEEPS = 4  # cached by `Backend.run`
MODEL_ID_DIGITS = 12


class Prediction(NamedTuple):
    """The graph's outputs, all of one shape."""

    classes: np.ndarray  # int32 index into the card's classes
    confidence: np.ndarray  # float32, 0 to 1
    novelty: np.ndarray  # float32, novel above NOVELTY_THRESHOLD

    @staticmethod
    def join(parts: Sequence["Prediction"], shape: Sequence[int] = (-1,)) -> "Prediction":
        """Concatenate the parts' pixels into this shape."""
        outputs = zip(*parts, strict=True)
        return Prediction(*(np.concatenate(output, axis=None).reshape(shape) for output in outputs))


class Outputs(dict[str, np.ndarray]):
    """Arrays by name: those of a `Prediction`, "invalid", and on request "probabilities".

    The probabilities have an extra last axis for the classes.
    """

    @classmethod
    def empty(cls, shape: Sequence[int], probabilities: int = 0) -> "Outputs":
        """Allocate outputs with this many probabilities per pixel. All pixels start as valid."""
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
        """Copy each array of `part` to this index of the array with the same name."""
        for name, values in part.items():
            self[name][index] = values


class Sweep(ABC):
    """Maps the lines of one range of columns. Not thread-safe; the caller closes it."""

    window: slice  # the scene's columns that `run` takes
    nbytes = 0  # of its buffers
    resources: ExitStack | None = None  # its device memory
    keeps_lines = True  # has rings; otherwise every run needs the halo above it

    @abstractmethod
    def run(self, stored: np.ndarray, rows: np.ndarray, continues: bool) -> Outputs:
        """Feed in lines, and return the `[lines, cols]` outputs that they complete.

        Args:
            stored: `[rows, window, bands]` of any real type, in any memory order.
            rows: The indices into `stored` of the lines to feed, in order.
            continues: Whether they follow the previous run's lines. If not, the first 2 × radius
                of them are halo and give no output.
        """

    def close(self) -> None:
        """Free the sweep's device memory."""
        if self.resources:
            self.resources.close()


class Backend(Closing, ABC):
    """A loaded model. As a context manager it frees its device memory on exit.

    Attributes:
        name: The runtime and its version, such as "ONNX Runtime 1.23.2".
        device: "CPU", or the GPU's name.
        workers: How many sweeps can run in parallel.
        seconds: Time spent in "convert" (on the host) and "copy" (to and from the device), summed
            over the workers.
        onnx_sha256: The hash of the model's ONNX file.
    """

    onnx_sha256 = ""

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
        """Return a sweep. `columns` has the scene's column for each pixel, halo included."""

    @abstractmethod
    def split_columns(self, cols: slice, height: int, is_pipelined: bool) -> list[slice]:
        """Split columns into sweeps, for a strip of this height.

        `is_pipelined`: the next strip starts before this one is done, as in a file.
        """

    @abstractmethod
    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        """Return the time of each layer in one run of this input."""

    @property
    def precision(self) -> Precision:
        """The precision that it computes in."""
        return self.card.precision

    @property
    def model_id(self) -> str:
        """What records call the model. Two fits can share a card, so it comes from the file."""
        return self.onnx_sha256[:MODEL_ID_DIGITS]

    @property
    def description(self) -> str:
        return f"{self.name} on {self.device}"

    @property
    def tile_bytes(self) -> int:
        """The memory budget that sets the default tile size."""
        share = min(CPU_TILE_BYTES, ALL_CPU_TILES_BYTES // self.workers)
        return share if self.device == "CPU" else GPU_TILE_BYTES

    def tile_size(self, asked: int | None = None) -> int:
        """Return the side of a tile's output: the one asked for, within the memory limit.

        At a long radius a tile may exceed its budget, to keep the halo under half the work.
        """
        halo = 2 * self.card.radius
        side = math.isqrt(
            (MAX_TILE_BYTES if asked else self.tile_bytes) // self.card.bytes_per_pixel
        )
        largest = max(side, 4 * halo + 1) - halo
        return min(largest, asked or largest)

    def run(self, pixels: np.ndarray, probabilities: bool = False) -> Outputs:
        """Return the `[N, H, W]` outputs of `[N, H+2r, W+2r, bands]` in the model's units.

        The tiles are laid side by side and swept together; at radius 0, as one long line.
        """
        count, rows, cols, bands = pixels.shape
        halo = 2 * self.card.radius
        tiles = pixels if halo else pixels.reshape(-1, 1, cols, bands)
        lines = tiles.swapaxes(0, 1).reshape(tiles.shape[1], -1, bands)
        found = self.new_outputs((len(lines) - halo, lines.shape[1]), probabilities)
        with self._running:
            for part in spans(slice(0, lines.shape[1] - halo), WIDEST_SWEEP):
                stored = lines[:, part.start : part.stop + halo]
                sweep = self._kept_sweep(stored.shape[1], probabilities)
                found.put(np.s_[:, part], sweep.run(stored, np.arange(len(lines)), False))
        for name, values in found.items():
            by_tile = values.reshape(len(values), -1, cols, *values.shape[2:]).swapaxes(0, 1)
            shape = count, rows - halo, cols - halo, *values.shape[2:]
            found[name] = by_tile[:, :, : cols - halo].reshape(shape)
        return found

    def predict(self, pixels: np.ndarray) -> Prediction:
        """Return the graph's outputs for its input."""
        return self.run(pixels).prediction

    def new_outputs(self, shape: Sequence[int], probabilities: bool) -> Outputs:
        """Allocate this model's outputs."""
        return Outputs.empty(shape, len(self.card.classes) if probabilities else 0)

    @contextmanager
    def sweep_resources(self) -> Iterator[ExitStack]:
        """Yield the exit stack for a new sweep. `close` unwinds it if the sweep has not."""
        stack = ExitStack()
        self._sweep_resources.add(stack)
        stack.callback(self._sweep_resources.discard, stack)
        with closing_on_error(stack):
            yield stack

    def close(self) -> None:
        """Free the back end's resources, and those of any sweeps that are still open."""
        self._kept.clear()
        with self.resources:
            for stack in list(self._sweep_resources):
                self.resources.push(stack)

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
    """Split into the fewest equal parts of at most `longest`; a sliver would be mostly halo."""
    length = whole.stop - whole.start
    count = -(-length // longest)
    for i in range(count):
        yield slice(whole.start + i * length // count, whole.start + (i + 1) * length // count)
