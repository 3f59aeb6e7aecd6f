"""A model's list of fused layers, and its form in the ONNX metadata.

The JSON refers to each array by the name of the graph's tensor, so weights are stored once.
"""

import base64
import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field, ValidationError, model_validator

from elnas.errors import ElnasError
from elnas.records import Frozen, explain
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.layers import AnyLayer, Depthwise, PatchMean, Positive, Project

# The list's key in the ONNX metadata, for each version of its format. Version 2 adds dilation.
# A release that does not know a file's key runs its graph on ONNX Runtime.
LAYERS_KEYS = ("elnas.layers.1", "elnas.layers.2")

# Above what the largest genotype and kernel machine need. They bound the engine's memory.
MAX_LAYERS = 1000
MAX_CHANNELS = 1 << 16  # of all layers together
MAX_WEIGHTS = 1 << 26


class FusedModel(Frozen):
    """A validated list of layers, each after its sources.

    The class probabilities are the softmax of the `scores` layer times `inverse_temperature`.
    That layer has a channel for each class, and may have padding channels after them.
    """

    layers: tuple[AnyLayer, ...] = Field(min_length=1, max_length=MAX_LAYERS)
    scores: int = Field(ge=0)
    novelty: int = Field(ge=0)
    inverse_temperature: Positive

    @cached_property
    def channels(self) -> list[int]:
        """Each layer's number of channels."""
        found: list[int] = []
        for index, layer in enumerate(self.layers):
            if not all(0 <= source < index for source in layer.sources):
                raise ValueError(f"layer {index} reads one that does not come before it")
            if layer.source_count not in (None, len(layer.sources)):
                raise ValueError(f"layer {index} has the wrong number of sources")
            found.append(layer.channels([found[source] for source in layer.sources]))
        return found

    @cached_property
    def reaches(self) -> list[int]:
        """Each layer's receptive radius, through all the layers before it."""
        found: list[int] = []
        for layer in self.layers:
            found.append(layer.reach + max((found[i] for i in layer.sources), default=0))
        return found

    @model_validator(mode="after")
    def _consistent(self) -> "FusedModel":
        if sum(self.channels) > MAX_CHANNELS:
            raise ValueError(f"there are more than {MAX_CHANNELS:,} channels")
        if max(self.scores, self.novelty) >= len(self.layers):
            raise ValueError("an output refers to a layer that does not exist")
        if self.channels[self.novelty] != 1:
            raise ValueError("the novelty has several channels")
        return self

    def mismatch(self, card: ModelCard) -> str | None:
        """Return how the layers contradict a model card, or None if they do not."""
        bands = {len(layer.mean) for layer in self.layers if isinstance(layer, Project)}
        if bands != {len(card.bands.used)}:
            return "they read another number of bands"
        if self.channels[self.scores] < len(card.classes):
            return "they score too few classes"
        if card.mode == "patch":
            return None
        if any(isinstance(layer, PatchMean) for layer in self.layers):
            return "they average over a patch"
        return "they look beyond its radius" if max(self.reaches) > card.radius else None

    def as_metadata(self, tensors: Mapping[str, np.ndarray]) -> dict[str, str]:
        """Return the list as JSON, under the key of the oldest format that can express it.

        Arrays that are among `tensors` are stored by name, and the others by value.
        """
        floats = [(name, tensor) for name, tensor in tensors.items() if tensor.dtype == np.float32]
        names = {tensor.tobytes(): name for name, tensor in reversed(floats)}

        def refer(array: np.ndarray) -> dict[str, Any]:
            content = array.astype("<f4").tobytes()
            if content in names:
                return {"shape": array.shape, "tensor": names[content]}
            if not array.any():
                return {"shape": array.shape}
            return {"shape": array.shape, "base64": base64.b64encode(content).decode()}

        if any(isinstance(layer, Depthwise) and layer.dilation > 1 for layer in self.layers):
            return {LAYERS_KEYS[1]: self.model_dump_json(context=refer)}
        new_fields = {"layers": {"__all__": {"dilation"}}}
        return {LAYERS_KEYS[0]: self.model_dump_json(context=refer, exclude=new_fields)}

    @classmethod
    def parse(
        cls, text: str, tensors: Mapping[str, np.ndarray], card: ModelCard, source: object
    ) -> "FusedModel":
        """Parse and validate the JSON of `as_metadata`; `source` names the file in errors."""
        try:
            model = cls.model_validate(json.loads(text), context=_ArrayFinder(tensors))
        except (ValueError, RecursionError) as error:
            problem = explain(error) if isinstance(error, ValidationError) else error
            raise ElnasError(f"{source}: the list of layers is damaged ({problem}).") from error
        if mismatch := model.mismatch(card):
            raise ElnasError(f"{source}: the layers do not match the model card: {mismatch}.")
        return model


class _Reference(Frozen):
    """An array in the JSON. With neither a tensor nor values, it is all zeros."""

    shape: tuple[int, ...] = Field(min_length=1, max_length=3)
    tensor: str | None = None
    base64: str | None = None


class _ArrayFinder:
    """Resolves references to arrays, and raises once they add up to too many weights."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self._tensors = tensors
        self._left = MAX_WEIGHTS

    def __call__(self, fields: Any) -> np.ndarray:
        reference = _Reference.model_validate(fields)
        self._left -= math.prod(reference.shape)
        if min(reference.shape) < 1 or self._left < 0:
            raise ValueError("an array is empty or too large")
        if reference.base64 is not None:
            return np.frombuffer(base64.b64decode(reference.base64), "<f4").reshape(reference.shape)
        if reference.tensor is None:
            return np.zeros(reference.shape, np.float32)
        if reference.tensor not in self._tensors:
            raise ValueError("the graph lacks a tensor")
        return self._tensors[reference.tensor].reshape(reference.shape)
