"""What `Model.predict` returns, and how it reads a table of spectra."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elnas.api.display import PrintsFacts
from elnas.errors import ElnasError
from elnas.pipeline.mapping import SceneMap
from elnas.runtime.model.card import ModelCard


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(PrintsFacts):
    """A map with the layers that were asked for. The others are None, and nodata is NaN.

    Unpacking gives `ids` and then those layers, in the order below. For an xarray each is an
    xarray with the scene's dimensions, and a raster's probabilities have `class_id` first.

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

    def _facts(self) -> tuple[str, dict[str, str]]:
        layers = {name: layer for name, layer in vars(self).items() if layer is not None}
        facts = {name: f"{layer.dtype} {layer.shape}" for name, layer in layers.items()}
        return "elnas prediction", facts


def gather_layers(mapped: SceneMap) -> dict[str, np.ndarray]:
    """Compute the whole map, and return its ids and score layers by name."""
    layers: dict[str, np.ndarray] = {}
    for strip in mapped.strips:
        for name, values in {"ids": strip.ids, **strip.scores}.items():
            if name not in layers:
                layers[name] = np.empty((mapped.scene.grid.rows, *values.shape[1:]), values.dtype)
            layers[name][strip.top : strip.top + len(values)] = values
    return layers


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
