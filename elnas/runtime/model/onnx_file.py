"""Reads the model card and the layers of an ONNX file, without ONNX Runtime or the onnx package."""

import hashlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from elnas.errors import ElnasError
from elnas.runtime.model.card import CARD_KEY, ModelCard
from elnas.runtime.model.checksum import SEAL_KEY, check_seal
from elnas.runtime.model.fused_model import LAYERS_KEYS, FusedModel

# Field numbers and types from onnx.proto.
MODEL_GRAPH = 7
MODEL_METADATA = 14
ENTRY_KEY = 1
ENTRY_VALUE = 2
GRAPH_INITIALIZER = 5
TENSOR_TYPE = 2
TENSOR_NAME = 8
TENSOR_BYTES = 9
FLOAT_TYPES = {1: "<f4", 10: "<f2"}

VARINT = 0
DELIMITED = 2
FIXED_SIZES = {1: 8, 5: 4}


class OnnxFile:
    """An ONNX file's bytes. Raises if it is damaged or not from elnas; `source` names it."""

    def __init__(self, content: bytes, source: object) -> None:
        self.content = content
        self.source = source
        try:
            entries = [dict(_fields(entry)) for entry in _messages(content, MODEL_METADATA)]
            self.metadata = {_text(e, ENTRY_KEY): _text(e, ENTRY_VALUE) for e in entries}
        except ValueError as error:
            raise self._unreadable() from error
        if CARD_KEY not in self.metadata:
            raise ElnasError(
                f"{source} is an ONNX file without a model card; elnas did not export it."
            )
        self.card = ModelCard.parse(self.metadata[CARD_KEY], source)
        # Only then do its layers still match its graph.
        self.is_as_exported = check_seal(content, self.metadata.get(SEAL_KEY, ""), source)

    @cached_property
    def sha256(self) -> str:
        """The hash of the whole file."""
        return hashlib.sha256(self.content).hexdigest()

    @property
    def layers_json(self) -> str:
        """The stored list of layers, or "" if the file has none that this release can read."""
        return next((self.metadata[key] for key in LAYERS_KEYS if key in self.metadata), "")

    @cached_property
    def fused_model(self) -> FusedModel:
        """The validated list of layers. The file must have one."""
        try:
            tensors = dict(self._float_tensors())
        except ValueError as error:
            raise self._unreadable() from error
        return FusedModel.parse(self.layers_json, tensors, self.card, self.source)

    def _float_tensors(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name and the flat values of each float constant of the graph."""
        for graph in _messages(self.content, MODEL_GRAPH):
            for tensor in _messages(graph, GRAPH_INITIALIZER):
                fields = dict(_fields(tensor))
                kind = fields.get(TENSOR_TYPE)
                values = fields.get(TENSOR_BYTES)
                if isinstance(kind, int) and kind in FLOAT_TYPES and isinstance(values, memoryview):
                    yield _text(fields, TENSOR_NAME), np.frombuffer(values, FLOAT_TYPES[kind])

    def _unreadable(self) -> ElnasError:
        return ElnasError(
            f"{self.source} is not an ONNX model that can be loaded; it may be damaged or "
            "cut short."
        )


def _fields(message: bytes | memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Yield the number and the value of each field of a protobuf message, or raise ValueError."""
    view = memoryview(message)
    place = 0
    while place < len(view):
        tag, place = _varint(view, place)
        number, wire_type = divmod(tag, 8)
        if wire_type == VARINT:
            value, place = _varint(view, place)
            yield number, value
            continue
        if wire_type == DELIMITED:
            length, place = _varint(view, place)
        elif wire_type in FIXED_SIZES:
            length = FIXED_SIZES[wire_type]
        else:
            raise ValueError("unknown wire type")
        if place + length > len(view):
            raise ValueError("a field is cut short")
        yield number, view[place : place + length]
        place += length


def _varint(view: memoryview, start: int) -> tuple[int, int]:
    """Return the number at `start`, and the offset after it."""
    value = 0
    for index, byte in enumerate(view[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a number is cut short")


def _messages(message: bytes | memoryview, number: int) -> list[memoryview]:
    return [v for key, v in _fields(message) if key == number and isinstance(v, memoryview)]


def _text(fields: dict[int, int | memoryview], number: int) -> str:
    value = fields.get(number)
    return str(value, "utf-8") if isinstance(value, memoryview) else ""
