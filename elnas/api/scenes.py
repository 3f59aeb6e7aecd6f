"""`elnas.open`, and the scene that it returns."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from elnas.api.arguments import (
    Source,
    as_source,
    public,
)
from elnas.api.display import PrintsFacts, wavelength_range
from elnas.errors import ElnasError
from elnas.pipeline.mapping import MaskOptions
from elnas.scene.base import Scene
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.in_memory import BorrowedScene
from elnas.scene.opening import SceneSource, open_raster, open_scene
from elnas.scene.options import ReadOptions

WHOLE = slice(None)


class OpenScene(PrintsFacts, BorrowedScene):
    """A raster of `(rows, cols, bands)` that is read on demand. `elnas.open` makes one.

    It has `shape`, `wavelengths`, `grid` with the CRS and transform, and `meta` with all else that
    its file declares. `read`, indexing and `numpy.asarray` give the values as they are stored.
    """

    def __init__(self, scene: Scene, source: SceneSource, options: Mapping[str, Any]) -> None:
        super().__init__(scene)
        self._close_source = scene.close
        self._is_closed = False
        self.source = source
        self.options = options

    @property
    def wavelengths(self) -> np.ndarray | None:
        """Each band's wavelength in nm, or None if the file has none."""
        return self.meta.wavelengths

    @public()
    def read(self, rows: slice = WHOLE, cols: slice = WHOLE) -> np.ndarray:
        """Return a window's stored values as a new array of `(rows, cols, bands)`.

        Args:
            rows: The rows, as a slice; all by default.
            cols: The columns, likewise.
        """
        if self._is_closed:
            raise ElnasError(f"{self.path} is closed. Open it again with elnas.open.")
        if not (isinstance(rows, slice) and isinstance(cols, slice)):
            raise ElnasError("A window is given as slices: scene.read(slice(0, 10), slice(5, 8)).")
        return np.array(self[rows, cols])

    def __getitem__(self, index: Any) -> np.ndarray:
        """Index as an array would, reading only the window that holds the rows and columns."""
        parts = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, int | np.integer | slice) for part in parts[:2]):
            return np.asarray(self)[index]
        rows, cols, *bands = (*parts, WHOLE, WHOLE)[: max(len(parts), 2)]
        row_window, row_index = _window(rows, self.grid.rows)
        col_window, col_index = _window(cols, self.grid.cols)
        values = super().read(row_window, col_window)
        if np.can_cast(values.dtype, self.meta.dtype):
            values = values.astype(self.meta.dtype, copy=False)
        return values[(row_index, col_index, *bands)]

    def __len__(self) -> int:
        return self.grid.rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    def close(self) -> None:
        """Close the file."""
        self._is_closed = True
        self._close_source()

    def _repr_html_(self) -> str:
        """Return the facts with a quicklook, unless the pixels cannot be read."""
        from elnas.report.quicklook import thumbnail_html

        with suppress(ElnasError):
            if not self._is_closed:
                read = ReadOptions.from_options(self.options)
                return super()._repr_html_() + thumbnail_html(self._scene, read)
        return super()._repr_html_()

    def _facts(self) -> tuple[str, dict[str, str]]:
        rows, cols, bands = self.shape
        facts = {"shape": f"{rows:,} rows, {cols:,} columns, {bands:,} bands of {self.meta.dtype}"}
        if self.wavelengths is not None:
            facts["wavelengths"] = wavelength_range(self.wavelengths)
        if self.grid.crs:
            facts["CRS"] = str(self.grid.crs)
        if self.meta.nodata is not None:
            facts["nodata"] = f"{self.meta.nodata:g}"
        facts |= {name: str(value) for name, value in self.options.items()}
        return f"elnas scene {self.path.name}", facts


@public(ReadOptions)
def open(source: Source, **options: Any) -> OpenScene:
    """Open a scene, a label raster or a map, without reading its pixels.

    Args:
        source: A file in any format that the commands read, `"file.mat:name"` for one variable,
            or an array.
        **options: What the file does not say about itself: `layout`, `shape`, `scale`, `offset`,
            `nodata`, `saturation`, `dark`, `white`, `white_dark`, `panel`, `exposure_ratio`,
            `drop_bands`, `resample`. They go with the scene into `fit`, `run`, `Model.predict` and
            `Model.export`.

    Raises:
        ElnasError: If the file is missing, damaged or ambiguous.
    """
    given, options = scene_with_options(source, "source", options)
    read = ReadOptions.from_options(options)
    try:
        scene = open_scene(given, read)
    except ElnasError as no_cube:
        try:
            scene = open_raster(given, OpenHints("map"))
        except ElnasError:
            raise no_cube from None
    absolute = given.absolute() if isinstance(given, Path) else given
    return OpenScene(scene, absolute, read.absolute().model_dump(exclude_unset=True))


def scene_with_options(
    value: object, name: str, options: Mapping[str, Any], lazy: bool = False
) -> tuple[SceneSource, dict[str, Any]]:
    """Return the source of the argument called `name`, and the call's options.

    A scene from `elnas.open` gives its file or array, and adds the options that it was opened with.
    `lazy` is as for `as_source`.
    """
    if isinstance(value, OpenScene):
        return value.source, {**value.options, **options}
    return as_source(value, name, lazy), dict(options)


def as_raster(value: object, name: str) -> SceneSource:
    """Return a source of one value a pixel. A row of values becomes a raster one pixel wide."""
    source = value.source if isinstance(value, OpenScene) else as_source(value, name)
    if isinstance(source, np.ndarray) and source.ndim == 1:
        return source[:, None]
    return source


def as_masking(mask: object, invert_mask: object) -> MaskOptions:
    """Return the settings for the arguments of these names."""
    source = None if mask is None else as_raster(mask, "mask")
    return MaskOptions.from_options({"mask": source, "invert_mask": invert_mask})


def _window(index: Any, size: int) -> tuple[slice, int | slice]:
    """Return the window of an axis that holds an integer or a slice, and the index within it."""
    chosen = range(size)[index]
    if isinstance(chosen, int):
        return slice(chosen, chosen + 1), 0
    if not chosen:
        return slice(0, 1), slice(0, 0)
    first, last = sorted((chosen[0], chosen[-1]))
    return slice(first, last + 1), slice(None, None, chosen.step)
