"""Merges a network's linear layers, and drops those that nothing reads."""

from collections import defaultdict

import numpy as np

from elnas.network.lowered import MEMORY_COST, Layer, Mix, is_identity


def in_order(output: Layer) -> list[Layer]:
    """Return the layers that the output depends on, each after its sources. Dead ones drop out."""
    found: dict[Layer, None] = {}

    def visit(layer: Layer) -> None:
        if layer not in found:
            for source in layer.sources:
                visit(source)
            found[layer] = None

    visit(output)
    return list(found)


def fuse(output: Layer) -> None:
    """Fold linear layers into the 1×1 layers that read them, wherever that is less work."""
    while True:
        layers = in_order(output)
        readers = defaultdict(list)
        for layer in layers:
            for source in layer.sources:
                readers[source].append(layer)
        if not any(_inline(layer, readers[layer]) for layer in layers[:-1]):
            return


def _inline(layer: Layer, readers: list[Layer]) -> bool:
    """Fold one layer into all its readers if that saves work, and return whether it did."""
    mixes = [reader for reader in readers if isinstance(reader, Mix)]
    if not isinstance(layer, Mix) or layer.activation or len(mixes) < len(readers):
        return False
    merged = []
    for mix in mixes:
        terms = {source: matrix for source, matrix in mix.terms.items() if source is not layer}
        for source, matrix in layer.terms.items():
            terms[source] = terms.get(source, 0) + mix.terms[layer] @ matrix
        merged.append(terms)
    if sum(map(_work, merged)) >= sum(_work(mix.terms) for mix in (layer, *mixes)):
        return False
    for mix, terms in zip(mixes, merged, strict=True):
        mix.bias = mix.bias + mix.terms[layer] @ layer.bias
        mix.terms = terms
    return True


def _work(terms: dict[Layer, np.ndarray]) -> int:
    """Return the terms' multiply-adds, plus a charge for each value that passes through memory."""
    products = sum(matrix.size for matrix in terms.values() if not is_identity(matrix))
    return products + MEMORY_COST * sum(len(matrix) for matrix in terms.values())
