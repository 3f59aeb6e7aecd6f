"""Collects the list of layers that describes an exported model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import ValidationError

from elnas.errors import ElnasError
from elnas.records import explain
from elnas.runtime.model.fused_model import FusedModel
from elnas.runtime.model.layers import Layer, Mix, Scope, Term


class ModelBuilder:
    """Adds layers one by one. Each is known by its position in the list."""

    def __init__(self) -> None:
        self._layers: list[Any] = []
        self._scope: Scope = "head"

    @contextmanager
    def scope(self, name: Scope) -> Iterator[None]:
        """Make the block's layers a part of the model of this name."""
        outer = self._scope
        self._scope = name
        yield
        self._scope = outer

    def add(self, layer_type: type[Layer], *sources: int, **fields: Any) -> int:
        """Add a layer, and return its position."""
        with _refusing_overflow():
            self._layers.append(layer_type(sources=sources, scope=self._scope, **fields))
        return len(self._layers) - 1

    def mix(
        self,
        matrices: Mapping[int, np.ndarray],
        bias: np.ndarray | None = None,
        activation: str | None = None,
    ) -> int:
        """Add `activation(Σ matrix @ source + bias)`. A matrix that only picks channels goes."""
        with _refusing_overflow():
            terms = [_term(matrix) for matrix in matrices.values()]
        if bias is None:
            bias = np.zeros(len(next(iter(matrices.values()))))
        return self.add(Mix, *matrices, terms=terms, bias=bias, activation=activation)

    def finish(self, scores: int, inverse_temperature: float, novelty: int) -> FusedModel:
        """Return the model with these two layers as its outputs."""
        return FusedModel(
            layers=tuple(self._layers),
            scores=scores,
            novelty=novelty,
            inverse_temperature=inverse_temperature,
        )


def _term(matrix: np.ndarray) -> Term:
    outputs, inputs = matrix.shape
    first = int(np.abs(matrix[0]).argmax())
    if first + outputs <= inputs and np.array_equal(matrix, np.eye(outputs, inputs, first)):
        return Term(first=first)
    return Term(matrix=matrix)


@contextmanager
def _refusing_overflow() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ElnasError(
            f"The model cannot be exported ({explain(error)}). Train it again."
        ) from error
