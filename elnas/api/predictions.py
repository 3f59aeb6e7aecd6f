"""What `Model.predict` returns, and how it reads its masks and tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from elnas.api.display import facts_text
from elnas.api.keywords import as_switch
from elnas.api.runner import Mask
from elnas.api.scenes import as_raster
from elnas.errors import ElnasError
from elnas.runtime.model.card import ModelCard


@dataclass(frozen=True, eq=False)
class Prediction:
    """A map with the layers that were asked for. The others are None, and nodata is NaN.

    Unpacking gives `ids` and then those layers, in the order below.

    Attributes:
        ids: The class ids, `(rows, cols)`.
        probabilities: Float32 `(rows, cols, classes)`, in the order of `Model.classes`.
        confidence: The winning class's probability, float32 `(rows, cols)`.
        novelty: Float32 `(rows, cols)`; above 1, a pixel is unlike all that the model has seen.
    """

    ids: np.ndarray
    probabilities: np.ndarray | None = None
    confidence: np.ndarray | None = None
    novelty: np.ndarray | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return (layer for layer in vars(self).values() if layer is not None)

    def __repr__(self) -> str:
        layers = {name: layer for name, layer in vars(self).items() if layer is not None}
        facts = {name: f"{layer.dtype} {layer.shape}" for name, layer in layers.items()}
        return facts_text("elnas prediction", facts)


def as_column(table: np.ndarray, card: ModelCard) -> np.ndarray:
    """Return a table of spectra, or one spectrum, as a cube that is one pixel wide."""
    bands = card.bands.count
    if table.shape[-1] not in card.bands.counts:
        raise ElnasError(
            f"`scene` has the shape {table.shape}; expected (rows, cols, {bands}) for a model "
            f"of {bands} bands, or (spectra, {bands}) at radius 0."
        )
    if card.radius:
        raise ElnasError(
            f"`scene` has the shape {table.shape}, and a model of radius {card.radius} needs "
            "each pixel's neighbours. Give a cube of (rows, cols, bands), which for one line "
            "is line[None], or fit with radius=0 for tables of spectra."
        )
    return table.reshape(-1, 1, table.shape[-1])


def as_mask(options: dict[str, Any]) -> Mask:
    """Return the mask that a call's keywords give."""
    source = None if options.get("mask") is None else as_raster(options["mask"], "mask")
    invert = options.get("invert_mask") is not None and as_switch(
        options["invert_mask"], "invert_mask"
    )
    if invert and source is None:
        raise ElnasError("`invert_mask` has no effect without `mask`.")
    return Mask(source, invert)
