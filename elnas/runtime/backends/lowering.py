"""Lowers a model's layers to the operations of the C and CUDA engines, and assigns their stages.

A layer that looks r lines ahead lags r lines behind its sources. Layers with the same lag form a
stage. The stage's number is twice the lag, plus one for sums along the line: those need no later
line, but must wait until their own line is complete.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elnas.runtime.model import layers
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.fused_model import FusedModel
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.scene.values.recipe import Recipe

Operation = IntEnum(  # as in native/c/engine.h
    "Operation",
    "STAGE LOAD STORE MARKS PROJECT MIX SIGMOID ABSOLUTE BRIGHTNESS DIVIDE LOGARITHM PRODUCT "
    "SQUARED_LENGTH MINIMUM GAUSSIANS VOTES DEPTHWISE SUM_ACROSS SUM_DOWN OUTPUT",
    start=0,
)
LATE_ACTIVATIONS = {"Sigmoid": Operation.SIGMOID, "Abs": Operation.ABSOLUTE}


@dataclass(eq=False)
class Task:
    """An operation and its result."""

    operation: Operation
    name: str  # for profiles
    stage: int
    outputs: int  # channels of the result
    channels: int  # that the operation loops over
    blocks: list["Task"] = field(default_factory=list)  # sources that it reads at the same pixels
    rings: list["Task"] = field(default_factory=list)  # and those whose neighbours it reads
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))  # of a mix, only the bias
    terms: tuple[layers.Term, ...] = ()
    size: int = 0  # taps on each side of the centre, or a number of Gaussians
    dilation: int = 1
    has_relu: bool = False

    @property
    def lag(self) -> int:
        return self.stage // 2


class Lowered(NamedTuple):
    """A dense model as the engines run it."""

    tasks: list[Task]  # by stage, each after its sources; the last is the output
    centre: np.ndarray  # the spectrum that is subtracted as pixels are read
    radius: int
    classes: int

    def ring_depths(self) -> dict[Task, int]:
        """Return each result that a later stage reads, with the number of lines to keep of it."""
        depths: dict[Task, int] = {}
        for task in self.tasks:
            looks_up = task.operation in (Operation.DEPTHWISE, Operation.SUM_DOWN)
            above = task.size * task.dilation if looks_up else 0
            for source in task.blocks + task.rings:
                if source.stage != task.stage:
                    depths[source] = max(depths.get(source, 1), task.lag - source.lag + above + 1)
        return depths


def lowering_obstacle(file: OnnxFile, engine: str) -> str | None:
    """Return why the named engine cannot run a file, or None if it can."""
    if file.card.mode == "patch":
        return f"{file.source} is a patch-mode model, and {engine} runs only dense ones."
    if not file.layers_json:
        return f"{file.source} holds no list of layers for {engine}. Export it again."
    if not file.is_as_exported:
        return (
            f"Another tool has rewritten {file.source}, so the list of layers for {engine} may no "
            "longer be its graph. Export it again."
        )
    return None


def lower(model: FusedModel, card: ModelCard, recipe: Recipe | None = None) -> Lowered:
    """Return a dense model's tasks. If the recipe resamples, they read the scene's bands."""
    centre = next(layer.mean for layer in model.layers if isinstance(layer, layers.Project))
    if recipe and recipe.resampling:
        centre = recipe.means
    tasks: list[Task] = []
    results: list[Task] = []
    for index, (layer, outputs) in enumerate(zip(model.layers, model.channels, strict=True)):
        name = f"{layer.scope}/{layer.kind}_{index}"
        sources = [results[source] for source in layer.sources]
        if isinstance(layer, layers.Project):
            tasks.append(_projection(layer, name, centre, recipe))
        elif layer.reach:
            tasks += _neighbourhood(layer, name, sources)
        else:
            tasks += _pointwise(layer, name, sources, outputs)
        results.append(tasks[-1])

    invalid = Task(Operation.MARKS, "front/invalid", 0, 1, 1)
    classes = len(card.classes)
    sources = [results[model.scores], results[model.novelty], invalid]
    output = Task(Operation.OUTPUT, "head/classes", 2 * card.radius, classes, classes, sources)
    output.weights = np.array([model.inverse_temperature])
    tasks = sorted([*tasks, invalid, output], key=lambda task: task.stage)
    return Lowered(tasks, centre, card.radius, classes)


def _projection(
    layer: layers.Project, name: str, centre: np.ndarray, recipe: Recipe | None
) -> Task:
    """Return the task that reads the centred bands, followed by a flag for invalid pixels.

    Resampling is folded into the matrix. An invalid pixel then arrives as the scene's band means,
    and the flag's weight shifts it to the model's means.
    """
    matrix = layer.matrix.astype(np.float64)
    origin = centre.astype(np.float64)  # as the model sees it
    mark = np.zeros(matrix.shape[1])
    band_weights = matrix
    if recipe and (mixing := recipe.resampling):
        origin = origin @ mixing.matrix + mixing.bias
        mark = (mixing.means - origin) @ matrix
        band_weights = mixing.matrix @ matrix
    bias = (origin - layer.mean) @ matrix  # 0 for most models
    terms = (layers.Term(matrix=np.vstack([band_weights, mark]).T),)
    return Task(Operation.PROJECT, name, 0, len(bias), len(bias), weights=bias, terms=terms)


def _pointwise(layer: layers.AnyLayer, name: str, sources: list[Task], outputs: int) -> list[Task]:
    stage = max(source.stage for source in sources)

    def task(operation: Operation, *weights: Any) -> Task:
        inputs = sources[0].outputs
        return Task(operation, name, stage, outputs, inputs, sources, weights=np.ravel(weights))

    if isinstance(layer, layers.Brightness):
        return [task(Operation.BRIGHTNESS, layer.darkest)]
    if isinstance(layer, layers.Log):
        return [task(Operation.LOGARITHM, layer.low, layer.high)]
    if isinstance(layer, layers.Gaussians):
        gaussians = task(Operation.GAUSSIANS, [(-rate, weight) for rate, weight in layer.terms])
        gaussians.size = len(layer.terms)
        return [gaussians]
    if not isinstance(layer, layers.Mix):
        return [task(Operation[layer.kind.upper()])]  # a layer without weights
    mix = task(Operation.MIX, layer.bias)
    mix.channels = outputs
    mix.terms = layer.terms
    mix.has_relu = layer.activation == "Relu"
    if layer.activation not in LATE_ACTIVATIONS:
        return [mix]
    return [mix, Task(LATE_ACTIVATIONS[layer.activation], name, stage, outputs, outputs, [mix])]


def _neighbourhood(layer: layers.AnyLayer, name: str, sources: list[Task]) -> list[Task]:
    lag = max(source.lag for source in sources)
    channels = sources[0].outputs
    last_stage = 2 * (lag + layer.reach)

    def task(operation: Operation, stage: int, rings: list[Task], weights: np.ndarray) -> Task:
        shared = name, stage, channels, channels
        return Task(operation, *shared, rings=rings, weights=weights, size=layer.reach)

    if isinstance(layer, layers.Depthwise):
        weights = np.column_stack([layer.bias, layer.kernel.reshape(channels, -1)])
        depthwise = task(Operation.DEPTHWISE, last_stage, sources, weights)
        depthwise.size = layer.kernel.shape[-1] // 2
        depthwise.dilation = layer.dilation
        depthwise.has_relu = layer.in_cell
        return [depthwise]
    assert isinstance(layer, layers.EdgeWindow)
    rates = np.array([layer.decay, layer.edge_stop])
    across = task(Operation.SUM_ACROSS, 2 * lag + 1, sources, rates)
    return [across, task(Operation.SUM_DOWN, last_stage, [across, sources[1]], rates)]


class ArrayPool:
    """Packs arrays into one long array, each padded with zeros to a multiple of `alignment`."""

    def __init__(self, dtype: type, alignment: int = 1) -> None:
        self.size = 0
        self._parts: list[np.ndarray] = []
        self._dtype = dtype
        self._alignment = alignment

    def add(self, values: ArrayLike) -> int:
        """Append values, and return their offset."""
        start = self.size
        self._parts.append(np.ravel(values))
        self.size += self._parts[-1].size
        if padding := -self.size % self._alignment:
            self._parts.append(np.zeros(padding, self._dtype))
            self.size += padding
        return start

    def joined(self) -> np.ndarray:
        with np.errstate(over="ignore"):  # an overflow shows in the scores
            return np.concatenate(self._parts, dtype=self._dtype, casting="unsafe")
