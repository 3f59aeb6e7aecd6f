"""What the writers of all formats share: the description of a raster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from elnas.scene.base import Grid
from elnas.scene.labels.legend import Legend

Append = Callable[[np.ndarray], object]  # takes the next rows, `[n, cols]` or `[n, cols, bands]`


@dataclass(frozen=True)
class Raster:
    """A class map, or without a legend a layer of float32 scores with NaN as nodata."""

    grid: Grid
    legend: Legend | None = None
    notes: Mapping[str, str] = field(default_factory=dict)
    band_names: tuple[str, ...] = ()  # of a layer that has several scores for each pixel

    @property
    def bands(self) -> int:
        return len(self.band_names) or 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.grid.shape, self.bands) if self.band_names else self.grid.shape

    @property
    def dtype(self) -> np.dtype:
        return self.legend.dtype if self.legend else np.dtype(np.float32)

    @property
    def nodata(self) -> float:
        return self.legend.nodata if self.legend else float("nan")

    @property
    def tags(self) -> dict[str, str]:
        """The notes and the exact class names, as the file's header stores them."""
        return {**self.notes, **(self.legend.tags if self.legend else {})}
