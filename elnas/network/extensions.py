"""Operations from outside elnas: how they are registered, and how they reach worker processes."""

from functools import partial
from typing import Any

from elnas.errors import ElnasError
from elnas.network.lowered import Depthwise, Layer
from elnas.network.operations import OPERATIONS, OPS, Operation

CHECKED_WIDTH = 8


def register_operation(operation: Operation) -> None:
    """Let the option `ops`, genotypes and checkpoints name this operation, in this process.

    A search tries it only where `ops` names it. Registering a name again replaces its operation.

    Raises:
        ElnasError: If its name is not usable, or its `reach` is not that of its layers.
    """
    if not isinstance(operation, Operation):
        raise ElnasError(f"Expected an instance of a subclass of Operation; got {operation!r}.")
    name = getattr(operation, "name", None)
    if not (isinstance(name, str) and name.isidentifier()) or _is_taken(name):
        raise ElnasError(
            f"{type(operation).__name__} has the name {name!r}. Give it a Python identifier that "
            f"is not an attribute of torch's ModuleDict, nor one of {', '.join(OPS)}."
        )
    if (reach := _lowered_reach(operation)) != operation.reach:
        raise ElnasError(
            f"The operation {name} declares reach = {operation.reach}, but its layers look {reach} "
            f"pixels far. Set reach = {reach}, or its maps would depend on the tile size."
        )
    OPERATIONS[name] = operation


def with_operations(task: "partial[Any]") -> "partial[Any]":
    """Return the task so that it brings the registered operations to any process that runs it."""
    added = {name: operation for name, operation in OPERATIONS.items() if name not in OPS}
    return partial(_run_with, added, task) if added else task


def _run_with(operations: dict[str, Operation], task: "partial[Any]") -> Any:
    OPERATIONS.update(operations)
    return task()


def _is_taken(name: str) -> bool:
    from torch import nn

    return name in OPS or hasattr(nn.ModuleDict(), name)  # the supernet keeps its edges in one


def _lowered_reach(operation: Operation) -> int:
    from elnas.network.network import EdgeModule

    def reach(layer: Layer) -> int:
        own = layer.dilation * (layer.kernel.shape[-1] // 2) if isinstance(layer, Depthwise) else 0
        return own + max(map(reach, layer.sources), default=0)

    return reach(EdgeModule(operation, CHECKED_WIDTH, patch_mode=False).lower(Layer(CHECKED_WIDTH)))
