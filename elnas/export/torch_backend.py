"""The torch back end: a trained network as it stands, on the CPU or on CUDA."""

import copy
import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from elnas.errors import ElnasError, Option
from elnas.features.front import DARKEST, FrontEnd
from elnas.network.blocks import crop
from elnas.network.checkpoint import Model, load_model
from elnas.runtime.backends.agreement import check_agreement
from elnas.runtime.backends.cache import sha256
from elnas.runtime.mapping.tiling import Lane, TiledBackend
from elnas.runtime.model.card import OUTPUTS, PROBABILITIES, ModelCard, Shape
from elnas.runtime.model.checksum import seal
from elnas.runtime.options import EngineOptions
from elnas.training.device_choice import pick_device

MAX_GRAPHS = 8  # input shapes whose CUDA graphs a lane keeps


class Projection(nn.Module):
    mean: Tensor
    matrix: Tensor
    gauge: Tensor

    def __init__(self, front: FrontEnd) -> None:
        super().__init__()
        for name, array in vars(front).items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def forward(self, pixels: Tensor) -> Tensor:
        centred = pixels - self.mean
        return centred @ self.matrix / (1 + centred @ self.gauge[:, None]).clamp(min=DARKEST)


class PixelsToClasses(nn.Module):
    """The graph's outputs in torch, and then the probabilities.

    With `half`, the network but not the front end is FP16.
    """

    centres: Tensor

    def __init__(self, model: Model, radius: int, half: bool = False) -> None:
        super().__init__()
        self.front, self.whiten = Projection(model.front), Projection(model.novelty.front)
        self.network, self.inverse_temperature = (
            copy.deepcopy(model.network),
            model.inverse_temperature,
        )
        self.register_buffer("centres", torch.tensor(model.novelty.centres, dtype=torch.float32))
        self._radius = radius
        self._unused_rim = radius - model.genotype.read_radius  # version 1 cards may declare more
        self._half = half
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        features = self.front(crop(pixels, self._unused_rim))
        with torch.autocast(pixels.device.type, torch.float16, self._half, cache_enabled=False):
            logits = self.network(features)
        probabilities = (self.inverse_temperature * logits).softmax(-1)
        confidence, classes = probabilities.max(-1)
        point = self.whiten(crop(pixels, self._radius))
        nearest = ((self.centres**2).sum(1) - 2 * point @ self.centres.T).amin(-1)
        return classes.int(), confidence, nearest + (point**2).sum(-1), probabilities


class TorchBackend(TiledBackend):
    def __init__(
        self, model: Model, card: ModelCard, device: torch.device, half: bool = False
    ) -> None:
        self._model = model
        self._stored_card = card
        is_cuda = device.type == "cuda"
        card = card.model_copy(update={"precision": "fp16"}) if half else card
        device_name = torch.cuda.get_device_name(device) if is_cuda else "CPU"
        super().__init__(card, f"torch {torch.__version__}", device_name)
        self.module = PixelsToClasses(model, card.radius, half).to(device)
        self._device = device
        launching = threading.Lock()
        for _ in range(2 if is_cuda else 1):
            self.add_lane(
                CudaLane(self.module, launching, self.seconds) if is_cuda else _CpuLane(self.module)
            )

    @cached_property
    def onnx_sha256(self) -> str:  # type: ignore[override]
        """The hash of the FP32 file that the model exports to."""
        from elnas.export.network_graph import network_graph  # only records need onnx

        graph = network_graph(self._model, self._stored_card)
        return sha256(seal(graph.SerializeToString()))

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        tensor = torch.tensor(pixels, device=self._device)
        self.module(tensor)
        with torch.profiler.profile() as profiler:
            self.module(tensor)[0].cpu()
        kind = "self_device_time_total" if tensor.is_cuda else "self_cpu_time_total"
        times = {event.key: getattr(event, kind) / 1e6 for event in profiler.key_averages()}
        return {
            name: seconds
            for name, seconds in times.items()
            if name.startswith("aten::") and seconds
        }


class _CpuLane(Lane):
    def __init__(self, module: nn.Module) -> None:
        self._module, self._memory, self._input = module, torch.empty(0), torch.empty(0)

    def _allocate(self, size: int) -> Tensor:
        return torch.empty(size)

    def buffer(self, shape: Shape) -> np.ndarray:
        if (size := math.prod(shape)) > len(self._memory):
            self._memory = self._allocate(size)
        self._input = self._memory[:size].view(shape)
        return self._input.numpy()

    def run(self, probabilities: bool = False) -> dict[str, np.ndarray]:
        return _named(self._module(self._input), probabilities)


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    pixels: Tensor
    outputs: tuple[Tensor, ...]
    on_host: list[Tensor]


class CudaLane(_CpuLane):
    """Pinned buffers, a stream of its own, and one captured graph for each input shape."""

    def __init__(
        self, module: nn.Module, launching: threading.Lock, seconds: dict[str, float]
    ) -> None:
        super().__init__(module)
        self._seconds = seconds
        self._stream = torch.cuda.Stream()
        self._launching = launching
        self._graphs: OrderedDict[torch.Size, _Captured] = OrderedDict()

    def _allocate(self, size: int) -> Tensor:
        with self._launching:
            return torch.empty(size, pin_memory=True)

    def run(self, probabilities: bool = False) -> dict[str, np.ndarray]:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(4)]
        with self._launching, torch.cuda.stream(self._stream):  # nothing else during a capture
            if self._input.shape not in self._graphs:
                self._capture()
            self._graphs.move_to_end(self._input.shape)
            graph, pixels, outputs, on_host = self._graphs[self._input.shape]
            events[0].record()
            pixels.copy_(self._input, non_blocking=True)
            events[1].record()
            graph.replay()
            events[2].record()
            for host, output in zip(on_host[: len(OUTPUTS) + probabilities], outputs, strict=False):
                host.copy_(output, non_blocking=True)
            events[3].record()
        events[3].synchronize()
        milliseconds = events[0].elapsed_time(events[1]) + events[2].elapsed_time(events[3])
        self._seconds["copy"] += milliseconds / 1e3
        return {name: values.copy() for name, values in _named(on_host, probabilities).items()}

    def _capture(self) -> None:
        if len(self._graphs) == MAX_GRAPHS:
            self._graphs.popitem(last=False)
        pixels, graph = self._input.cuda(), torch.cuda.CUDAGraph()
        for _ in range(2):  # cuDNN picks its kernels outside the capture
            self._module(pixels)
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            classes, *scores = self._module(pixels)
            outputs = classes, *(score.float() for score in scores)
        on_host = [torch.empty(x.shape, dtype=x.dtype, pin_memory=True) for x in outputs]
        self._graphs[self._input.shape] = _Captured(graph, pixels, outputs, on_host)


def _named(outputs: Sequence[Tensor], probabilities: bool) -> dict[str, np.ndarray]:
    names = (*OUTPUTS, PROBABILITIES) if probabilities else OUTPUTS
    return {name: output.numpy() for name, output in zip(names, outputs, strict=False)}


def open_torch(path: Path, options: EngineOptions) -> TorchBackend:
    """In FP16, the model is first checked against FP32 on the windows that it kept."""
    (model, card), device = load_model(path), pick_device(options.device)
    if options.fp16 and device.type != "cuda":
        raise ElnasError(Option("fp16", True), " needs a GPU that torch can use. Run elnas doctor.")
    if options.threads:
        torch.set_num_threads(options.threads)
    backend = TorchBackend(model, card, device, options.fp16)
    if options.fp16:
        pixels = model.windows.within(card.radius)
        exact = TorchBackend(model, card, torch.device("cpu")).predict(pixels)
        check_agreement(exact, backend.predict(pixels), backend.card, f"{path} in FP16")
    return backend
