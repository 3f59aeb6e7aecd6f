"""Describes a genotype's cells as text."""

import inspect

from elnas.network.genotype import NODES, Cell, Genotype
from elnas.network.operations import OPERATIONS

INPUTS = 2  # the first nodes of a cell
PLAIN = "a plain 1×1 layer"
WIRING = (
    "A cell's inputs are the outputs of the two layers before it. Each node adds up two "
    "operations, and a 1×1 layer joins all nodes with the previous layer's output."
)


def node_name(node: int) -> str:
    """Return `input 0` or `input 1` for a cell's inputs, and `node 2` and so on for the rest."""
    return f"input {node}" if node < INPUTS else f"node {node}"


def cells_text(genotype: Genotype) -> str:
    """Return one formula per node, followed by a description of each operation used."""
    lines = []
    for number, cell in enumerate(genotype.cells, 1):
        if cell:
            lines.append(f"cell {number}:")
            lines += [f"  {_node_text(cell, node)}" for node in range(INPUTS, INPUTS + NODES)]
        else:
            lines.append(f"cell {number}: {PLAIN}")
    if used := _describe_operations(genotype):
        lines.append("operations:")
        lines += [f"  {name}: {description}" for name, description in used.items()]
        lines.append(WIRING)
    return "\n".join(lines)


def _describe_operations(genotype: Genotype) -> dict[str, str]:
    """Return a description of each operation that the cells use, by name."""
    used = {edge.op for cell in genotype.cells for edge in cell}
    descriptions = {}
    for name, operation in OPERATIONS.items():
        if name in used:
            side = 2 * operation.reach + 1
            window = f" Reads {side}×{side} pixels." if operation.reach else ""
            descriptions[name] = f"{inspect.getdoc(operation)}{window}"
    return descriptions


def _node_text(cell: Cell, node: int) -> str:
    terms = [f"{edge.op}({node_name(edge.source)})" for edge in cell if edge.target == node]
    return f"{node_name(node)} = {' + '.join(terms)}"
