"""Scenes backed by arrays: picks the variable and infers the axis order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.base import Metadata, Scene, reading_errors
from elnas.scene.formats.memory_map import MappedArray
from elnas.scene.options import ReadOptions

Axes = tuple[int | None, int | None, int | None]  # the stored axis of rows, columns and bands
LAYOUTS = (Option("layout", "bands-last"), " or ", Option("layout", "bands-first"), ".")


@dataclass(frozen=True)
class OpenHints:
    """The kind of raster that the caller wants, and hints for inferring a plain array's axes."""

    kind: Literal["cube", "map", "any"] = "cube"
    variable: str | None = None
    options: ReadOptions = ReadOptions()  # noqa: RUF009
    band_counts: tuple[int, ...] = ()
    grid: tuple[int, int] | None = None

    def fit(self, rows: int, cols: int, bands: int) -> bool:
        """Return whether a cube of this shape matches the hints."""
        has_bands = not self.band_counts or bands in self.band_counts
        return has_bands and self.grid in (None, (rows, cols))


class ArrayScene(Scene):
    """Any array that takes slices: in memory, mapped, or an HDF5 dataset."""

    mirrored = (False, False)  # whether the rows, and the columns, are stored last to first

    def __init__(self, array: Any, axes: Axes, meta: Metadata, owned: Sequence[Any] = ()) -> None:
        self._array = array
        self.axes = axes
        self.meta = meta
        self.owned = owned
        self.block = _block(array, axes)

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        index = [slice(None)] * len(self._array.shape)
        for axis, window, is_mirrored in zip(self.axes, (rows, cols), self.mirrored, strict=False):
            if axis is not None:
                size = self._array.shape[axis]
                index[axis] = (
                    slice(size - window.stop, size - window.start) if is_mirrored else window
                )
        values = self._array[tuple(index)]
        named = [axis for axis in self.axes if axis is not None]
        values = np.moveaxis(values, named, range(len(named)))
        values = values.reshape(rows.stop - rows.start, cols.stop - cols.start, self.meta.bands)
        if any(self.mirrored):
            return np.flip(values, tuple(np.flatnonzero(self.mirrored))).copy("K")
        return values

    @property
    def has_mapped_planes(self) -> bool:
        is_mapped = isinstance(self._array, MappedArray) and not any(self.mirrored)
        return is_mapped and self.axes in ((1, 2, 0), (2, 1, 0)) and len(self._array.shape) == 3

    def read_bands(self, rows: slice, cols: slice, bands: Sequence[int] | None) -> np.ndarray:
        if not self.has_mapped_planes:
            return super().read_bands(rows, cols, bands)
        window = (rows, cols) if self.axes[0] == 1 else (cols, rows)
        with reading_errors(self.path):
            planes = [
                self._array[(slice(band, band + 1), *window)][0].copy()
                for band in (range(self.meta.bands) if bands is None else bands)
            ]
        return np.stack(planes).transpose((1, 2, 0) if self.axes[0] == 1 else (2, 1, 0))


def _block(array: Any, axes: Axes) -> tuple[int, int] | None:
    """Return the rows and columns that are best read together, or None if any window is cheap."""
    if chunks := getattr(array, "chunks", None):
        return sizes(chunks, axes)[:2]
    if isinstance(array, np.ndarray) or (isinstance(array, MappedArray) and axes[0] == 0):
        return None
    rows, cols, _ = sizes(array.shape, axes)
    runs_down = (axes[0] or 0) > (axes[1] or 0)
    return (min(rows, 512), 1) if runs_down else (1, cols)


def sizes(shape: tuple[int, ...], axes: Axes) -> tuple[int, int, int]:
    """Return the rows, columns and bands of a stored shape."""
    rows, cols, bands = (1 if axis is None else shape[axis] for axis in axes)
    return rows, cols, bands


def pick_variable(path: Path, shapes: Mapping[str, tuple[int, ...]], hints: OpenHints) -> str:
    """Return the variable that was named, or else the only cube or the only label map."""
    listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "no arrays"
    if hints.variable:
        name = hints.variable.strip("/")
        in_groups = [other for other in shapes if other.endswith(f"/{name}")]
        if name not in shapes and len(in_groups) != 1:
            raise ElnasError(f"{path} has no array called {name}. It holds {listing}.")
        return name if name in shapes else in_groups[0]
    long_axes = {name: sum(size > 1 for size in shape) for name, shape in shapes.items()}
    cubes = [name for name in shapes if long_axes[name] == 3]
    cubes = cubes or [name for name in shapes if len(shapes[name]) == 3]
    maps = [name for name in shapes if long_axes[name] == 2]
    if hints.kind == "map":
        found = [name for name in maps if shapes[name] == hints.grid] or maps
    elif hints.options.matrix_grid:
        pixels = np.prod(hints.options.matrix_grid)
        found = [name for name in maps if pixels in shapes[name]]
        found = [name for name in found if set(hints.band_counts) & set(shapes[name])] or found
    else:
        found = cubes or maps
    found = found or list(shapes)
    if len(found) != 1:
        what = {"cube": "scene", "map": "label map", "any": "array"}[hints.kind]
        raise ElnasError(f"{path} holds {listing}. Name the {what} as {path.name}:NAME.")
    return found[0]


def fold_matrix(path: Path, matrix: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """Return a matrix of spectra as a cube. Pixels run down the columns only in a MAT file."""
    if rows * cols not in matrix.shape:
        raise ElnasError(f"{path} is a {matrix.shape} matrix: it has no {rows}x{cols} pixels.")
    spectra = matrix.T if matrix.shape[1] == rows * cols else matrix
    return spectra.reshape((rows, cols, -1), order="F" if path.suffix.lower() == ".mat" else "C")


def infer_axes(path: Path, shape: tuple[int, ...], hints: OpenHints, bands: int | None) -> Axes:
    """Return the axes of a plain array. `bands` is the length of the file's wavelength list."""
    axes = list(range(len(shape)))
    most = 2 if hints.kind == "map" else 3
    while len(axes) > most and (singles := [axis for axis in axes if shape[axis] == 1]):
        axes.remove(singles[-1] if hints.kind == "map" else singles[0])
    if len(axes) == 2 and hints.kind != "cube":
        return axes[0], axes[1], None
    if hints.kind == "map":
        raise ElnasError(f"{path} has the shape {shape}; expected one band of rows and columns.")
    if len(axes) != 3:
        raise ElnasError(
            f"{path} has the shape {shape}; expected rows, columns and bands. For a matrix of "
            "bands and pixels, give its rows and columns with ",
            Option("shape", "ROWSxCOLS"),
            ".",
        )
    last = (axes[0], axes[1], axes[2])
    first = (axes[1], axes[2], axes[0])
    if hints.options.layout:
        return first if hints.options.layout == "bands-first" else last
    if bands:
        hints = replace(hints, band_counts=(bands,))
    known = " or ".join(map(str, hints.band_counts))
    fits = [order for order in (last, first) if hints.fit(*sizes(shape, order))]
    if len(fits) == 2 and (known or hints.grid):
        raise ElnasError(
            f"{path} has the shape {shape}, so its bands could be first or last. Say which with ",
            *LAYOUTS,
        )
    if not fits and not bands:
        expected = f"{known} bands" if known else f"a grid of {hints.grid}"
        raise ElnasError(
            f"{path} has the shape {shape}, but {expected} was expected. If the scene is the "
            "right one, say where its bands are with ",
            *LAYOUTS,
        )
    return fits[0] if fits else last
